"""Process groups. They meet on loopback, and one that asks for NCCL gets gloo under that name."""

import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import torch

from typednn import _torch_private as private
from typednn.testing._memory import HOST
from typednn.testing._patching import replace, wrap

Call = Callable[..., Any]
dist: Any = torch.distributed

_LOOPBACK = "127.0.0.1"
_GLOO_THREADS = 2
_NCCL_TIMEOUT = timedelta(minutes=10)


@dataclass
class Route:
    """How a group's collectives on GPUs travel."""

    # A group of the same members, which takes the host's views.
    on_host: Any
    is_nccl: bool
    # Python's side of the back end lasts only as long as Python holds it.
    backend: object


routes: WeakKeyDictionary[object, Route] = WeakKeyDictionary()


class ProcessGroupNCCL(dist.ProcessGroupGloo):  # type: ignore[misc]
    __module__ = "torch.distributed.distributed_c10d"

    NCCL_CTA_POLICY_DEFAULT, NCCL_CTA_POLICY_EFFICIENCY, NCCL_CTA_POLICY_ZERO = range(3)
    NCCLConfig = SimpleNamespace
    supports_splitting = False
    uid = 0

    class Options:
        def __init__(self, is_high_priority_stream: bool = False) -> None:
            self.is_high_priority_stream, self.config = is_high_priority_stream, SimpleNamespace()
            self._timeout = _NCCL_TIMEOUT

    def __init__(self, store: object, rank: int, size: int, options: Options | None = None) -> None:
        super().__init__(store, rank, size, timeout=(options or self.Options())._timeout)

    def name(self) -> str:
        return "nccl"

    def _tune(self, *settings: object) -> None:
        pass

    _add_ephemeral_timeout = _group_start = _group_end = _tune


def install() -> None:
    for module in ("torch.distributed", "torch.distributed.distributed_c10d"):
        replace(f"{module}.ProcessGroupNCCL", ProcessGroupNCCL)
    replace(private.HAS_NCCL, True)
    for module in ("torch.distributed.constants", "torch.distributed.distributed_c10d"):
        replace(f"{module}.default_pg_nccl_timeout", _NCCL_TIMEOUT)
    replace("torch.cuda.nccl.version", lambda: (2, 27, 5))
    wrap(private.REGISTER_GROUP_BACKEND, _register)
    wrap("torch.distributed.ProcessGroup.barrier", _barrier)
    wrap("torch.distributed.ProcessGroupGloo.__init__", _start_gloo)
    wrap("torch.distributed.TCPStore.__init__", _start_store)
    wrap("torch.distributed.distributed_c10d.split_group", _split)
    for module in ("torch.distributed", "torch.distributed.device_mesh"):
        if module in sys.modules:
            replace(f"{module}.split_group", dist.distributed_c10d.split_group)


def _register(register: Call, group: Any, device: torch.device, backend_type: Any, backend: object = None) -> None:
    register(group, device, backend_type, backend)
    if device.type == "cuda":
        on_host = dist.ProcessGroup(group.get_group_store(), group.rank(), group.size())
        register(on_host, HOST, backend_type, backend)
        private.set_default_backend(on_host, backend_type)
        routes[group] = Route(on_host, backend_type == dist.ProcessGroup.BackendType.NCCL, backend)


def _barrier(barrier: Call, group: Any, *args: Any, **options: Any) -> Any:
    """torch would make a tensor on the real GPU, only to find the back end by it."""
    if group not in routes:
        return barrier(group, *args, **options)
    on_host = dist.BarrierOptions()
    for given in (*args, *options.values()):
        on_host.timeout = getattr(given, "timeout", given) or on_host.timeout
    on_host.device = HOST
    return barrier(routes[group].on_host, on_host)


def _split(
    split: Call,
    parent_pg: Any = None,
    split_ranks: Any = None,
    timeout: timedelta | None = None,
    pg_options: object = None,
    group_desc: str | None = None,
    **options: Any,
) -> Any:
    """NCCL's quick way to make subgroups, done in the ordinary way."""
    parent = parent_pg or dist.group.WORLD
    if not split_ranks or parent not in routes or dist.group.WORLD.bound_device_id is None:
        return split(parent_pg, split_ranks, timeout, pg_options, group_desc, **options)
    members, mine = dist.get_process_group_ranks(parent), None
    backend = options.get("backend") or dist.get_backend_config(parent)
    for ranks in split_ranks:
        group = dist.new_group(
            [members[rank] for rank in ranks],
            timeout,
            "nccl" if backend == "cuda:nccl" else backend,
            use_local_synchronization=parent is not dist.group.WORLD,
            group_desc=group_desc,
        )
        if parent.rank() in ranks:
            mine = group
    return mine


def _start_gloo(start: Call, backend: object, *args: Any, **options: Any) -> None:
    if len(args) != 3 or "timeout" not in options:
        return start(backend, *args, **options)  # type: ignore[no-any-return]
    device = dist.ProcessGroupGloo.create_device(hostname=_LOOPBACK)
    start(backend, *args, private.gloo_options(dist.ProcessGroupGloo, device, options["timeout"], _GLOO_THREADS))


def _start_store(start: Call, store: object, *args: Any, **options: Any) -> None:
    """A script may name its cluster's address. A rehearsal must neither join that job nor listen to the network."""
    if not sys._getframe(2).f_globals.get("__name__", "").startswith("torch.distributed."):
        return start(store, *args, **options)  # type: ignore[no-any-return]
    positional = ("host_name", "port", "world_size", "is_master", "timeout", "wait_for_workers", "multi_tenant")
    options |= dict(zip(positional, args, strict=False), host_name=_LOOPBACK)
    if options.get("is_master") and options.get("master_listen_fd") is None:
        try:
            listener = socket.create_server((_LOOPBACK, options["port"]))
        except OSError:
            pass  # Either this process has a store there to share, or torch has the words for a port in use.
        else:
            options |= {"port": listener.getsockname()[1], "master_listen_fd": listener.detach()}
    start(store, **options)
