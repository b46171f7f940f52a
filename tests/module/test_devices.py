import copy
import pickle
import subprocess
import sys

import pytest
import torch

from typednn import Chosen, Cpu, Cuda, Device, DeviceError, Meta, Mps, choose_device
from typednn._devices import COMPILER_TAKES_DEVICES, as_device, require_present
from typednn.testing import Sim


class Xpu(Device):
    def __new__(cls, index, label="first"):
        device = super().__new__(cls, f"xpu:{index}")
        device.label = label
        return device


BUILT_IN = [Cpu(), Cuda(), Cuda(1), Mps(), Meta(), Sim(), Device("xpu:2")]


@pytest.fixture
def two_gpus(monkeypatch):
    """CUDA as it answers once started on a machine with two GPUs, the second being current."""
    answers = {"is_available": True, "is_initialized": True, "device_count": 2, "current_device": 1}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)


@pytest.mark.parametrize("value", [*BUILT_IN, Xpu(1)], ids=repr)
def test_a_device_is_its_string_and_its_torch_device(value):
    twin = torch.device(value)
    assert (value.type, value.index) == (twin.type, twin.index)
    for other in (twin, str(twin)):
        assert (value == other, other == value, value != other, other != value) == (True, True, False, False)
    for other in (torch.device("cuda:7"), "cuda:7", Cuda(7), None):
        assert (value == other, other == value, value != other, other != value) == (False, False, True, True)
    assert {str(twin): 1}[value] == 1
    assert isinstance(value, Chosen)


def test_a_tensor_is_on_the_device_it_was_made_on(device):
    x = torch.ones(1, device=device)
    assert x.device == device
    assert repr(as_device(x.device)) == repr(device)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("cpu:0", "Cpu()"), ("mps:0", "Mps()"), ("sim:0", "Sim()"), ("cuda", "Cuda()"), ("cuda:0", "Cuda(0)")],
)
def test_every_spelling_gives_the_class(name, expected):
    assert repr(Device(name)) == repr(as_device(torch.device(name))) == expected
    assert Device(name) == torch.device(name)


def test_cuda_without_an_index_is_the_current_gpu(two_gpus):
    assert Cuda() == Cuda(1) == torch.device("cuda")
    assert Cuda() != torch.device("cuda:0")
    assert require_present(Cuda()) == torch.device("cuda:1")
    assert repr(choose_device()) == "Cuda(1)"
    assert repr(choose_device(0)) == "Cuda(0)"
    with pytest.raises(DeviceError, match="cuda:2 is not present; the devices here are cpu, cuda:0, cuda:1"):
        choose_device("cuda:2")


def test_the_best_device_is_never_sim(monkeypatch):
    for backend in (torch.cuda, torch.xpu, torch.mps):
        monkeypatch.setattr(backend, "is_available", lambda: False)
    assert type(choose_device()) is Cpu
    assert type(choose_device("sim")) is Sim
    assert type(choose_device(torch.device("meta"))) is Meta


@pytest.mark.parametrize("name", ["cuda:99", "cuda:256", "sim:1", "xla", "hip", Xpu(99)])
def test_an_absent_device_lists_those_present(name):
    with pytest.raises(DeviceError, match=f"{name} is not present; the devices here are cpu, .*sim"):
        choose_device(name)


@pytest.mark.parametrize("name", ["gpu", "", "CUDA", "cuda:", "cuda:-1", "cuda:x", "cuda:0:1"])
def test_a_bad_name(name):
    with pytest.raises(DeviceError, match="is not the name of a device"):
        choose_device(name)


@pytest.mark.parametrize("index", [-1, "0", 1.0, True])
def test_a_bad_index(index):
    with pytest.raises(DeviceError, match="a device index is an int"):
        Cuda(index)


def test_a_class_in_place_of_a_device():
    with pytest.raises(DeviceError, match=r"call it: Cpu\(\)"):
        as_device(Cpu)


@pytest.mark.parametrize("value", [*BUILT_IN, Xpu(1, "second")], ids=repr)
def test_copies_keep_the_class(value, tmp_path):
    torch.save(value, tmp_path / "saved")
    loaded = torch.load(tmp_path / "saved", weights_only=True)
    for other in (copy.copy(value), copy.deepcopy(value), pickle.loads(pickle.dumps(value)), loaded):
        assert (type(other), str(other), vars(other)) == (type(value), str(value), vars(value))


def test_a_fresh_process_loads_saved_devices(tmp_path):
    torch.save(BUILT_IN, tmp_path / "saved")
    assert b"_devices" not in pickle.dumps(BUILT_IN)
    code = "import sys, torch, typednn; print(torch.load(sys.argv[1], weights_only=True))"
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "saved"], text=True)
    assert output.strip() == repr(BUILT_IN)


needs_recent_compiler = pytest.mark.skipif(not COMPILER_TAKES_DEVICES, reason="needs torch 2.13")


def test_a_device_can_be_named_in_compiled_code():
    compiled = torch.compile(lambda x: x.to(Meta()), fullgraph=True, backend="eager")
    assert compiled(torch.ones(2)).is_meta


@needs_recent_compiler
@pytest.mark.parametrize(
    "use",
    [
        lambda x, device: x.to(device) + torch.ones(2, device=device),
        lambda x, device: x.to(Cpu()) + 1,
        lambda x, device: x + (Cuda(0) != Cuda(1)) * x.to(Meta()).is_meta * x.to(Cpu()).is_cpu,
        lambda x, device: x + (x.device == Cpu() and as_device(x.device).type == "cpu"),
        lambda x, device: x + (x.device == device),
        lambda x, device: x + (device == x.device),
        lambda x, device: x + (device != Cuda(1)),
        lambda x, device: x + (device.type == "cpu" and device.index is None),
        lambda x, device: x + torch.ones(2, device=as_device(x.device)),
        lambda x, device: x + torch.ones(2, device=require_present(device)),
    ],
)
def test_devices_compile_without_a_graph_break(use):
    compiled = torch.compile(use, fullgraph=True, backend="eager")
    assert compiled(torch.ones(2), Cpu()).tolist() == [2, 2]


@needs_recent_compiler
def test_compiled_code_follows_a_change_of_device():
    torch.compiler.reset()
    compiled = torch.compile(lambda x, device: x.to(device), fullgraph=True, backend="eager")
    assert [compiled(torch.ones(1), device).device.type for device in (Cpu(), Meta())] == ["cpu", "meta"]
