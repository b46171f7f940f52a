"""Device tests run on the CPU and Sim, and on the GPU under `TYPEDNN_TEST_CUDA=1`.

Sim and a GPU cannot share a process: torch has one accelerator, and Sim takes the GPU's place in autograd.
"""

import os
import secrets
import sys
from types import SimpleNamespace

import pytest
import torch

from typednn import Cpu, Cuda

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"  # Flower reads it on import
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["TYPEDNN_SPLIT_KEY"] = secrets.token_urlsafe()  # so that no key is made in the home folder

ON_GPU = os.environ.get("TYPEDNN_TEST_CUDA") == "1"
if ON_GPU:
    sys.modules["typednn.testing._backend"] = SimpleNamespace(register=lambda: None)

from typednn.testing import Sim  # noqa: E402

torch.set_num_threads(1)


@pytest.fixture(params=[Cuda(0)] if ON_GPU else [Cpu(), Sim()], ids=str)
def device(request):
    """Each device that holds real values."""
    return request.param


@pytest.fixture(params=[Cuda(0) if ON_GPU else Sim()], ids=str)
def second_device(request):
    """A device that holds real values and is not the CPU."""
    return request.param


def pytest_collection_modifyitems(items):
    if ON_GPU:
        items[:] = [item for item in items if {"device", "second_device"} & set(item.fixturenames)]
