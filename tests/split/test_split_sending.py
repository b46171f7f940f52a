"""A module arrives as it was sent, or is refused with the reason."""

from dataclasses import dataclass

import pytest
import torch

import typednn as tn
from tests.layers.cases import CASES
from tests.split.split_parties import connected, make_owner
from typednn.split import PeerError
from typednn.split._recipe import describe, state_of


@dataclass
class Settings:
    width: int
    scale: float = 1.0


class Configured(tn.Module):
    def __init__(self, settings, activation, device):
        super().__init__(device)
        self.settings, self.activation = settings, activation
        self.first, self.second = (tn.Linear(settings.width, settings.width, device=device) for _ in range(2))
        self.offset = torch.randn(settings.width, device=device)

    def forward(self, x):
        return self.second(self.activation(self.first(x))) * self.settings.scale + self.offset


class Forgetful(tn.Module):
    def __init__(self, width, rate=0.5):
        super().__init__()
        self.fc, self.drop = tn.Linear(width, 2), tn.Dropout(rate)


class Stated(Forgetful):
    def constructor_arguments(self):
        return {"width": self.fc.in_features, "rate": self.drop.p}


@pytest.fixture(scope="module")
def peer():
    with connected(make_owner(Configured, Settings, Stated, torch.nn.Linear)) as peer:
        yield peer


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_layer_travels(peer, case):
    layer = case.make().eval()
    fetched = peer.send(layer).fetch()
    assert repr(fetched) == repr(layer)
    torch.testing.assert_close(case.run(fetched, case.inputs()), case.run(layer, case.inputs()), atol=0, rtol=0)


def test_own_classes_keep_ties_flags_and_element_type(peer):
    model = Configured(Settings(3, 2.0), tn.LeakyReLU(0.3), tn.Cpu()).double()
    model.second.weight = model.first.weight
    model.first.bias.requires_grad_(False)
    model.second.eval()
    random_state, x = torch.get_rng_state(), torch.ones(2, 3).double()
    handle = peer.send(model)
    fetched = handle.fetch()
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.equal(handle(peer.send(x)), model(x))
    assert fetched.second.weight is fetched.first.weight
    assert not fetched.first.bias.requires_grad and fetched.second.bias.requires_grad
    assert fetched.first.training and not fetched.second.training


def test_stock_layers_travel_if_offered(peer):
    layer = torch.nn.Linear(3, 2, bias=False)
    assert torch.equal(peer.send(layer).fetch().weight, layer.weight)


def test_arguments_that_were_not_kept(peer):
    model = Forgetful(3, 0.2)
    with pytest.raises(TypeError, match=r"argument 'width' is not known.*self.width = width"):
        peer.send(model)
    model.width = 3
    with pytest.raises(TypeError, match=r"drop.p is 0.2 but would be rebuilt as 0.5"):
        peer.send(model)
    assert peer.send(Stated(3, 0.2)).fetch().drop.p == 0.2


class Dropping(tn.Module):
    def __init__(self, dropout: float, width=2):
        super().__init__()
        self.dropout, self.width = tn.Dropout(dropout), tn.Linear(width, 2)


def test_an_argument_whose_attribute_is_a_layer_made_from_it():
    class OnlyDropping(tn.Module):
        def __init__(self, dropout: float):
            super().__init__()
            self.dropout = tn.Dropout(dropout)

    with connected(make_owner(OnlyDropping, Dropping)) as peer:
        assert peer.send(OnlyDropping(0.25)).fetch().dropout.p == 0.25
        with pytest.raises(TypeError, match=r"cannot send Dropping: rebuilding it .* define constructor_arguments"):
            peer.send(Dropping(0.25))


def test_code_does_not_travel(peer):
    with pytest.raises(TypeError, match="is not a plain argument"):
        peer.send(Configured(Settings(3), torch.relu, tn.Cpu()))
    layer = tn.Linear(2, 2)
    layer.register_forward_hook(lambda *_: None)
    with pytest.raises(TypeError, match="has a hook"):
        peer.send(layer)


@pytest.mark.parametrize(
    ("layer", "arguments", "message"),
    [
        (tn.Linear(2, 2), {"in_features": 10**12}, r"give weight the shape \(2, 1000000000000\)"),
        (tn.TransformerEncoder(4, 2, 4, 1), {"layers": 10**6}, "far more layers"),
        (tn.LSTM(2, 2), {"num_layers": 10**6}, "far more layers"),
    ],
    ids=["width", "blocks", "weights"],
)
def test_sizes_that_were_not_sent_are_not_allocated(peer, layer, arguments, message):
    (recipe, _), (state, tensors) = describe(layer), state_of(layer)
    recipe["arguments"].update(arguments)
    with pytest.raises(PeerError, match=message):
        peer._client.ask("module", tensors, key=-1, name="big", recipe=recipe, state=state, resume=False)


class Counting(tn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self._calls, self.history = tn.Linear(2, 2), 0, {}

    def forward(self, x):
        self._calls += 1
        self.history["last"] = x.detach()
        return self.fc(x)

    def get_extra_state(self):
        return self.history

    def set_extra_state(self, state):
        self.history = state


def test_extra_state_travels_and_changed_attributes_come_back():
    model = Counting()
    model.history["note"] = "warm"
    with connected(make_owner(Counting)) as peer:
        handle = peer.send(model)
        handle(peer.send(torch.ones(2)))
        fetched = handle.fetch()
    assert fetched._calls == 1 and fetched.history["note"] == "warm" and fetched.history["last"].tolist() == [1, 1]
