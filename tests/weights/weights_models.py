"""Small models and assertions that the tests of weights share."""

import copy
from contextlib import contextmanager

import pytest
import torch
from torch import nn

from typednn import BatchNorm1D, Linear, Module, WeightsError


class Net(Module):
    def __init__(self, device="cpu"):
        super().__init__(device)
        self.fc = Linear(3, 2, device=device)
        self.norm = BatchNorm1D(2, device=device)
        self.register_buffer("flags", torch.tensor([True, False, False], device=device))


class Tied(nn.Module):
    def __init__(self, device="cpu"):
        super().__init__()
        self.embed = nn.Embedding(4, 3, device=device)
        self.head = nn.Linear(3, 4, bias=False, device=device)
        self.head.weight = self.embed.weight


class Views(nn.Module):
    def __init__(self, device="cpu"):
        super().__init__()
        self.whole = nn.Parameter(torch.randn(2, 3, device=device))
        self.turned = nn.Parameter(self.whole.detach().T)
        self.row = nn.Parameter(self.whole.detach()[1])


class Stateful(nn.Linear):
    def __init__(self, state):
        super().__init__(2, 2)
        self.state = state

    def get_extra_state(self):
        return copy.deepcopy(self.state)

    def set_extra_state(self, state):
        if isinstance(state, str) and state == "bad":
            raise ValueError("bad state")
        self.state = state


def holding(**buffers):
    model = nn.Module()
    for name, tensor in buffers.items():
        model.register_buffer(name, tensor)
    return model


def snapshot(model):
    return {name: value.cpu().clone() for name, value in model.state_dict().items() if torch.is_tensor(value)}


def assert_same(model, expected):
    expected = snapshot(expected) if isinstance(expected, nn.Module) else expected
    torch.testing.assert_close(snapshot(model), expected, rtol=0, atol=0, equal_nan=True)


@contextmanager
def refused(model, *phrases):
    """Expects a `WeightsError` that holds every phrase, and the model as it was."""
    before = snapshot(model)
    with pytest.raises(WeightsError) as caught:
        yield
    for phrase in phrases:
        assert str(phrase) in str(caught.value)
    assert_same(model, before)
