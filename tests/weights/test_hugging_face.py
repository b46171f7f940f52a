"""Folders that transformers' `save_pretrained` wrote."""

import json

import pytest
import safetensors.torch
import torch

from tests.weights.weights_models import assert_same, refused
from typednn import load, save

hf = pytest.importorskip("transformers")

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def llama(tied=True):
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=32, tie_word_embeddings=tied, **SIZES))


def vit():
    return hf.ViTModel(hf.ViTConfig(image_size=8, patch_size=4, **SIZES))


def mixtral():
    return hf.MixtralForCausalLM(hf.MixtralConfig(vocab_size=32, num_key_value_heads=2, num_local_experts=11, **SIZES))


@pytest.mark.parametrize("make", [llama, vit, mixtral])
@pytest.mark.parametrize("shards", [{}, {"max_shard_size": "3KB"}], ids=["whole", "sharded"])
@pytest.mark.parametrize("variant", [None, "fp16"])
def test_what_save_pretrained_wrote_loads(tmp_path, make, shards, variant):
    (source := make()).save_pretrained(tmp_path, variant=variant, **shards)
    torch.save({"lr": 1}, tmp_path / "training_args.bin")
    load(model := make(), tmp_path)
    assert_same(model, source)


@pytest.mark.parametrize("make", [vit, mixtral])
def test_wrapped_models_and_files_with_the_models_own_names(tmp_path, make):
    (source := make()).save_pretrained(tmp_path)
    save(source, tmp_path / "own")
    for name in ("model.safetensors", "own"):
        load(torch.nn.DataParallel(model := make()), tmp_path / name)
        assert_same(model, source)


def test_several_variants_are_listed(tmp_path):
    for variant in ("fp16", "ema"):
        llama().save_pretrained(tmp_path, variant=variant)
    with refused(model := llama(), "model.ema.safetensors", "model.fp16.safetensors"):
        load(model, tmp_path)


def test_an_index_may_list_a_name_that_is_tied(tmp_path):
    (source := llama()).save_pretrained(tmp_path, max_shard_size="3KB")
    index = json.loads((path := tmp_path / "model.safetensors.index.json").read_text())
    index["weight_map"]["lm_head.weight"] = index["weight_map"]["model.norm.weight"]
    path.write_text(json.dumps(index))
    load(model := llama(), tmp_path)
    assert_same(model, source)
    with refused(model := llama(tied=False), '"lm_head.weight"', "does not hold it"):
        load(model, tmp_path, strict=False)


def test_a_missing_expert_is_refused(tmp_path):
    mixtral().save_pretrained(tmp_path)
    tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    safetensors.torch.save_file({k: v for k, v in tensors.items() if ".3.w1" not in k}, tmp_path / "less")
    with refused(model := mixtral(), "gate_up_proj"):
        load(model, tmp_path / "less")
