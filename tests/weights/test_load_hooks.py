"""Modules that have their own say in `load_state_dict` end as they would under it."""

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.ao import quantization

from tests.weights.weights_models import Tied, assert_same, refused, snapshot
from typednn import Cpu, WeightsError, apply_weights, load, load_copy, save

pytestmark = pytest.mark.filterwarnings("ignore")


def with_table(layer, in_place=False):
    def refresh(module, keys):
        module.table = module.table.copy_(module.weight.detach() * 2) if in_place else module.weight.detach() * 2

    layer.register_buffer("table", layer.weight.detach() * 2, persistent=False)
    layer.register_load_state_dict_post_hook(refresh)
    return layer


@pytest.mark.parametrize("wrap", [lambda model: model, nn.DataParallel])
@pytest.mark.parametrize("prefix", ["", "module."])
def test_the_old_keys_of_weight_norm(path, wrap, prefix):
    def make(norm, device="cpu"):
        return nn.Sequential(nn.Linear(2, 2, device=device), norm(nn.Linear(2, 2, device=device)))

    source, model, x = make(nn.utils.weight_norm), make(nn.utils.parametrizations.weight_norm), torch.ones(2)
    torch.save(source.state_dict(prefix=prefix), path)
    report = load(wrap(model), path)
    assert (report.applied, report.missing, report.unexpected) == (list(model.state_dict()), [], [])
    for loaded in (model.cpu(), load_copy(make(nn.utils.parametrizations.weight_norm, "meta"), path, Cpu())):
        assert torch.equal(loaded(x), source(x))


@pytest.mark.parametrize("in_place", [False, True])
def test_a_buffer_that_a_hook_refreshes(device, path, in_place):
    def make(device):
        model = Tied(device)
        with_table(model.head, in_place)
        return model

    save(source := Tied(), path)
    load(model := make(device), path)
    apply_weights(updated := make(device), {"embed.weight": source.embed.weight})
    for loaded in (model, updated, load_copy(make("meta"), path, device)):
        assert torch.equal(loaded.head.table.cpu(), source.embed.weight * 2)


def observed():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    model.qconfig = quantization.get_default_qat_qconfig("x86")
    return quantization.prepare_qat(model)


def test_quantization_aware_models(path):
    source = observed()
    source[0].weight_fake_quant.activation_post_process.eps.fill_(0.5)
    source(torch.randn(4, 2))
    save(source, path)
    load(model := observed(), path)
    assert_same(model, source)
    torch.save(source.state_dict() | {"stray": torch.ones(1)}, path)
    with refused(model := observed(), '"stray" is not in the model'):
        load(model, path)


def test_quantized_models_load_from_torch_files(path):
    source, model = (quantization.quantize_dynamic(nn.Sequential(nn.Linear(2, 2))) for _ in range(2))
    torch.save({"net": source.state_dict(), "out": path}, path)
    load(model, path)
    assert torch.equal(model(torch.ones(1, 2)), source(torch.ones(1, 2)))
    with pytest.raises(WeightsError, match=r"use torch\.save"):
        save(source, path)


class Halved(nn.Linear):
    """Its first version kept the weight at twice the size."""

    _version = 2

    def _load_from_state_dict(self, state, prefix, notes, *rest):
        if notes.get("version", 1) < 2:
            state[f"{prefix}weight"] = state[f"{prefix}weight"] / 2
        super()._load_from_state_dict(state, prefix, notes, *rest)


@pytest.mark.parametrize("write", [save, lambda model, path: torch.save({"net": model.state_dict()}, path)])
@pytest.mark.parametrize(("kind", "factor"), [(nn.Linear, 0.5), (Halved, 1)])
def test_a_module_learns_the_version_that_was_saved(path, write, kind, factor):
    write(source := nn.Sequential(kind(2, 2)), path)
    load(model := nn.Sequential(Halved(2, 2)), path)
    assert torch.equal(model[0].weight, source[0].weight * factor)


def test_a_file_of_the_first_release_is_taken_to_be_current(path):
    safetensors.torch.save_file(snapshot(source := Halved(2, 2)), path, {"typednn.format_version": "1"})
    load(model := Halved(2, 2), path)
    assert_same(model, source)


def test_a_model_with_its_own_load_state_dict(path):
    class Renaming(nn.Linear):
        def load_state_dict(self, state, strict=True):
            return super().load_state_dict({name.lower(): value for name, value in state.items()}, strict)

    source = nn.Linear(2, 2)
    torch.save({name.upper(): value for name, value in snapshot(source).items()}, path)
    load(model := Renaming(2, 2), path)
    assert_same(model, source)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"1.bias": torch.ones(3)}, "size mismatch for 1.bias"),
        ({"0.bias": torch.ones(3)}, '"0.bias" has shape'),
        ({"1.bias": torch.full((2,), 1e300, dtype=torch.float64)}, "overflows float32"),
        ({"1.stray": torch.ones(3)}, '"1.stray" is not in the model'),
    ],
)
def test_a_refused_load_undoes_what_hooks_did(path, change, cause):
    torch.save(snapshot(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))) | change, path)
    model = nn.Sequential(nn.Linear(2, 2), with_table(nn.Linear(2, 2)))
    with refused(model, cause):
        load(model, path)
    assert torch.equal(model[1].table, model[1].weight * 2)


@pytest.mark.parametrize("gives_its_own", [False, True])
def test_a_tensor_that_a_hook_excuses_has_not_been_loaded(path, gives_its_own):
    def make(device):
        layer = nn.Linear(2, 2, device=device)
        if gives_its_own:
            layer.register_load_state_dict_pre_hook(lambda own, state, *rest: state.update(bias=own.bias))
        else:
            layer.register_load_state_dict_post_hook(lambda own, keys: keys.missing_keys.clear())
        return layer

    save(nn.Linear(2, 2, bias=False), path)
    assert load(make("cpu"), path).applied == ["weight"]
    with pytest.raises(WeightsError, match='"bias" is missing, and has no data'):
        load_copy(make("meta"), path, Cpu())
