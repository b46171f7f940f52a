import copy
import io
from collections import namedtuple

import pytest
import torch
from torch import nn

import typednn
from typednn import Cpu, Cuda, Device, DeviceError, Linear, Meta, Module, ReLU, ToDevice, to_device

ABSENT = Cuda(99)


class Padded(Module):
    def __init__(self, device=None):
        super().__init__(device)
        self.act = ReLU()
        self.fc = Linear(3, 3, device=device)

    def forward(self, x):
        return self.fc(x) + torch.ones(3, device=self.device) + torch.ones(3, device=self.act.device)


def test_device_is_where_the_first_tensor_is(device):
    module = Module(Meta())
    assert module.device == Meta()
    module.inner = nn.Sequential(nn.ReLU(), nn.Linear(2, 2, device=device))
    assert module.device == device
    assert type(module.device) is type(device)


def test_device_defaults_to_torchs():
    assert Module().device == Cpu()
    with torch.device("meta"):
        module = Module()
    assert module.device == Meta()


@pytest.mark.parametrize("spelling", ["meta", torch.device("meta"), Meta()])
def test_any_spelling_of_a_device_is_taken(spelling):
    assert isinstance(Module(spelling).device, Meta)
    assert isinstance(Padded().to_device(spelling).device, Meta)


def test_a_users_device_class_is_kept():
    class Host(Device):
        def __new__(cls):
            return super().__new__(cls, "cpu")

    assert type(Padded(Host()).device) is Host
    assert type(Padded().to_device(Host()).device) is Host


def test_assigned_device_follows_later_moves(second_device):
    class Early(Module):
        def __init__(self, device):
            self.device = device
            super().__init__()

    module = Early(second_device)
    assert module.device == second_device
    assert module.to_device("cpu").device == Cpu()
    assert module.cpu().device == Cpu()
    assert list(module.state_dict()) == []


@pytest.mark.parametrize("make", [Module, Padded])
def test_device_follows_a_stock_parent(make, second_device):
    parent = nn.Sequential(make())
    assert parent.to(second_device)[0].device == second_device
    assert parent.double()[0].device == second_device
    assert to_device(parent, "cpu")[0].device == Cpu()
    assert parent.to("meta")[0].device == Meta()
    assert parent.to_empty(device="cpu")[0].device == Cpu()


def test_to_is_in_place_and_takes_torchs_arguments(second_device):
    module = Padded()
    assert module.to(device=second_device, dtype=torch.float64) is module
    assert (module.device, module.fc.weight.dtype) == (second_device, torch.float64)
    assert module.to(torch.zeros(1)) is module
    assert (module.device, module.fc.weight.dtype) == (Cpu(), torch.float32)


def test_to_brings_plain_attributes_along(second_device):
    module = Padded()
    module.mask = torch.ones(3)
    module.extras = {"layers": [nn.Linear(2, 2)], "pair": (module.mask, 1), "alias": module.fc.weight}
    module.home, module.elsewhere = torch.device("cpu"), Meta()
    module.act.owner = [module]
    module.to(second_device)
    assert second_device == module.mask.device == module.extras["layers"][0].weight.device == module.home
    assert module.extras["pair"][0] is module.mask
    assert module.extras["alias"] is module.fc.weight
    assert module.elsewhere == Meta()


def test_to_brings_named_tuples_with_constructors_along(second_device):
    class Bounds(namedtuple("Bounds", "low high")):
        def __new__(cls, middle):
            return super().__new__(cls, middle - 1, middle + 1)

    module = Module()
    module.bounds, module.prompt = Bounds(torch.zeros(1)), nn.utils.rnn.pack_sequence([torch.ones(2, 3)])
    module.to(second_device)
    assert type(module.bounds) is Bounds
    assert second_device == module.bounds.high.device == module.prompt.data.device
    assert module.prompt.batch_sizes.is_cpu


@pytest.mark.parametrize(
    "use",
    [
        lambda module: Module(ABSENT),
        lambda module: setattr(module, "device", ABSENT),
        lambda module: module.to(ABSENT),
        lambda module: module.to(device="cuda:99"),
        lambda module: module.cuda(99),
        lambda module: module.to_empty(device=ABSENT),
        lambda module: module.to_device(ABSENT),
        lambda module: to_device([module], ABSENT),
    ],
)
def test_an_absent_device_is_refused(use):
    module = Padded()
    with pytest.raises(DeviceError, match="cuda:99 is not present; the devices here are cpu"):
        use(module)
    assert module.device == Cpu()


@pytest.mark.parametrize("move", [Module.to, Module.to_device, to_device])
def test_meta_has_no_data_to_move(move):
    with pytest.raises(DeviceError, match=r"no data to move to cpu.*to_empty"):
        move(Padded(Meta()), Cpu())


@pytest.mark.skipif(torch.__version__ < "2.13", reason="reads the device of a module without tensors")
def test_device_works_in_a_compiled_forward():
    module, x = Padded(), torch.randn(2, 3)
    compiled = torch.compile(module, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(x), module(x))
    module.to("meta")
    assert compiled(x.to("meta")).is_meta
    torch.testing.assert_close(torch.export.export(Padded(), (x,)).module()(x).shape, x.shape)


def test_device_survives_deepcopy_and_saving(second_device):
    module = Padded(second_device)
    file = io.BytesIO()
    torch.save(module, file)
    file.seek(0)
    assert copy.deepcopy(module).device == second_device
    assert torch.load(file, map_location="cpu", weights_only=False).device == Cpu()


def test_modules_implement_the_protocol():
    assert isinstance(Padded(), ToDevice)
    assert not isinstance(nn.Linear(1, 1), ToDevice)


def test_a_combinator_has_its_parts_class_of_device():
    class Host(typednn.Device):
        def __new__(cls):
            return super().__new__(cls, "cpu")

    model = typednn.Sequential(typednn.ReLU(), typednn.Residual(typednn.Linear(2, 2, device=Host())))
    assert type(model.device) is Host
    assert type(model.to_device("cpu").device) is type(model.to("cpu").device) is typednn.Cpu


def test_moving_to_its_own_device_does_not_stay_on_the_cpu_in_silence(second_device):
    module = Module(second_device)
    module.fc = torch.nn.Linear(2, 2)
    with pytest.raises(DeviceError, match=r"as in self.to\(device\)"):
        module.to(module.device)
    assert module.to(Cpu()).to(module.device).device == "cpu"
