import copy
import pickle

import pytest
import torch
from beartype.door import is_bearable
from torch import nn

from typednn import Cpu, Linear, Module, Pinned, to_device

MOVES = [to_device, lambda owner, device: owner.to(device), lambda owner, d: nn.Sequential(owner).to(d)[0]]
DUPLICATES = [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@pytest.fixture(params=[Module, nn.Module])
def owner(request):
    owner = request.param()
    owner.weight = Pinned(nn.Parameter(torch.ones(2)))
    owner.register_buffer("total", Pinned(torch.ones(2)))
    owner.plain = Pinned(torch.ones(2))
    owner.stock = Pinned(nn.Sequential(nn.LSTM(2, 2)))
    owner.typed = Pinned(Linear(2, 2))
    owner.free = Linear(2, 2)
    return owner


def pinned_tensors(owner):
    return [owner.weight, owner.total, owner.plain, *owner.stock.parameters(), *owner.typed.parameters()]


def test_the_member_itself_is_returned():
    layer = nn.Linear(2, 2)
    assert Pinned(layer) is layer
    assert list(layer.state_dict()) == ["weight", "bias"]
    assert is_bearable(layer, Pinned[nn.Linear])
    with pytest.raises(TypeError, match="a module or a tensor, but got list"):
        Pinned([layer])


@pytest.mark.parametrize("move", MOVES)
def test_pinned_members_stay(owner, move, second_device):
    owner.weight.sum().backward()
    moved = move(owner, second_device)
    assert all(tensor.is_cpu for tensor in pinned_tensors(moved))
    assert owner.weight.grad.is_cpu
    assert moved.typed.device == Cpu() and moved.free.device == second_device
    assert getattr(moved, "device", second_device) == second_device


def test_a_copy_has_its_own_pinned_members(owner, second_device):
    owner.aliases = list(owner.stock.parameters())
    moved = to_device(to_device(owner, second_device), "meta").to(torch.float64)
    pairs = zip(pinned_tensors(moved), pinned_tensors(owner), strict=True)
    assert all(new.is_cpu and new.data_ptr() != old.data_ptr() for new, old in pairs)
    assert moved.aliases[0] is moved.stock[0].weight_ih_l0
    assert owner.stock[0].weight_ih_l0.dtype == owner.weight.dtype == torch.float32


def test_changes_of_dtype_still_apply(owner, second_device):
    owner.to(second_device, torch.float64).to("meta")
    members = [owner.weight, owner.total, owner.typed.weight, owner.stock[0].weight_ih_l0]
    assert all(tensor.is_cpu and tensor.dtype == torch.float64 for tensor in members)
    holder = Module()
    holder.owner = owner
    assert {tensor.dtype for tensor in pinned_tensors(holder.to_dtype(torch.half).owner)} == {torch.half}


@pytest.mark.parametrize("move", MOVES[:2])
@pytest.mark.parametrize("name", ["stock", "typed"])
def test_moving_the_member_itself_moves_it(owner, name, move, second_device):
    setattr(owner, name, move(getattr(owner, name), second_device))
    owner.to("meta")
    assert all(second_device == p.device for p in getattr(owner, name).parameters())


@pytest.mark.parametrize("move", MOVES)
def test_a_replaced_buffer_stays_pinned(owner, move):
    owner.total = owner.total + 1
    assert move(owner, "meta").total.is_cpu


@pytest.mark.parametrize("duplicate", DUPLICATES)
@pytest.mark.parametrize("move", MOVES)
def test_the_mark_survives_duplication(owner, duplicate, move):
    assert all(tensor.is_cpu for tensor in pinned_tensors(move(duplicate(owner), "meta")))


@pytest.mark.parametrize("duplicate", DUPLICATES)
@pytest.mark.parametrize("make", [nn.Parameter, torch.clone])
def test_the_mark_survives_on_a_tensor_alone(duplicate, make):
    owner = Module()
    owner.member = duplicate(Pinned(make(torch.ones(2))))
    assert owner.to_device("meta").member.is_cpu
