import gc
import warnings
import weakref

import pytest
import torch
from torch import optim

from typednn import Cpu, Linear, Sequential, to_device

pytestmark = pytest.mark.filterwarnings("error:this .* was built before")


def backward(model):
    loss = model(torch.ones(2, 3, device=model.device, dtype=model[0].weight.dtype)).square().sum()
    loss.backward()
    return loss


def train(model, optimizer, steps=3, set_to_none=True):
    for _ in range(steps):
        optimizer.zero_grad(set_to_none)
        backward(model)
        optimizer.step()


def make(kind=optim.SGD):
    model = Sequential(Linear(3, 3), Linear(3, 1))
    return model, kind(model.parameters(), lr=0.01)


def assert_warns_once(run):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run()
    [warning] = caught
    assert "model, optimizer = to_device((model, optimizer), device)" in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("earlier_steps", [0, 2])
@pytest.mark.parametrize("keep_source", [True, False])
def test_stale_optimizer_warns_at_its_first_step(device, keep_source, earlier_steps, set_to_none):
    source, optimizer = make()
    train(source, optimizer, earlier_steps)
    model = source.to_device(device)
    if not keep_source:
        del source
    assert_warns_once(lambda: train(model, optimizer, 1, set_to_none))
    train(model, optimizer)


def test_old_gradients_that_are_never_cleared_do_not_hide_it():
    source, optimizer = make()
    train(source, optimizer)
    model = source.to_device(Cpu())
    assert_warns_once(lambda: [(model.zero_grad(), backward(model), optimizer.step()) for _ in range(3)])


def test_warns_through_a_chain_of_copies():
    model, optimizer = make()
    model = model.to_device(Cpu()).to_dtype(torch.float64)
    assert_warns_once(lambda: train(model, optimizer))


def test_warns_when_only_a_part_was_copied():
    model, optimizer = make()
    model[0] = model[0].to_device(Cpu())
    assert_warns_once(lambda: train(model, optimizer))


def test_warns_when_training_switches_to_a_snapshot():
    model, optimizer = make()
    best = model.to_device(Cpu())
    train(model, optimizer)
    assert_warns_once(lambda: train(best, optimizer))


def test_closures():
    source, optimizer = make(optim.LBFGS)
    model = source.to_device(Cpu())
    assert_warns_once(lambda: optimizer.step(lambda: backward(model)))

    source, optimizer = make(optim.LBFGS)
    teacher = source.to_device(Cpu())
    backward(teacher)
    optimizer.step(closure=lambda: (optimizer.zero_grad(), backward(source))[1])


@pytest.mark.parametrize("set_to_none", [True, False])
def test_copies_taken_during_training_do_not_warn(set_to_none):
    model, optimizer = make()
    model[0].requires_grad_(False)
    copies = [model.to_device(Cpu())]
    optimizer.step()
    for _ in range(3):
        optimizer.zero_grad(set_to_none)
        backward(model)
        copies.append(model.to_device(Cpu()))
        backward(copies[-1])
        optimizer.step()
    train(model, optimizer, 1, set_to_none)
    for _ in range(2):
        optimizer.zero_grad(set_to_none)
        optimizer.step()


def test_two_models_each_with_an_optimizer_do_not_warn():
    first, idle = make()
    second, active = to_device((first, idle), Cpu())
    for _ in range(3):
        backward(second)
        idle.step()
        active.step()


def test_nothing_is_kept_alive():
    source, optimizer = make()
    copy = source.to_device(Cpu())
    train(source, optimizer)
    references = [weakref.ref(x) for x in (source, source[0].weight, optimizer)]
    del source, optimizer
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    reference = weakref.ref(copy[0].weight)
    del copy
    assert reference() is None


def test_the_source_can_still_be_swapped():
    source, optimizer = make()
    copy = source.to_device(Cpu())
    train(source, optimizer)
    source.zero_grad()
    torch.utils.swap_tensors(source[0].weight, copy[0].weight)


def test_a_compiled_step_works():
    model, optimizer = make()
    snapshot = model.to_device(Cpu())
    backward(model)
    torch.compile(lambda: optimizer.step(), backend="eager")()
    assert not torch.equal(model[0].weight, snapshot[0].weight)


@pytest.mark.parametrize("weight", [0, 1])
def test_a_teacher_that_gets_gradients_while_the_students_are_zero_does_not_warn(weight):
    student, optimizer = make()
    teacher = student.to_device(Cpu())
    x = torch.ones(3)
    ((student(x) - teacher(x)).square() + weight * teacher(x)).sum().backward()
    optimizer.step()
