"""What NCCL refuses, and its collectives, made of gloo's simplest. gloo's own differ from NCCL's in many small ways."""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from typednn import _torch_private as private
from typednn.testing._cuda import gpus
from typednn.testing._cuda.groups import dist
from typednn.testing._limits import type_word
from typednn.testing._memory import HOST
from typednn.testing._names import as_shown, is_gpu
from typednn.testing._patching import wrap

_NO_SUCH_TYPE = (torch.int16, torch.uint16, torch.uint32, torch.uint64)
# Apart from the program's own sends and receives, which all have the tag 0.
_TAG = 1
_HEADER_BYTES = 160


class _Scaling(threading.local):
    """The factor of a `PREMUL_SUM`, which a kernel in Python cannot read from its arguments."""

    factor: Any = 1.0


_scaling = _Scaling()


def install() -> None:
    for name in dir(dist.ProcessGroup):
        if "reduce" in name and not name.startswith("__"):
            wrap(f"torch.distributed.ProcessGroup.{name}", _note_factor)


def _note_factor(reduce: Callable[..., Any], *args: Any, **options: Any) -> Any:
    for given in (*args, *options.values()):
        how = getattr(given, "reduceOp", given)
        if isinstance(how, dist.ReduceOp) and how == dist.ReduceOp.PREMUL_SUM:
            _scaling.factor = how.__getstate__()[1]
    return reduce(*args, **options)


def _reduction(given: Mapping[str, Any]) -> str | None:
    return dist.ReduceOp.RedOpType(given["reduce_op"].op()).name if "reduce_op" in given else None


def check(name: str, group: Any, given: Mapping[str, Any], tensors: Sequence[Tensor]) -> None:
    """Raises what torch's NCCL back end raises before it sends anything."""
    if name in ("recv_any_source_", "allgather_coalesced_"):
        method = "recvAnysource" if name.startswith("recv") else "allgather_coalesced"
        raise NotImplementedError(f"ProcessGroupNCCL does not support {method}")
    if name == "allreduce_" and tensors[0].is_sparse:
        raise RuntimeError("NCCL does not support all_reduce with sparse tensors. Please use dense tensors instead.")
    for tensor in _sent_as_they_are(name, given, tensors):
        _check_tensor(tensor, group, is_pairwise=name in ("send", "recv_"))
    _check_sizes(name, group.size(), list(given.values()))
    how, dtype = _reduction(given), tensors[0].dtype
    if how in ("BAND", "BOR", "BXOR"):
        raise ValueError(f"Cannot use ReduceOp.{how} with NCCL")
    if how == "AVG" and dtype == torch.bool:
        raise TypeError("Cannot use ReduceOp.AVG with boolean inputs")
    if how == "PREMUL_SUM" and not dtype.is_floating_point:
        raise TypeError("PreMulSum Data type must be half, float, bfloat16 or double")


def _sent_as_they_are(name: str, given: Mapping[str, Any], tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """The tensors that torch looks at. It copies the others through a buffer, or takes their memory as it lies."""
    first, second, *_ = given.values()
    if name in ("allgather_", "gather_"):
        return list(second)
    return private.tree_leaves(first) if "scatter" in name else tensors


def _check_tensor(tensor: Tensor, group: Any, *, is_pairwise: bool) -> None:
    if not is_gpu(tensor.device) or tensor.is_sparse:
        raise ValueError("Tensors must be CUDA and dense")
    if is_pairwise and not _memory_order(tensor).is_contiguous():
        raise ValueError("Tensors for P2P must be non-overlapping and dense")
    formats = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
    if not is_pairwise and not any(tensor.is_contiguous(memory_format=form) for form in formats):
        raise ValueError("Tensors must be contiguous")
    if tensor.dtype in _NO_SUCH_TYPE:
        raise TypeError(f"Input tensor data type is not supported for NCCL process group: {type_word(tensor)}")
    if group.bound_device_id not in (None, as_shown(tensor.device)):
        raise dist.DistBackendError(
            f"Tensor found on device {as_shown(tensor.device)} but backend constrained to {group.bound_device_id}"
        )


def _check_sizes(name: str, size: int, given: Sequence[Any]) -> None:
    if name == "_allgather_base_":
        if given[0].dtype != given[1].dtype:
            raise TypeError("output tensor must have the same type as input tensor")
        if given[0].numel() != size * given[1].numel():
            raise ValueError("output tensor size must be equal to world_size times input tensor size")
    elif name == "_reduce_scatter_base_":
        if given[0].dtype != given[1].dtype:
            raise TypeError("input tensor must be the same type as the output tensor.")
        if given[1].numel() != size * given[0].numel():
            raise ValueError("input tensor must be the same size as output size times world size")
    elif name == "alltoall_base_":
        for tensor, splits in zip(given[:2], given[3:5], strict=True):
            if not splits and len(tensor) % size:
                raise RuntimeError("Tensor's dim 0 does not divide equally across group size")
            if splits and len(splits) != size:
                raise RuntimeError("Number of tensor splits not equal to group size")
            if splits and sum(splits) != len(tensor):
                raise RuntimeError("Split sizes doesn't match total dim 0 size")
    elif name in ("allgather_", "gather_", "reduce_scatter_", "scatter_"):
        lists, (single,) = given[:2] if "gather" in name else given[1::-1]
        for each in lists:
            _check_list(name.rstrip("_"), each, single, size)


def _check_list(name: str, tensors: Sequence[Tensor], single: Tensor, size: int) -> None:
    side, is_rooted = "output" if "gather" in name else "input", name in ("gather", "scatter")
    if len(tensors) < size or (len(tensors) > size and is_rooted):
        raise ValueError(
            f"ProcessGroupNCCL::{name}: Incorrect {side} list size {len(tensors)}. "
            f"{side.title()} list size should be {size}, same as size of the process group."
        )
    for index, tensor in enumerate(tensors):
        if is_rooted and tensor.shape != single.shape:
            expected, got = (", ".join(map(str, each.shape)) for each in (single, tensor))
            raise ValueError(
                f"ProcessGroupNCCL::{name}: invalid tensor size at index {index} (expected ({expected}), got ({got}))"
            )


def _memory_order(tensor: Tensor) -> Tensor:
    return tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))


def _flat(tensor: Tensor) -> Tensor:
    """The elements as they lie in memory, which is all that NCCL sees."""
    return tensor.as_strided((tensor.numel(),), (1,))


def _bytes(tensor: Tensor) -> Tensor:
    return _flat(tensor).view(torch.uint8) if tensor.numel() else torch.empty(0, dtype=torch.uint8, device=HOST)


class _Peers:
    """One collective among the members of a gloo group, on the host's tensors."""

    def __init__(self, group: Any, device: torch.device, title: str, how: str | None) -> None:
        self.group, self.title, self.how = group, title, how
        self.rank: int = group.rank()
        self.ranks = range(group.size())
        first_on_node = int(os.environ.get("RANK", 0)) - int(os.environ.get("LOCAL_RANK", os.environ.get("RANK", 0)))
        self.gpu = [os.environ.get("NODE_RANK"), first_on_node, gpus.visible()[as_shown(device).index]]

    def agree(self, work: str = "") -> None:
        """Raises on every rank where NCCL would refuse to start, or would hang or mix up memory."""
        header = json.dumps([self.gpu, f"{self.title} {work}".strip()]).encode().ljust(_HEADER_BYTES)
        mine = torch.frombuffer(bytearray(header), dtype=torch.uint8)
        everyones = [torch.empty_like(mine) for _ in self.ranks]
        self.group.allgather([everyones], [mine]).wait()
        places, calls = zip(*(json.loads(bytes(each.tolist())) for each in everyones), strict=True)
        for rank in self.ranks:
            if (first := places.index(places[rank])) != rank:
                raise dist.DistBackendError(
                    f"NCCL error: invalid usage\nDuplicate GPU detected : rank {first} and rank {rank} both on CUDA "
                    f"device {places[rank][-1]}\nFix: call torch.cuda.set_device(local_rank) before using 'cuda'"
                )
            if calls[rank] != calls[0]:
                raise dist.DistBackendError(
                    f"The ranks disagree, so NCCL would hang or give wrong values: rank 0 calls {calls[0]}, "
                    f"but rank {rank} calls {calls[rank]}"
                )

    def reduced(self, tensor: Tensor) -> Tensor:
        self.agree(f"({self.how}) of {tensor.numel()} {tensor.dtype}")
        total, how = _flat(tensor).clone(), self.how
        if how == "PREMUL_SUM":
            total *= float(_scaling.factor)
        if total.dtype == torch.bool:
            total, how = total.view(torch.uint8), "MAX" if how == "SUM" else how
        elif total.is_floating_point() and total.element_size() == 1:
            total = total.float()
        options = dist.AllreduceOptions()
        options.reduceOp = getattr(dist.ReduceOp, "SUM" if how in ("AVG", "PREMUL_SUM") else str(how))
        self.group.allreduce([total], options).wait()
        if how == "AVG":
            total.div_(len(self.ranks), rounding_mode=None if total.is_floating_point() else "trunc")
        return total.to(tensor.dtype)

    def broadcast(self, tensor: Tensor, root: int) -> None:
        self.agree(f"of {tensor.nbytes} bytes from rank {root}")
        self.group.broadcast(_bytes(tensor), root).wait()

    def exchange(self, sent: Mapping[int, Tensor], received: Mapping[int, Tensor]) -> None:
        """Sends each rank its tensor, and receives one from each."""
        self.agree()
        sizes = torch.zeros(2, len(self.ranks), len(self.ranks), dtype=torch.int64, device=HOST)
        for rank in self.ranks:
            sizes[0, self.rank, rank] = sent[rank].nbytes if rank in sent else 0
            sizes[1, rank, self.rank] = received[rank].nbytes if rank in received else 0
        self.group.allreduce(sizes).wait()
        for source, target in (sizes[0] != sizes[1]).nonzero().tolist():
            raise dist.DistBackendError(
                f"The ranks disagree, so NCCL would hang or give wrong values: in {self.title}, rank {source} sends "
                f"{sizes[0, source, target]} bytes to rank {target}, which expects {sizes[1, source, target]}"
            )
        outgoing = {rank: _bytes(tensor).clone() for rank, tensor in sent.items() if tensor.numel()}
        works = [self.group.send([data], rank, _TAG) for rank, data in outgoing.items() if rank != self.rank]
        for rank, tensor in received.items():
            if tensor.numel() and rank == self.rank:
                _bytes(tensor).copy_(outgoing[rank])
            elif tensor.numel():
                self.group.recv([_bytes(tensor)], rank, _TAG).wait()
        for work in works:
            work.wait()

    def all_gather(self, outputs: Sequence[Tensor], tensor: Tensor) -> None:
        self.exchange(dict.fromkeys(self.ranks, tensor), dict(enumerate(outputs)))

    def pieces(self, tensor: Tensor, splits: Sequence[int] = ()) -> Sequence[Tensor]:
        if splits:
            return torch.split(tensor, list(splits))
        return _flat(tensor).tensor_split(len(self.ranks))


def run(name: str, group: Any, device: torch.device, given: Mapping[str, Any]) -> None:
    peers = _Peers(group, device, name.strip("_"), _reduction(given))
    first, second, *_ = given.values()
    root = given.get("root_rank")
    if name in ("allreduce_", "allreduce_coalesced_", "reduce_"):
        for tensor in first:
            total = peers.reduced(tensor)
            if root in (None, peers.rank):
                _flat(tensor).copy_(total)
    elif name == "broadcast_":
        peers.broadcast(first[0], given["root_rank"])
    elif name == "allgather_":
        buffers = [tensor.new_empty(tensor.shape, dtype=second[0].dtype) for tensor in first[0][: len(peers.ranks)]]
        peers.all_gather(buffers, second[0].contiguous())
        for tensor, buffer in zip(first[0], buffers, strict=False):
            tensor.copy_(buffer)
    elif name in ("_allgather_base_", "allgather_into_tensor_coalesced_"):
        for output, tensor in zip(private.tree_leaves(first), private.tree_leaves(second), strict=True):
            peers.all_gather(peers.pieces(output), tensor)
    elif name == "reduce_scatter_":
        total = peers.reduced(torch.cat([tensor.flatten() for tensor in second[0]]))
        first[0].copy_(peers.pieces(total, [tensor.numel() for tensor in second[0]])[peers.rank].view_as(first[0]))
    elif name in ("_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_"):
        for output, tensor in zip(private.tree_leaves(first), private.tree_leaves(second), strict=True):
            _flat(output).copy_(peers.pieces(peers.reduced(tensor))[peers.rank])
    elif name == "gather_":
        peers.exchange({given["root_rank"]: second[0]}, dict(enumerate(private.tree_leaves(first))))
    elif name == "scatter_":
        peers.exchange(dict(enumerate(private.tree_leaves(second))), {given["root_rank"]: first[0]})
    elif name == "alltoall_":
        peers.exchange(dict(enumerate(second)), dict(enumerate(first)))
    elif name == "alltoall_base_":
        sent = peers.pieces(second, given["input_split_sizes"])
        peers.exchange(dict(enumerate(sent)), dict(enumerate(peers.pieces(first, given["output_split_sizes"]))))
    else:
        raise NotImplementedError(f"ProcessGroupNCCL does not support {name}")
