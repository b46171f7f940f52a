import pytest
import torch

from typednn import Cpu, Cuda
from typednn.testing import Sim

torch.set_num_threads(1)

SECOND_DEVICES = [Sim(), *([Cuda(0)] if torch.cuda.is_available() else [])]


@pytest.fixture(params=[Cpu(), *SECOND_DEVICES], ids=str)
def device(request):
    """Each device that holds real values."""
    return request.param


@pytest.fixture(params=SECOND_DEVICES, ids=str)
def second_device(request):
    """Each device that holds real values and is not the CPU."""
    return request.param
