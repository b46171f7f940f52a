import pytest
import torch

from typednn import Cpu, DeviceError, Linear, Module, Pinned, to_device


class Net(Module):
    def __init__(self):
        super().__init__(Cpu())
        self.a, self.b = Linear(2, 2), Linear(2, 2)
        self.table, self.spare, self.where = torch.ones(2), [Linear(1, 1)], Cpu()
        self.pinned = Pinned(torch.ones(1))


class Flaky:
    fails = True

    def __init__(self, x):
        self.x = x

    def to_device(self, device):
        if self.fails:
            raise MemoryError
        return Flaky(to_device(self.x, device))


def assert_on(model, device):
    assert device == model.b.weight.device == model.table.device == model.spare[0].device == model.where
    assert model.pinned.is_cpu


@pytest.mark.parametrize("parts", ["a", "ab"])
@pytest.mark.parametrize("through_an_owner", [False, True])
def test_plain_attributes_follow_when_the_first_layer_is_already_there(second_device, parts, through_an_owner):
    model = Net()
    for device in (second_device, Cpu()):
        for name in parts:
            model.get_submodule(name).to(device)
        (torch.nn.Sequential(model) if through_an_owner else model).to(device)
        assert_on(model, device)


@pytest.mark.parametrize("holder", ["", "b"])
def test_a_move_that_failed_can_be_tried_again(second_device, holder):
    model = Net()
    flaky = model.get_submodule(holder).flaky = Flaky(torch.ones(1))
    with pytest.raises(MemoryError):
        model.to(second_device)
    flaky.fails = False
    assert_on(model.to(second_device), second_device)
    assert model.get_submodule(holder).flaky.x.device == second_device


def test_a_stored_device_follows_on_the_second_try(second_device):
    model = Module()
    model.a, model.where = Linear(1, 1), Cpu()
    flaky = model.a.flaky = Flaky(None)
    with pytest.raises(MemoryError):
        model.to(second_device)
    flaky.fails = False
    assert model.to(second_device).where == second_device


def test_what_names_no_device_moves_nothing(second_device):
    model = Linear(2, 2, device=second_device)
    model.table = torch.ones(1)
    assert model.half().to(torch.float32).table.is_cpu
    model = Linear(2, 2)
    model.table = torch.ones(1, device=second_device)
    assert model.double().share_memory().table.device == second_device


def test_a_move_with_nothing_to_do_replaces_nothing(second_device):
    model = Linear(2, 2, device=second_device)
    model.host, model.flaky = Cpu(), Flaky(torch.ones(1, device=second_device))
    held = model.held = [torch.ones(1, device=second_device)]
    assert model.to(second_device).held is held and model.host == Cpu()


def test_a_plain_tensor_on_meta_is_not_given_random_values(second_device):
    model = Linear(2, 2)
    model.table = torch.ones(2, device="meta")
    with pytest.raises(DeviceError, match="no data to move"):
        model.to(second_device)
    assert model.to_empty(device=second_device).table.device == second_device
