"""The kernel of every collective on a simulated device. All but sends and receives finish before they return."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from typednn import _torch_private as private
from typednn._torch_private import OpOverload
from typednn.testing import _sparse
from typednn.testing._backend import add_kernel
from typednn.testing._cuda import groups, nccl
from typednn.testing._cuda.groups import Route, dist
from typednn.testing._host import host
from typednn.testing._kernels import find_op
from typednn.testing._memory import mark_pinned, view_on_host
from typednn.testing._names import is_gpu, is_simulated
from typednn.testing._patching import replace, wrap

_PAIRWISE = ("send", "recv_", "recv_any_source_")
# A dispatch key that nothing else uses, and that is switched on only where DDP needs it.
_PINNING = "TESTING_ONLY_GenericMode"


def install() -> None:
    groups.install()
    nccl.install()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # These replace torch's kernels, which want a back end written in C++.
        for name in private.ops_with_kernel("PrivateUse1"):
            if name.startswith("c10d::") and name != "c10d::check_for_nan":
                add_kernel(name, functools.partial(_run, find_op(name)), "PrivateUse1")
    add_kernel("c10d::allreduce_", functools.partial(_run, find_op("c10d::allreduce_")), "SparsePrivateUse1")
    wrap("torch.distributed.Reducer.prepare_for_backward", _prepare_reducer)
    # It would warn that it has no timer for the back end.
    replace("torch.distributed.Logger.set_runtime_stats_and_log", lambda logger: None)
    replace(private.BUILT_IN_DDP_HOOK, _use_python_hook)


def _run(op: OpOverload, *args: Any) -> Any:
    schema = private.schema_of(op)
    name, given = op.overloadpacket.__name__, dict(zip((each.name for each in schema.arguments), args, strict=False))
    group = dist.ProcessGroup.unbox(given["process_group"])
    route = groups.routes.get(group) or Route(group, False, None)
    tensors = [leaf for leaf in private.tree_leaves(args) if isinstance(leaf, torch.Tensor)]
    if route.is_nccl:
        nccl.check(name, group, given, tensors)
    elif name in _PAIRWISE and is_gpu(tensors[0].device) and group.name() != "fake":
        raise RuntimeError("gloo cannot send or receive a CUDA tensor; use backend='nccl', or call .cpu() first")

    views = {id(tensor): _on_host(tensor) for tensor in tensors}
    on_host = private.tree_map_only(torch.Tensor, lambda tensor: views[id(tensor)], given)
    on_host["process_group"] = route.on_host.boxed()
    if name in _PAIRWISE:
        if host.is_sent is not None and not host.is_sent(list(views.values()), is_receiving=name != "send"):
            return _finished(tensors)
        return op(**on_host | ({"tag": 0} if route.is_nccl else {}))  # NCCL matches by order alone.

    def exchange() -> None:
        if route.is_nccl:
            nccl.run(name, route.on_host, next(x.device for x in tensors if not x.is_cpu), on_host)
        else:
            dist.Work.unbox(private.tree_leaves(op(**on_host))[-1]).wait()

    if host.exchange is None:
        exchange()
    else:
        outputs = [views[id(tensor)] for tensor in private.tree_leaves(args[0])]
        host.exchange(name, route.on_host, list(views.values()), outputs, exchange)
    for tensor in tensors:
        if tensor.is_sparse:
            _sparse.point_at(tensor, views[id(tensor)])
    work = _finished(private.tree_leaves(args[0]))
    return (args[0], work) if len(schema.returns) == 2 else work


def _on_host(tensor: torch.Tensor) -> torch.Tensor:
    if not is_simulated(tensor.device):
        return tensor
    return _sparse.view_on_host(tensor) if tensor.is_sparse else view_on_host(tensor)


def _finished(results: list[torch.Tensor]) -> object:
    future: Any = torch.futures.Future()
    future.set_result(results)
    return private.work_from_future(future).boxed()


def _use_python_hook(model: Any, comm_hook_type: Any) -> None:
    """DDP's hooks in C++ cannot read a future that Python completed. Each has a twin in Python."""
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    model.register_comm_hook(model.process_group, getattr(default_hooks, f"{comm_hook_type.name.lower()}_hook"))


def _prepare_reducer(prepare: Callable[..., None], *args: Any) -> None:
    """To find unused parameters, DDP's C++ asks for pinned memory, which a back end in Python has no allocator for."""
    _serve_pinned_memory()
    private.include_dispatch_key(_PINNING)
    prepare(*args)


@functools.cache
def _serve_pinned_memory() -> object:
    everything = torch.library.Library("_", "IMPL")  # type: ignore[no-untyped-call]
    everything.fallback(torch.library.fallthrough_kernel, _PINNING)  # type: ignore[no-untyped-call]
    add_kernel("empty_strided", _empty_strided, _PINNING)
    return everything


def _empty_strided(*args: Any, pin_memory: bool | None = None, **options: Any) -> torch.Tensor:
    with private.without_dispatch_keys(private.dispatch_key(_PINNING)):
        tensor: torch.Tensor = torch.ops.aten.empty_strided.default(*args, **options)
    return mark_pinned(tensor) if pin_memory else tensor
