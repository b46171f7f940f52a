import json
import zlib

import pytest
import safetensors.torch
import torch
from torch import nn

from tests.weights.weights_models import Net, Stateful, assert_same, refused
from typednn import Cpu, WeightsError, load, load_copy, save


def zero_the_tail(path):
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))


def test_a_zeroed_tail_is_refused(path):
    save(nn.Linear(200, 200), path)
    zero_the_tail(path)
    for options in ({}, {"strict": False}, {"rename": {"bias": "bias"}.get}):
        with refused(model := nn.Linear(200, 200), path, "checksum"):
            load(model, path, **options)
    with pytest.raises(WeightsError, match="checksum"):
        load_copy(nn.Linear(200, 200, device="meta"), path, Cpu())


def test_no_changed_bit_changes_what_is_loaded(path):
    save(source := Stateful({"scale": 5}), path)
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            load(model := Stateful(None), path)
        except WeightsError:
            continue
        assert_same(model, source)
        assert model.state == source.state


def test_each_shard_is_checked(tmp_path):
    for name in "ab":
        save(nn.ModuleDict({name: nn.Linear(2, 2, bias=False)}), tmp_path / name)
    (tmp_path / "net.index.json").write_text(json.dumps({"weight_map": {"a.weight": "a", "b.weight": "b"}}))
    load(model := nn.ModuleDict({name: nn.Linear(2, 2, bias=False) for name in "ab"}), tmp_path)
    zero_the_tail(tmp_path / "b")
    with refused(model, tmp_path / "b", "checksum"):
        load(model, tmp_path)


@pytest.mark.parametrize("change", [lambda tensor: tensor * 2, lambda tensor: tensor.half()])
def test_a_file_that_another_tool_changed_and_saved_with_the_old_metadata_loads(tmp_path, path, change):
    save(nn.Linear(2, 2), path)
    with safetensors.safe_open(path, "pt") as file:
        tensors = {name: change(file.get_tensor(name)) for name in ("weight", "bias")}
        safetensors.torch.save_file(tensors, tmp_path / "changed", file.metadata())
    load(model := nn.Linear(2, 2), tmp_path / "changed")
    assert torch.equal(model.weight, tensors["weight"].float())


def test_the_checksum_is_the_documented_one(path):
    save(Net(), path)
    with safetensors.safe_open(path, "pt") as file:
        digits = file.metadata()["typednn.crc32"]
    assert zlib.crc32(path.read_bytes().replace(digits.encode(), b"0" * 8, 1)) == int(digits, 16)
