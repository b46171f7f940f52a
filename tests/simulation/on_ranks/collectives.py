"""NCCL's collectives. `test_launchers.py` runs this file on two ranks, under torchrun."""

import os

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp


def gpu(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device="cuda")


def test_ranks_meet_on_loopback_whatever_address_the_script_names(rank):
    psutil = pytest.importorskip("psutil")
    store, _, _ = next(dist.rendezvous(f"tcp://127.0.0.2:{os.environ['MASTER_PORT']}", rank, 2))
    assert store.host == "127.0.0.1"
    for process in (psutil.Process(), psutil.Process().parent()):
        listening = {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}
        assert listening == {"127.0.0.1"}


def test_the_group_passes_for_nccl(rank):
    assert dist.is_nccl_available() and dist.get_backend() == "nccl" and torch.cuda.device_count() == 2
    dist.barrier()
    dist.barrier(device_ids=[rank], async_op=True).wait()


@pytest.mark.parametrize(
    ("how", "dtype", "expected"),
    [
        (ReduceOp.SUM, torch.bfloat16, [5, 2]),
        (ReduceOp.AVG, torch.float32, [2.5, 1]),
        (ReduceOp.MAX, torch.int64, [3, 2]),
        (ReduceOp.PRODUCT, torch.float16, [6, 0]),
        (ReduceOp.SUM, torch.bool, [True, True]),
        (dist._make_nccl_premul_sum(0.5), torch.float32, [2.5, 1]),
    ],
)
def test_reductions(how, dtype, expected, rank):
    with torch.inference_mode():
        x = gpu([2 + rank, 2 * rank], dtype)
        (result,) = dist.all_reduce(x, how, async_op=True).get_future().wait()
    assert x.tolist() == result.tolist() == expected and result.device == torch.device("cuda", rank)


def test_each_collective(rank):
    x = gpu([rank + 1])
    dist.reduce(x, 1)
    assert x.item() == [1, 3][rank]
    dist.broadcast(x, 1)
    assert x.item() == 3

    uneven = [gpu([0]), gpu([0, 0])]
    dist.all_gather(uneven, gpu([rank + 1] * (rank + 1)))
    assert [part.tolist() for part in uneven] == [[1], [2, 2]]
    dist.all_gather_into_tensor(stacked := gpu([[0, 0], [0, 0]]), gpu([rank, 7]))
    assert stacked.tolist() == [[0, 7], [1, 7]]
    dist.reduce_scatter_tensor(x, gpu([1, 10]), ReduceOp.AVG)
    assert x.item() == [1, 10][rank]
    dist.reduce_scatter(x, [gpu([1]), gpu([10])])
    assert x.item() == [2, 20][rank]

    parts = [gpu([0]), gpu([0])]
    dist.gather(x, parts if rank == 0 else None)
    assert torch.cat(parts).tolist() == [[2, 20], [0, 0]][rank]
    dist.scatter(x, parts[::-1] if rank == 0 else None)
    assert x.item() == [20, 2][rank]
    dist.all_to_all(parts, [gpu([rank]), gpu([10 + rank])])
    assert torch.cat(parts).tolist() == [[0, 1], [10, 11]][rank]
    mine = gpu([0] * 2 * (rank + 1))
    dist.all_to_all_single(mine, gpu([rank, 5, 6]), [rank + 1] * 2, [1, 2])
    assert mine.tolist() == [[0, 1], [5, 6, 5, 6]][rank]


def test_sends_and_objects(rank):
    received = gpu([0])
    ring = [dist.P2POp(dist.isend, gpu([rank + 1]), 1 - rank, tag=3), dist.P2POp(dist.irecv, received, 1 - rank)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    assert received.item() == 2 - rank
    dist.all_gather_object(both := [None, None], {"rank": rank, "x": gpu([1])})
    assert [(each["rank"], each["x"].device.index) for each in both] == [(0, 0), (1, 1)]


def test_other_groups(rank):
    for backend in ("gloo", "cpu:gloo,cuda:nccl"):
        group = dist.new_group(backend=backend)
        for x in (torch.ones(1), gpu([1])):
            dist.all_reduce(x, group=group)
            assert x.item() == 2
        dist.barrier(group)
    alone = dist.split_group(split_ranks=[[0], [1]])
    dist.all_reduce(x, group=alone)
    assert (x.item(), dist.get_process_group_ranks(alone)) == (2, [rank])


def test_what_nccl_refuses(rank):
    with pytest.raises(RuntimeError, match="No backend type associated with device type cpu"):
        dist.all_reduce(torch.ones(1))
    with pytest.raises(dist.DistBackendError, match="backend constrained to"):
        dist.all_reduce(torch.ones(1).cuda(1 - rank))
    with pytest.raises(RuntimeError, match="gloo cannot send"):
        dist.send(gpu([1]), 1 - rank, dist.new_group(backend="gloo"))
    unbound = dist.new_group()
    unbound.bound_device_id = None
    with pytest.raises(dist.DistBackendError, match="Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 0"):
        dist.all_reduce(torch.ones(1).cuda(0), group=unbound)


def test_what_would_hang_nccl_is_an_error_on_every_rank(rank):
    with pytest.raises(dist.DistBackendError, match=r"rank 0 calls allreduce \(SUM\) of 1 .* rank 1 calls .* of 2 "):
        dist.all_reduce(gpu([1] * (rank + 1)))
    with pytest.raises(dist.DistBackendError, match=r"rank 0 calls broadcast .* rank 1 calls allreduce"):
        dist.all_reduce(gpu([1])) if rank else dist.broadcast(gpu([1]), 0)
    x = gpu([1] * (rank + 1))
    with pytest.raises(dist.DistBackendError, match="rank 0 sends 4 bytes to rank 1, which expects 8"):
        dist.all_gather([x.clone(), x.clone()], x)
