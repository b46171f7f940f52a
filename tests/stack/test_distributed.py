"""Two real processes on gloo, each with half the batch, train as one process does with all of it."""

import os
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from tests.stack import tool_model
from tests.stack.tool_model import make_batch, make_model, train
from typednn import Cpu, summary


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributed")
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    processes = [
        subprocess.Popen([sys.executable, tool_model.__file__, rank, folder], env=environment) for rank in "01"
    ]
    try:
        assert [process.wait(120) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in "01"]


@pytest.fixture(scope="module")
def alone():
    model = make_model().eval()
    train(model, make_batch())
    return model


def test_data_parallel_matches_one_process(ranks, alone):
    for results in ranks:
        assert_close(results["parallel"], alone.state_dict())
        assert results["summary"] == str(summary(alone, make_batch(2)))


def test_the_processes_agree_in_training_mode(ranks):
    assert_close(ranks[0]["training"], ranks[1]["training"])
    assert not torch.equal(ranks[0]["training"]["stem.0.weight"], make_model().stem[0].weight)


def test_fully_shard_matches_one_process(ranks, alone):
    for results in ranks:
        assert_close(results["sharded"], dict(alone.named_parameters()))
        assert results["sharded device"] == Cpu()
