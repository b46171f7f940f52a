"""The example models train on every device, and the two with published weights have the published layout."""

import math

import pytest
import torch

from examples import diffusion, gpt2, graph_net, llama, resnet, tagger, translator, unet, vit
from typednn import Cpu, Meta


@pytest.mark.parametrize(
    "example", [diffusion, gpt2, llama, resnet, tagger, translator, unet, vit], ids=lambda module: module.__name__
)
def test_training_step_gives_a_finite_loss(example, device):
    torch.manual_seed(0)
    assert 0 < example.main(device).item() < math.inf


def test_the_graph_net_trains_across_two_devices(device):
    assert graph_net.main(Cpu(), device).device == device


def test_llama_cache_gives_the_logits_of_a_full_pass():
    config = llama.Config(vocab=50, width=20, hidden=28, heads=6, kv_heads=2, head_dim=4, layers=2)
    model, tokens = llama.Llama(config, Cpu()), torch.randint(50, (2, 7))
    caches = [llama.Cache(config, 2, Cpu()) for _ in model.layers]
    model(tokens[:, :4], caches)
    torch.testing.assert_close(model(tokens[:, 4:], caches, 4), model(tokens)[:, 4:])


def test_resnet_has_the_published_layout():
    model = resnet.ResNet18(1000, Meta())
    state = model.state_dict()
    assert sum(weight.numel() for weight in model.parameters()) == 11_689_512
    assert len(state) == 122
    assert state["layer2.0.downsample.0.weight"].shape == (128, 64, 1, 1)
    assert state["layer4.1.bn2.running_var"].shape == (512,)


def test_gpt2_has_the_published_layout():
    model = gpt2.GPT2(gpt2.SMALL, Meta())
    assert sum(weight.numel() for weight in model.parameters()) == 124_439_808
    assert model.lm_head.weight is model.wte.weight
    parts = ["ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj"]
    assert list(model.h[11].state_dict()) == [f"{part}.{kind}" for part in parts for kind in ("weight", "bias")]


def test_gpt2_cache_gives_the_logits_of_a_full_pass(device):
    torch.manual_seed(0)
    model = gpt2.GPT2(gpt2.Config(50, 24, 4, 2, 16), Cpu()).to_device(device)
    tokens = torch.randint(50, (2, 7)).to(device)
    _, cache = model(tokens[:, :4])
    torch.testing.assert_close(model(tokens[:, 4:], cache)[0].cpu(), model(tokens)[0][:, 4:].cpu())

    generated = model.generate(tokens, 3)
    assert generated[:, 7:].tolist() == model(generated)[0][:, 6:-1].argmax(dim=-1).tolist()
