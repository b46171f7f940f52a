from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.nn.utils.rnn import pack_sequence

from typednn import Cpu, Device, DeviceError, Linear, Pinned, Sequential, to_device

X = torch.linspace(-1, 1, 12).reshape(4, 3)


def train(model, optimizer, scheduler=None, steps=2):
    def loss():
        optimizer.zero_grad()
        value = (model(X.to(model.device)) - 1).square().mean()
        value.backward()
        return value

    for _ in range(steps):
        optimizer.step(loss)
        if scheduler:
            scheduler.step()


def test_a_tensor_is_copied_and_stays_in_the_graph(device):
    source = torch.ones(2, requires_grad=True)
    moved = to_device(source, device)
    moved.mul_(3).sum().backward()
    assert device == moved.device
    assert source.tolist() == [1, 1] and source.grad.tolist() == [3, 3]


def test_containers_keep_their_kind(second_device):
    class Pair(NamedTuple):
        x: torch.Tensor
        label: str

    @dataclass(frozen=True)
    class Batch:
        x: torch.Tensor
        device: Device
        total: torch.Tensor = field(init=False)

        def __post_init__(self):
            object.__setattr__(self, "total", self.x.sum())

    x, array = torch.ones(2), np.ones(2)
    source = [Pair(x, "cpu"), Batch(x, Cpu()), OrderedDict(a=(x, array)), defaultdict(list, a=[x]), x.max(0)]
    source.append(source)
    moved = to_device(source, second_device)
    pair, batch, ordered, default, maximum, itself = moved
    assert list(map(type, moved)) == list(map(type, source))
    assert pair.x is batch.x is ordered["a"][0] is default["a"][0]
    assert second_device == pair.x.device == batch.total.device == batch.device == maximum.values.device
    assert pair.label == "cpu" and ordered["a"][1] is array and default["new"] == [] and itself is moved
    assert source[1].x is x and source[3] == {"a": [x]}


def test_a_packed_sequence_keeps_its_lengths_on_the_cpu(second_device):
    holder = Linear(2, 2)
    holder.prompt = pack_sequence([torch.ones(2), torch.ones(1)])
    for moved in (to_device(holder.prompt, second_device), holder.to_device(second_device).prompt):
        assert second_device == moved.data.device and moved.batch_sizes.is_cpu


def test_ties_hold_across_items(device):
    first, second = Linear(2, 2), Linear(2, 2)
    second.weight = first.weight
    weight, (a, b) = to_device((first.weight, (first, second)), device)
    assert weight is a.weight is b.weight


def test_a_class_may_implement_its_method_with_the_function(second_device):
    class Holder:
        def __init__(self):
            self.x, self.moves = torch.ones(1), 0

        def to_device(self, device):
            copy = to_device(self, device)
            copy.moves += 1
            return copy

    for moved in (Holder().to_device(second_device), to_device([Holder()], second_device)[0]):
        assert second_device == moved.x.device and moved.moves == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "make",
    [
        lambda parameters: optim.SGD(parameters, 0.1, momentum=0.9),
        lambda parameters: optim.AdamW(parameters, 0.1),
        lambda parameters: optim.NAdam(parameters, 0.1),
        lambda parameters: optim.LBFGS(parameters, 0.1, max_iter=2),
    ],
)
def test_training_goes_on_as_if_nothing_had_moved(make, order, device):
    model = Linear(3, 2)
    optimizer = make(model.parameters())
    scheduler = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    train(model, optimizer, scheduler)
    before = model.weight.detach().clone()
    moved = to_device((model, optimizer, scheduler)[::order], device)[::order]
    train(*moved)
    assert torch.equal(model.weight, before) and scheduler.last_epoch == 2
    train(model, optimizer, scheduler)
    torch.testing.assert_close(moved[0].weight.cpu(), model.weight)
    assert moved[1].param_groups[0]["lr"] == optimizer.param_groups[0]["lr"]


def test_state_goes_where_its_parameter_went_and_counters_stay(second_device):
    model = Sequential(Linear(3, 3), Pinned(Linear(3, 2)))
    optimizer = optim.Adam(model.parameters())
    train(model, optimizer)
    model, optimizer = to_device((model, optimizer), second_device)
    moved, pinned = optimizer.state[model[0].weight], optimizer.state[model[1].weight]
    assert second_device == moved["exp_avg"].device and pinned["exp_avg"].is_cpu
    assert moved["step"].is_cpu and moved["step"] == 2


def test_an_optimizer_held_by_the_model_or_over_bare_parameters_follows(second_device):
    model = Linear(3, 2)
    model.optimizer = optim.SGD(model.parameters(), 0.1)
    copy = model.to_device(second_device)
    assert copy.optimizer.param_groups[0]["params"][0] is copy.weight
    weight = nn.Parameter(torch.ones(1))
    weight, optimizer = to_device((weight, optim.SGD([weight], 0.1)), second_device)
    assert optimizer.param_groups[0]["params"][0] is weight and weight.is_leaf


def test_an_optimizer_cannot_move_alone():
    with pytest.raises(DeviceError, match="SGD cannot move to cpu without the parameters it trains"):
        to_device(optim.SGD(Linear(1, 1).parameters()), Cpu())
