import pytest
import torch
from torch import optim
from torch.optim import lr_scheduler

from typednn import Cpu, Linear, TypedNNError, to_device


class Foreign:
    def __init__(self, optimizer):
        self.optimizer = optimizer

    def step(self):
        self.optimizer.param_groups[0]["lr"] *= 0.5


SCHEDULERS = {
    "each step": lambda optimizer: lr_scheduler.ExponentialLR(optimizer, 0.5),
    "rarely": lambda optimizer: lr_scheduler.StepLR(optimizer, 100),
    "plateau": lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, patience=0),
    "chained": lambda optimizer: lr_scheduler.ChainedScheduler([lr_scheduler.LinearLR(optimizer)]),
    "another library's": Foreign,
}
pytestmark = pytest.mark.filterwarnings("ignore:Detected call of")


def make(kind="each step", lr=0.1):
    model = Linear(2, 1)
    optimizer = optim.SGD(model.parameters(), lr=lr)
    return model, optimizer, SCHEDULERS[kind](optimizer)


def train(model, optimizer, scheduler=None, steps=2):
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.ones(2, device=model.device)).sum().backward()
        optimizer.step()
        if scheduler is not None:
            scheduler.step(*[1.0] * isinstance(scheduler, lr_scheduler.ReduceLROnPlateau))


@pytest.mark.parametrize("moves", [1, 2])
@pytest.mark.parametrize("kind", SCHEDULERS)
def test_no_step_is_taken_at_a_rate_that_the_scheduler_has_left(kind, moves):
    model, optimizer, scheduler = make(kind)
    train(model, optimizer, scheduler)
    for _ in range(moves):
        model, optimizer = to_device((model, optimizer), Cpu())
    train(model, optimizer, scheduler, 1)
    before = model.weight.clone()
    with pytest.raises(TypedNNError, match=r"still drives the SGD .* to_device\(\(model, optimizer, scheduler\)"):
        train(model, optimizer, scheduler, 1)
    assert torch.equal(model.weight, before)


def test_a_rate_in_a_tensor():
    model, optimizer, scheduler = make("another library's", torch.tensor(0.1))
    with pytest.raises(TypedNNError, match="a scheduler still drives"):
        train(*to_device((model, optimizer), Cpu()), scheduler)


@pytest.mark.parametrize("kind", SCHEDULERS)
def test_a_scheduler_that_moves_along_drives_the_moved_optimizer(kind, device):
    source = make(kind)
    moved = to_device(source, device)
    train(*moved, 3)
    train(*source, 3)
    assert moved[1].param_groups[0]["lr"] == source[1].param_groups[0]["lr"]


def test_snapshots_forks_and_new_schedulers_stay_quiet():
    model, optimizer, scheduler = make()
    fork = to_device((model, optimizer), Cpu())
    train(model, optimizer, scheduler)
    for _ in range(3):
        train(*fork)
        train(model, optimizer, scheduler, 1)
    train(*fork, lr_scheduler.StepLR(fork[1], 1))
    del scheduler
    train(*fork)


def test_gradients_move_with_their_optimizer(device):
    model, optimizer, _ = make()
    model(torch.ones(2)).sum().backward()
    moved, moved_optimizer = to_device((model, optimizer), device)
    moved_optimizer.step()
    optimizer.step()
    assert torch.equal(moved.weight.cpu(), model.weight)
