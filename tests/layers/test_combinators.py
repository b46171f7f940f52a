from collections import OrderedDict

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.marks import needs_torchscript
from typednn import (
    GRU,
    AddInto,
    Dropout,
    DTypeError,
    Flatten,
    GeneralizedResidual,
    Linear,
    ReLU,
    Repeated,
    Residual,
    Sequential,
    ShapeError,
    SplitInto,
)


class Overwrites(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

    def forward(self, x):
        return x.relu_()


@pytest.mark.parametrize(
    "make_branch",
    [
        lambda: ReLU(inplace=True),
        lambda: ((nn.ReLU(inplace=True),),),
        lambda: (Dropout(0.0), Flatten(), ReLU(inplace=True)),
        lambda: ((), ReLU(inplace=True)),
        Overwrites,
    ],
)
def test_a_branch_that_works_in_place_spoils_no_other(make_branch):
    x = torch.tensor([[-1.0, 2.0]], requires_grad=True)
    assert Residual(make_branch())(x).tolist() == [[-1, 4]]
    assert GeneralizedResidual(make_branch(), ())(x).tolist() == [[-1, 4]]
    assert GeneralizedResidual((), make_branch())(x).tolist() == [[-1, 4]]
    assert AddInto((), make_branch())((x, x)).tolist() == [[-1, 4]]
    assert [y.tolist() for y in SplitInto((), make_branch(), ())(x)] == [[[-1, 2]], [[0, 2]], [[-1, 2]]]
    Residual(make_branch())(x).sum().backward()
    assert x.grad.tolist() == [[1, 2]]


def test_a_branch_that_only_reads_gets_the_input_without_a_copy():
    first, seen, x = Linear(2, 2), [], torch.ones(2)
    first.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    Residual((first, ReLU(inplace=True)))(x)
    assert seen[0] is x


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@needs_torchscript
def test_a_branch_may_be_torchscript():
    x = torch.tensor([-1.0, 2.0])
    branch = torch.jit.script(nn.ReLU(inplace=True))
    assert Residual(branch)(x).tolist() == Residual((branch,))(x).tolist() == [-1, 4]


def test_a_sum_does_not_join_tuples():
    x = torch.ones(2, 3)
    for layer, given in (
        (Residual(()), (x, x)),
        (GeneralizedResidual(GRU(3, 3), GRU(3, 3)), x),
        (AddInto((), ()), ([x], [x])),
    ):
        with pytest.raises(DTypeError, match=r"to be tensors, got a (tuple|list) of"):
            layer(given)


def test_tuples_flow_between_layers():
    a, b, c, d, x = Linear(3, 4), Linear(3, 5), Linear(4, 2), Linear(5, 2), torch.randn(6, 3)
    assert_close(Sequential(SplitInto(a, b), AddInto(c, d))(x), c(a(x)) + d(b(x)))
    assert_close(SplitInto(AddInto(a, a))((x, x)), (2 * a(x),))


def test_a_tuple_may_be_of_any_length():
    model = Sequential(tuple(Linear(2, 2) for _ in range(50)))
    assert type(model[0]) is Sequential
    assert "0.49.weight" in model.state_dict()


@pytest.mark.parametrize(
    "combine", [Sequential, SplitInto, AddInto, lambda *layers: Repeated(iter(layers).__next__, len(layers))]
)
def test_numbered_children_can_be_counted_indexed_sliced_and_iterated(combine):
    shared = ReLU()
    layers = [shared, Linear(2, 2), shared]
    model = combine(*layers)
    assert len(model) == 3
    assert list(model) == layers
    assert (model[1], model[-1]) == (layers[1], shared)
    assert type(model[1:]) is type(model)
    assert list(model[1:]) == layers[1:]
    with pytest.raises(IndexError):
        model[3]


def test_sequential_keeps_names_and_its_class():
    model = Sequential(OrderedDict(act=ReLU(), head=(Linear(2, 3),)))
    assert list(model[1:].state_dict()) == ["head.0.weight", "head.0.bias"]
    for longer in (model + model, model * 2, 2 * model):
        assert (type(longer), len(longer)) == (Sequential, 4)


def test_repeated_layers_start_different():
    first, second = Repeated(lambda: Linear(3, 3), 2)
    assert not torch.equal(first.weight, second.weight)


def test_repeating_zero_times_returns_the_input():
    x = torch.ones(2)
    assert Repeated(ReLU, 0)(x) is x


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Sequential(ReLU(), ReLU), "Sequential: layer 1 must be a layer .* the class ReLU; call it"),
        (lambda: Sequential([ReLU()]), r"got a list; pass tuple\(layers\)"),
        (lambda: Residual((ReLU(), (torch.relu,))), r"Residual: f\.1\.0 must be .* the function relu"),
        (lambda: GeneralizedResidual(ReLU(), None), "r must be a layer or a tuple of layers, got None"),
        (lambda: SplitInto(3), "got a value of type int"),
        (
            lambda: Repeated(Linear(2, 2), 3),
            "make_layer must be a function that builds a layer, got a Linear",
        ),
        (lambda: Repeated(lambda: None, 3), "the result of make_layer must be a layer"),
    ],
)
def test_what_is_not_a_layer_is_refused(make, message):
    with pytest.raises(TypeError, match=message):
        make()


@pytest.mark.parametrize(("given", "got"), [(torch.ones(2, 3), "a Tensor"), ((torch.ones(3),) * 3, "3")])
def test_add_into_wants_one_input_per_layer(given, got):
    with pytest.raises(ShapeError, match=f"a tuple of 2 inputs, one per layer, got {got}"):
        AddInto(ReLU(), ReLU())(given)


def test_a_branch_with_a_forward_of_its_own_cannot_overwrite_the_input():
    patched = ReLU()
    patched.forward = torch.relu_
    for branch in (patched, Sequential(patched)):
        assert Residual(branch)(torch.tensor([-1.0])) == -1
