"""`ModuleList` and `ModuleDict`, and what the other layers do beyond the common contract."""

import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence
from torch.testing import assert_close

import typednn as tn

COLLECTIONS = [
    (lambda lib: lib.ModuleList([lib.Linear(2, 3), None, lib.ReLU()]), nn.ModuleList),
    (lambda lib: lib.ModuleDict({"a": lib.Linear(2, 3), "b": lib.ReLU()}), nn.ModuleDict),
]


@pytest.mark.parametrize(("make", "twin"), COLLECTIONS, ids=["list", "dict"])
def test_a_collection_loads_moves_and_pickles_as_its_twin(make, twin, second_device):
    ours, theirs = make(tn), make(nn)
    assert isinstance(ours, twin)
    ours.load_state_dict(theirs.state_dict())
    moved = ours.to_device(second_device)
    assert (type(moved), moved.device, ours.device) == (type(ours), second_device, tn.Cpu())
    assert_close(pickle.loads(pickle.dumps(ours)).state_dict(), theirs.state_dict())


def test_slices_and_sums_stay_typed_lists():
    layers = tn.ModuleList(tn.Linear(2, 2) for _ in range(3))
    for made, expected in [(layers[1:], list(layers)[1:]), (layers + layers, list(layers) * 2)]:
        assert (type(made), list(made)) == (tn.ModuleList, expected)


def test_a_tuple_becomes_a_sequential_however_it_is_added():
    pair = (tn.Linear(2, 2), tn.ReLU())
    layers = tn.ModuleList([pair, tn.ReLU()]).append(pair)
    layers[1] = pair
    layers.insert(0, pair)
    assert {type(layer) for layer in [*layers, *tn.ModuleDict({"a": pair}).values()]} == {tn.Sequential}


def test_a_collection_cannot_be_built_from_its_type():
    with pytest.raises(TypeError, match="how many layers it holds"):
        tn.build(tn.ModuleList[tn.Cpu, tn.ReLU], tn.Cpu())


def test_an_lstm_takes_packed_input_and_a_state():
    ours, theirs = tn.LSTM(3, 4), nn.LSTM(3, 4)
    ours.load_state_dict(theirs.state_dict())
    given = pack_sequence([torch.ones(3, 3), torch.ones(2, 3)]), (torch.ones(1, 2, 4), torch.ones(1, 2, 4))
    (output, state), (expected, expected_state) = ours(*given), theirs(*given)
    assert_close((output.data, state), (expected.data, expected_state))


def test_min_pooling_of_bytes_does_not_wrap_around():
    assert tn.MinPool2D(2)(torch.tensor([[[0, 7], [200, 3]]], dtype=torch.uint8)).item() == 0


def test_a_pretrained_embedding_is_where_its_table_is(second_device):
    layer = tn.Embedding.from_pretrained(torch.ones(3, 2, device=second_device))
    assert (type(layer), layer.device, layer.weight.requires_grad) == (tn.Embedding, second_device, False)
