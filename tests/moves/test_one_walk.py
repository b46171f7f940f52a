"""The copy, `to_device` and the in-place move agree, and none harms what others hold."""

import collections
import functools
import weakref
from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from tests.marks import needs_torchscript
from typednn import Cpu, Linear, Module, Pinned, Sequential, TypedNNError, to_device, to_torch


@dataclass(frozen=True, slots=True)
class Record:
    x: object


class Plain:
    def __init__(self, x):
        self.x = x


class Movable(Plain):
    def to_device(self, device):
        return Movable(to_device(self.x, device))


HOLDERS = {
    "list": (lambda x: [x], lambda held: held[0]),
    "tuple": (lambda x: (1, x), lambda held: held[1]),
    "dataclass": (Record, lambda held: held.x),
    "deque": (lambda x: collections.deque([x], 3), lambda held: held[0]),
    "UserDict": (lambda x: collections.UserDict(x=x), lambda held: held["x"]),
    "defaultdict": (lambda x: collections.defaultdict(list, x=x), lambda held: held["x"]),
    "namespace": (lambda x: SimpleNamespace(x=x), lambda held: held.x),
    "set": (lambda x: {x}, lambda held: next(iter(held))),
    "object": (Plain, lambda held: held.x),
    "ToDevice": (Movable, lambda held: held.x),
    "nested": (lambda x: Plain([Record({"x": x})]), lambda held: held.x[0].x["x"]),
}


def owning(held):
    model = Linear(2, 2)
    model.held = held
    return model


MOVERS = {
    "copy": lambda held, device: owning(held).to_device(device).held,
    "in place": lambda held, device: owning(held).to(device).held,
    "value": to_device,
}


@pytest.mark.parametrize("mover", MOVERS)
@pytest.mark.parametrize("holder", HOLDERS)
def test_every_mover_reaches_every_holder_and_leaves_the_callers_alone(holder, mover, second_device):
    make, read = HOLDERS[holder]
    mine = make(torch.ones(2))
    moved = MOVERS[mover](mine, second_device)
    assert type(moved) is type(mine) and second_device == read(moved).device and read(mine).is_cpu
    assert read(MOVERS[mover](make(Linear(1, 1)), second_device)).device == second_device


@pytest.mark.parametrize("mover", ["in place", "value"])
def test_what_holds_nothing_to_move_is_shared(mover, second_device):
    settings, data = Plain({"rate": 0.1}), TensorDataset(torch.ones(2))
    moved = MOVERS[mover]([torch.ones(1), settings, data], second_device)
    assert moved[1] is settings and moved[2] is data


def test_a_holder_of_the_model_is_no_part_of_it(second_device):
    model = Linear(2, 2)
    trainer = model.trainer = Plain([model, torch.ones(1)])
    assert model.to(second_device).trainer is trainer and trainer.x[1].is_cpu


def test_a_layer_in_a_plain_list_moves_in_place_unless_it_would_lose_values(second_device):
    teacher = Linear(2, 2)
    student = owning([teacher])
    assert student.to(second_device).held[0] is teacher and teacher.device == second_device
    assert student.to("cpu", torch.half).held[0].weight.dtype == torch.half
    student.held = [teacher]
    assert student.to("meta").held[0].weight.is_meta
    assert second_device == teacher.weight.device and teacher.weight.dtype == torch.float32


def test_modules_that_list_each_other_move(second_device):
    first, second = owning([]), owning([])
    first.held.append(second)
    second.held.append(first)
    assert first.to(second_device).held[0] is second and second.device == second_device


def test_a_stored_loss_stays_in_the_graph(second_device):
    source = torch.ones(2, requires_grad=True)
    owning([(source * 3).sum()]).to(second_device).held[0].backward()
    assert source.grad.tolist() == [3, 3]


def test_a_tied_weight_of_a_pinned_member_stays(second_device):
    net = Module()
    net.head, net.embed = Linear(2, 2), Pinned(nn.Embedding(2, 2))
    net.head.weight = net.embed.weight
    net.to(second_device)
    assert net.embed.weight.is_cpu and net.head.weight is net.embed.weight


def test_a_pin_holds_under_an_owner_with_its_own_apply(second_device):
    class Owner(nn.Module):
        def _apply(this, fn, recurse=True):
            return this.part._apply(fn) and this

    owner = Owner()
    owner.part = Pinned(nn.Linear(2, 2))
    assert owner.to(second_device).part.weight.is_cpu


def test_to_dtype_leaves_a_plain_table_that_would_overflow():
    model = owning([torch.tensor([1e5]), torch.tensor([-torch.inf, 1])])
    large, small = model.to_dtype(torch.half).held
    assert large.item() == 1e5 and small.dtype == torch.half


@pytest.mark.parametrize("mover", ["copy", "in place"])
def test_a_generator_stays_where_it_is_with_its_state(mover, second_device):
    moved = MOVERS[mover](torch.Generator().manual_seed(3), second_device)
    assert torch.rand(1, generator=moved) == torch.rand(1, generator=torch.Generator().manual_seed(3))


def test_a_weak_proxy_of_the_parent_points_at_the_copy(second_device):
    model = Sequential(Linear(2, 2))
    vars(model[0])["parent"] = weakref.proxy(model)
    copy = model.to_device(second_device)
    assert copy[0].parent.device == second_device and model[0].parent.device == Cpu()
    assert model.to(second_device)[0].parent.device == second_device


def test_a_replica_is_where_its_weights_are(second_device):
    source = owning(torch.ones(1))
    replica = source._replicate_for_data_parallel()
    for name, weight in source.named_parameters():
        setattr(replica, name, weight.to(second_device))
    assert replica.device == second_device


def through(holder, pick):
    return lambda x: pick(holder)(x)


WIRINGS = {
    "composed": lambda layers: functools.reduce(lambda f, g: lambda x: g(f(x)), layers),
    "cached": lambda layers: functools.lru_cache(1)(layers[0].forward),
    "ordered": lambda layers: through(collections.OrderedDict(a=layers[0]), lambda held: held["a"]),
    "local": lambda layers: through(nn.Sequential(*layers), lambda held: held),
    "proxy": lambda layers: through(weakref.proxy(layers[0]), lambda held: held),
    "global": lambda layers: eval("lambda x: first(x)", {"first": layers[0]}),
    "wrapped": lambda layers: functools.update_wrapper(functools.partial(layers[0].forward), layers[0].forward),
    "method": lambda layers: layers[0].forward,
    "weight": lambda layers: functools.partial(nn.functional.linear, weight=layers[0].weight),
}


@pytest.mark.parametrize("wiring", WIRINGS)
def test_a_copy_is_refused_exactly_when_it_would_train_its_source(wiring):
    source = Module()
    source.layers = nn.ModuleList(Linear(2, 2) for _ in range(8))
    source.run = WIRINGS[wiring](source.layers)
    is_refused = wiring in ("composed", "cached", "ordered", "local", "global")
    with pytest.raises(TypedNNError, match=r"Module\.run .* the source's weights") if is_refused else nullcontext():
        copy = source.to_device("cpu")
        copy.run(torch.ones(2)).sum().backward()
    assert all(weight.grad is None for weight in source.parameters())


def test_a_part_that_knows_its_owner_can_be_copied():
    owner = Sequential(Linear(2, 2))
    owner[0].owner, owner[0].count = weakref.ref(owner), owner.__len__
    part = owner[0].to_device("cpu").to_device("cpu")
    assert part.owner() is owner and part.count() == 1


def test_an_attribute_named_like_a_global_is_no_way_back():
    source = Sequential(Linear(2, 2))
    source.read = eval("lambda holder: holder.model", {"model": source})
    assert source.to_device("cpu").read(SimpleNamespace(model=1)) == 1


def test_a_hook_may_have_the_source_in_reach_but_not_use_its_weights():
    source = Sequential(Linear(2, 2), Linear(2, 2))
    script = {"model": source, "log": []}
    source[0].register_forward_hook(eval("lambda *_: log.append(model[1].weight.shape)", script))
    source.to_device("cpu").to_device("cpu")(torch.ones(2))
    assert script["log"] == [(2, 2)]
    source[0].register_forward_hook(eval("lambda layer, inputs, output: model[1](output)", script))
    copy = source.to_device("cpu")
    with pytest.raises(TypedNNError, match=r"a hook in Linear\._forward_hooks uses the source's weights"):
        copy(torch.ones(2))
    source(torch.ones(2))


def test_to_torch_points_closures_at_the_copy():
    source = Sequential(Linear(2, 2))
    source.run = lambda x: source[0](x)
    to_torch(source).run(torch.ones(2)).sum().backward()
    assert source[0].weight.grad is None


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@needs_torchscript
def test_a_scripted_part_goes_on_training():
    model = nn.Sequential(torch.jit.script(nn.Linear(2, 2)), nn.Linear(2, 2))
    copy, optimizer = to_device((model, torch.optim.SGD(model.parameters(), 0.1)), "cpu")
    copy(torch.ones(2)).sum().backward()
    optimizer.step()
    assert not torch.equal(copy[0].weight, model[0].weight)
