"""What a release saved still opens, and what it offered is still offered. The folders come from `record.py`."""

import json
import pickle
import re
from pathlib import Path

import pytest
import torch

import typednn as tn
from tests.release import record

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))
# Their constructors were never shown to users.
MADE_BY_THE_LIBRARY = ("typednn.split.RemoteModule", "typednn.split.RemoteOptimizer")


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def models(release):
    return torch.load(release / "models.pt", weights_only=False)


def takes_old_calls(old, new):
    if old is None or new is None:
        return old is None
    by_position = [parameter for parameter in old if "POSITIONAL" in parameter[1]]
    added = [parameter for parameter in new if parameter not in old]
    return (
        new[: len(by_position)] == by_position
        and all(parameter in new for parameter in old)
        and all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    )


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, True),
        (lambda a, c=2, b=1: 0, False),
        (lambda a, b=2: 0, False),
        (lambda a, b=1, *, c: 0, False),
        (lambda a: 0, False),
    ],
)
def test_a_changed_signature_is_noticed(new, compatible):
    assert takes_old_calls(record.parameters(lambda a, b=1: 0), record.parameters(new)) == compatible


def test_public_surface(release):
    values = record.public_values()
    for name, old in json.loads((release / "surface.json").read_text()).items():
        new = record.describe(values[name])
        assert name in MADE_BY_THE_LIBRARY or takes_old_calls(old["call"], new["call"]), name
        kept = old.get("type_parameters", [])
        assert new.get("type_parameters", [])[: len(kept)] == kept, name
        for member, parameters in old.get("members", {}).items():
            assert takes_old_calls(parameters, record.parameters(getattr(values[name], member))), (name, member)


def test_every_layer_was_pickled(release, models):
    names = [name.split(".") for name in json.loads((release / "surface.json").read_text())]
    classes = [getattr(tn, name[1]) for name in names if len(name) == 2]
    layers = {cls.__name__ for cls in classes if isinstance(cls, type) and issubclass(cls, torch.nn.Module)}
    assert layers <= {*models["layers"], *models["holders"]}


def test_pickled_layers_run_and_move(models, second_device):
    for name, (layer, inputs, output, keys) in models["layers"].items():
        assert type(layer) is getattr(tn, name) and list(layer.state_dict()) == keys
        torch.testing.assert_close(layer(*inputs), output)
        moved = layer.to_device(second_device)(*tn.to_device(inputs, second_device))
        torch.testing.assert_close(tn.to_device(moved, "cpu"), output, atol=1e-4, rtol=1e-3)


def test_pickled_pins_hold(models, second_device):
    of_module = models["holders"]["parent of a pinned module"].to(second_device)
    of_tensor = models["holders"]["parent of a pinned tensor"].to(second_device)
    assert of_module[1].weight.is_cpu and of_tensor.table.is_cpu
    assert not of_module[0].weight.is_cpu and not of_tensor.weight.is_cpu


def test_pickled_values(release):
    def without_paths(text):
        return re.sub(r"typednn[.\w]*\.| at 0x\w+", "", text)

    for value, text in pickle.loads((release / "values.pickle").read_bytes()):
        assert without_paths(repr(value)) == without_paths(text)


def test_devices_open_as_weights(release):
    devices = torch.load(release / "devices.pt", weights_only=True)
    assert devices == ["cpu", "cuda:1", "cpu"]
    assert list(map(type, devices)) == [tn.Cpu, tn.Cuda, record.OwnDevice]


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "checkpoint.pt"])
def test_checkpoints(release, name):
    model = record.checkpointed_model()
    tn.load(model, release / name)
    torch.testing.assert_close(model.state_dict(), torch.load(release / "checkpoint.pt"), atol=0, rtol=0)
