"""Files as training scripts save them."""

import argparse
import collections
import datetime
import enum
import functools
import random
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from tests.weights.weights_models import Net, Stateful, assert_same, holding, refused, snapshot
from typednn import Cpu, WeightsError, load, load_copy

LAYOUTS = {
    "zip": {},
    "protocol 4": {"pickle_protocol": 4},
    "protocol 5": {"pickle_protocol": 5},
    "old": {"_use_new_zipfile_serialization": False},
    "old, protocol 4": {"_use_new_zipfile_serialization": False, "pickle_protocol": 4},
}


class Config:
    class Stage(enum.Enum):
        FIT = 1

    class Inner:
        def __init__(self):
            self.itself = self


class History(list):
    pass


def the_rest(model):
    optimizer = torch.optim.Adam(model.parameters())
    sum(weight.sum() for weight in model.parameters()).backward()
    optimizer.step()
    return {
        "args": argparse.Namespace(lr=1, out=Path("runs"), stage=Config.Stage.FIT, inner=Config.Inner()),
        "best": np.float64(0.9),
        "rng": {"numpy": np.random.get_state(), "python": random.getstate(), "torch": torch.get_rng_state()},
        "generator": np.random.default_rng(0),
        "losses": collections.defaultdict(list, train=History([torch.ones(())])),
        "recent": collections.deque([1.0], maxlen=3),
        "seen": {1, 2},
        "when": datetime.datetime(2020, 1, 1),
        "make": functools.partial(nn.LayerNorm, eps=1),
        "criterion": nn.CrossEntropyLoss(weight=torch.ones(2)),
        "optimizer": optimizer.state_dict(),
        "scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 1),
    }


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("key", ["model", "net", None])
def test_all_but_the_weights_is_passed_over(path, layout, key):
    rest = the_rest(source := Net())
    weights = {key: source.state_dict(), "centre": torch.ones(3)} if key else source.state_dict()
    torch.save({**rest, **weights}, path, **LAYOUTS[layout])
    load(model := Net(), path)
    assert_same(model, source)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nothing_beside_the_weights_is_imported_or_run(tmp_path, path, monkeypatch, layout):
    class MakesAFolder:
        def __reduce__(self):
            return Path.mkdir, (tmp_path / "ran",)

    script = types.ModuleType("training_script")
    script.Settings = type("Settings", (), {"__module__": script.__name__})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, script.__name__, script)
        torch.save(
            {"net": snapshot(source := Net()), "a": script.Settings(), "b": MakesAFolder()}, path, **LAYOUTS[layout]
        )
    (tmp_path / "training_script.py").write_text("class Settings: pass")
    monkeypatch.syspath_prepend(tmp_path)
    load(model := Net(), path)
    assert_same(model, source)
    assert script.__name__ not in sys.modules and not (tmp_path / "ran").exists()


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.filterwarnings("ignore")
def test_every_kind_of_tensor(path, layout):
    flat, labelled = torch.arange(12.0), nn.Parameter(torch.ones(2))
    labelled.label = Path("x")
    state = collections.defaultdict(
        list,
        part=flat[3:9].view(2, 3).T,
        wide=flat[1].expand(2),
        none=flat[:0],
        labelled=labelled,
        tagged=flat.as_subclass(Tagged),
        sparse=torch.eye(2).to_sparse(),
        conjugate=torch.tensor([1j]).conj(),
        half=flat.bfloat16(),
        flags=flat > 4,
    )
    if "old" not in layout:
        state["narrow"] = flat.to(torch.float8_e4m3fn)
    torch.save({"model": state, "args": argparse.Namespace()}, path, **LAYOUTS[layout])
    model = holding(**{name.upper(): torch.zeros(value.shape, dtype=value.dtype) for name, value in state.items()})
    load(model, path, rename=str.upper)
    for name, value in state.items():
        assert model.get_buffer(name.upper()).tolist() == value.to_dense().tolist()


def test_a_file_that_another_tool_compressed(tmp_path, path):
    torch.save(snapshot(source := Net()), tmp_path / "plain")
    with zipfile.ZipFile(tmp_path / "plain") as plain, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        for name in plain.namelist():
            packed.writestr(name, plain.read(name))
    load(model := Net(), path)
    assert_same(model, source)


@pytest.mark.parametrize("layout", ["zip", "old"])
def test_a_changed_byte_loads_or_is_refused(path, layout):
    torch.save({"model": collections.OrderedDict(a=torch.ones(2)), "p": Path("x")}, path, **LAYOUTS[layout])
    whole, generator = path.read_bytes(), random.Random(0)
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        path.write_bytes(damaged)
        try:
            assert load(holding(a=torch.zeros(2)), path).applied == ["a"]
        except WeightsError as error:
            assert str(path) in str(error)


def test_extra_state_is_rebuilt_only_from_classes_that_torch_allows(path):
    state = {"on": torch.device("cpu"), "scale": torch.ones(1), "seen": {1}, "name": b"a"}
    torch.save({"net": Stateful(state).state_dict(), "out": Path("x")}, path, pickle_protocol=4)
    load(model := Stateful(None), path)
    assert model.state == state
    torch.save({"net": Stateful(argparse.Namespace(a=[1])).state_dict(), "out": Path("x")}, path)
    with refused(model, '"_extra_state" holds a pickled argparse.Namespace', "safe_globals"):
        load(model, path)
    with torch.serialization.safe_globals([argparse.Namespace]):
        load(model, path)
    assert model.state.a == [1]


def prefixed(prefix, state):
    return {f"{prefix}.{name}": value for name, value in state.items()}


@pytest.mark.parametrize(
    ("key", "content"),
    [
        ("ema", lambda wanted, other: {"model": other, "ema": wanted}),
        ("ema", lambda wanted, other: {**other, "ema": {"decay": 0.9, "shadow": wanted}}),
        ("ema", lambda wanted, other: {"state_dict": prefixed("model", other) | prefixed("ema", wanted)}),
        (
            "swa",
            lambda wanted, other: {"model": other, "swa": {"n_averaged": torch.tensor(1)} | prefixed("module", wanted)},
        ),
        ("nets.1", lambda wanted, other: {"nets": [other, wanted]}),
        (None, lambda wanted, other: {"ema": other, "model": wanted}),
        (None, lambda wanted, other: (wanted, 7)),
        (None, lambda wanted, other: {"critic": nn.Linear(1, 1).state_dict(), "actor": wanted}),
        (None, lambda wanted, other: {"teacher": other | {"fc.bias": torch.ones(9)}, "student": wanted}),
    ],
)
def test_the_set_that_is_meant(path, key, content):
    torch.save(content(snapshot(source := Net()), snapshot(Net())), path)
    load(model := Net(), path, key=key)
    assert_same(model, source)
    assert_same(load_copy(Net("meta"), path, Cpu(), key=key), source)


def test_a_key_is_a_prefix_in_a_flat_file(path):
    safetensors.torch.save_file(prefixed("ema", snapshot(source := Net())) | prefixed("live", snapshot(Net())), path)
    load(model := Net(), path, key="ema")
    assert_same(model, source)
    with refused(model, 'no set of weights under "em"', '"ema.'):
        load(model, path, key="em")


def test_sets_that_fit_equally_are_listed(path):
    source, model = Net(), Net()
    torch.save({"epoch": 1, "critic": snapshot(Net()), "actor": snapshot(source)}, path)
    with refused(model, '"critic", "actor"', 'key="critic"'):
        load(model, path)
    with refused(model, 'under "ema", only under "critic", "actor"'):
        load(model, path, key="ema")
    load(model, path, rename=lambda name: name.removeprefix("actor."), strict=False)
    assert_same(model, source)


def test_sets_named_after_children_fill_their_parent(path):
    source, model = (nn.ModuleDict({"model": Net(), "head": Net()}) for _ in range(2))
    torch.save({name: child.state_dict() for name, child in source.items()} | {"rng": torch.get_rng_state()}, path)
    load(model, path)
    assert_same(model, source)


@pytest.mark.parametrize(
    "content",
    [
        lambda a, b: {"student": a | {"head.weight": torch.ones(2)}, "teacher": b},
        lambda a, b: {"student": prefixed("module", a), "teacher": {k: v for k, v in b.items() if "tracked" not in k}},
        lambda a, b: {"model": {"student": a | {"head.weight": torch.ones(2)}, "teacher": b}},
        lambda a, b: {"model": {"student": a}, "teacher": b},
        lambda a, b: {"model": nn.Linear(1, 1).state_dict(), "student": a | {"head": torch.ones(2)}, "teacher": b},
    ],
)
@pytest.mark.parametrize("strict", [True, False])
def test_sets_that_each_hold_all_the_weights_are_listed(path, content, strict):
    torch.save(content(snapshot(Net()), snapshot(Net())), path)
    with refused(model := Net(), "several sets", 'student"', 'teacher"', "key="):
        load(model, path, strict)


def test_sets_that_hold_the_same_part_of_the_model_are_listed(path):
    part = prefixed("fc", nn.Linear(3, 2).state_dict())
    torch.save({"student": part | {"head.weight": torch.ones(2)}, "teacher": dict(part)}, path)
    with refused(model := Net(), '"student", "teacher"'):
        load(model, path, strict=False)


def test_shapes_choose_no_set_when_convert_may_change_them(path):
    torch.save({"turned": {"weight": torch.ones(3, 2)}, "plain": {"weight": torch.ones(2, 3)}}, path)
    with refused(model := nn.Linear(3, 2, bias=False), '"turned", "plain"'):
        load(model, path, convert=lambda name, tensor: tensor.reshape(2, 3))
