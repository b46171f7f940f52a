import os
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist


@pytest.fixture(scope="session", autouse=True)
def nccl():
    rank = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", timeout=timedelta(minutes=3), device_id=torch.device("cuda", rank))
    yield
    dist.destroy_process_group()


@pytest.fixture
def rank():
    return dist.get_rank()
