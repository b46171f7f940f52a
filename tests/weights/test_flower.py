"""Weights go through Flower's own records, wire format and averaging, and come back."""

import numpy as np
import pytest
import torch

pytest.importorskip("flwr")

from flwr.app import Array, ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays, serde
from flwr.server.strategy import FedAvg as ListFedAvg
from flwr.serverapp.strategy import FedAvg
from flwr.supercore import telemetry, update_check

from typednn import BatchNorm1D, Cpu, Linear, Sequential, WeightsError, apply_weights, extract_weights

SIZES = [7, 2, 1]
COUNTERS = [10, 5, 3]  # their weighted mean is 8.3


def make_model(seed, counter=0, device="cpu", dtype=torch.float32):
    torch.manual_seed(seed)
    # Over ten tensors, since Flower numbers a list's arrays and "10" sorts before "2".
    model = Sequential(*(layer for _ in range(2) for layer in (Linear(3, 3, device=Cpu()), BatchNorm1D(3))))
    model(torch.randn(8, 3))
    for name, buffer in model.named_buffers():
        if name.endswith("tracked"):
            buffer.fill_(counter)
    return model.to_dtype(dtype).to_device(device)


def named_record(weights):
    return ArrayRecord({name: Array(array) for name, array in weights.items()})


def over_the_wire(record):
    proto = serde.array_record_to_proto(record)
    return serde.array_record_from_proto(type(proto).FromString(proto.SerializeToString()))


def average_records(records):
    replies = [
        Message(
            content=RecordDict({"arrays": over_the_wire(record), "metrics": MetricRecord({"num-examples": size})}),
            metadata=Metadata(1, "reply", node, 0, "request", "", 0.0, 60.0, "train"),
        )
        for node, (record, size) in enumerate(zip(records, SIZES, strict=True), 1)
    ]
    return over_the_wire(FedAvg().aggregate_train(1, replies)[0])


def by_name(updates):
    return {name: array.numpy() for name, array in average_records(map(named_record, updates)).items()}


def as_state_dict(updates):
    return average_records(map(named_record, updates)).to_torch_state_dict()


def by_position(updates):
    return average_records(ArrayRecord(list(update.values())) for update in updates).to_numpy_ndarrays()


def as_parameters(updates, inplace=False):
    results = [
        (None, FitRes(Status(Code.OK, ""), ndarrays_to_parameters(list(update.values())), size, {}))
        for update, size in zip(updates, SIZES, strict=True)
    ]
    return parameters_to_ndarrays(ListFedAvg(inplace=inplace).aggregate_fit(1, results, [])[0])


def test_telemetry_and_the_update_check_are_off(monkeypatch):
    monkeypatch.setattr(update_check, "_read_flwr_update_check_cache", lambda: pytest.fail("it looks for updates"))
    update_check.warn_if_flwr_update_available()
    assert telemetry.FLWR_TELEMETRY_ENABLED == "0"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_a_record_round_trips_exactly(dtype, device):
    source, target = make_model(0, 7, device, dtype), make_model(1, 0, device, dtype)
    record = over_the_wire(named_record(extract_weights(source)))
    apply_weights(target, record.to_torch_state_dict(), strict=True)
    for name, tensor in target.state_dict().items():
        assert tensor.device == device
        torch.testing.assert_close(tensor.cpu(), source.state_dict()[name].cpu(), atol=0, rtol=0)


@pytest.mark.parametrize("flat", [False, True], ids=["shaped", "flat"])
@pytest.mark.parametrize("route", [by_name, as_state_dict, by_position, as_parameters])
def test_the_average_lands_in_the_model(route, flat, device):
    clients = [make_model(seed, counter, device) for seed, counter in enumerate(COUNTERS)]
    target = make_model(9, 0, device)
    apply_weights(target, route([extract_weights(client, flat=flat) for client in clients]), strict=True)
    for name, tensor in target.state_dict().items():
        mean = sum(client.state_dict()[name].cpu() * size for client, size in zip(clients, SIZES, strict=True)) / 10
        assert tensor.device == device
        torch.testing.assert_close(tensor.cpu(), torch.tensor(8) if name.endswith("tracked") else mean)


@pytest.mark.parametrize(("flat", "shape"), [(False, ()), (True, (1,))])
def test_a_counter_that_averaging_leaves_just_short_is_rounded(flat, shape):
    name = "1.num_batches_tracked"
    short = 0
    for count in range(1, 20):
        model = make_model(0, count)
        averaged = by_name([extract_weights(model, flat=flat)] * 3)
        assert (averaged[name].dtype, averaged[name].shape) == (np.float64, shape)
        short += averaged[name].item() < count
        apply_weights(model, averaged, strict=True)
        assert model.state_dict()[name] == count
    assert short


def test_one_diverged_client_does_not_reach_the_model():
    updates = [extract_weights(make_model(seed)) for seed in range(3)]
    updates[1]["2.bias"][0] = np.nan
    model = make_model(9)
    with pytest.raises(WeightsError, match=r"2\.bias"):
        apply_weights(model, by_name(updates))
    torch.testing.assert_close(model.state_dict(), make_model(9).state_dict(), atol=0, rtol=0)


def test_the_list_strategy_loses_counters_when_it_averages_in_place():
    """The reason that the docs ask for `inplace=False`."""
    model = make_model(0, 7)
    apply_weights(model, as_parameters([extract_weights(model)] * 3, inplace=True))
    assert model.state_dict()["1.num_batches_tracked"] == 0
