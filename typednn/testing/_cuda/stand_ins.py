"""Harmless answers for `torch.cuda` and `torch.accelerator`. What is built on these functions is left as it is."""

import contextlib
import functools
import secrets
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from typednn import _torch_private as private
from typednn.testing import _waits
from typednn.testing._cuda import gpus, memory, streams
from typednn.testing._patching import replace, take_over
from typednn.testing._random import GpuGenerator, gpu_generator, make_generator

_IGNORED = (
    "synchronize ipc_collect nvtx.range_push nvtx.range_pop nvtx.range_start nvtx.range_end nvtx.mark "
    "profiler.start profiler.stop"
)
_ALWAYS_ZERO = "utilization memory_usage temperature power_draw clock_rate"


@dataclass(frozen=True)
class _Properties:
    """Those of an A100: it has bfloat16 and TF32, and libraries do not reach for newer kernels on it."""

    uuid: uuid.UUID
    total_memory: int
    name: str = "Simulated GPU (typednn)"
    gcnArchName: str = name
    major: int = 8
    minor: int = 0
    multi_processor_count: int = 108
    max_threads_per_multi_processor: int = 2048
    max_threads_per_block: int = 1024
    regs_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 49152
    shared_memory_per_block_optin: int = 166912
    shared_memory_per_multiprocessor: int = 167936
    L2_cache_size: int = 40 << 20
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    pci_bus_id: int = 0
    pci_device_id: int = 0
    pci_domain_id: int = 0


def _ignore(*args: Any, **options: Any) -> None:
    pass


def _properties(device: Any = None) -> _Properties:
    return _Properties(uuid.UUID(int=gpus.index_of(device)), memory.allocator_of(device).total)


def _set_device(device: Any) -> None:
    gpus.exchange(device)


def _generator(device: Any = None) -> GpuGenerator:
    return gpu_generator(gpus.index_of(device))


class _DefaultGenerators(Sequence[GpuGenerator]):
    """The program may still change how many GPUs it has."""

    def __len__(self) -> int:
        return gpus.count()

    def __getitem__(self, index: Any) -> Any:
        return tuple(map(gpu_generator, range(len(self))))[index]


def _seed(indices: Iterable[int], seed: int) -> None:
    for index in indices:
        gpu_generator(index).manual_seed(int(seed))


def _set_rng_state(new_state: torch.Tensor, device: Any = "cuda") -> None:
    _generator(device).set_state(new_state)


def _cuda_names() -> dict[str, object]:
    return {
        **dict.fromkeys(_IGNORED.split(), _ignore),
        **dict.fromkeys(_ALWAYS_ZERO.split(), lambda device=None: 0),
        "is_available": lambda: gpus.count() > 0,
        "init": gpus.start,
        "is_initialized": gpus.is_started,
        "device_count": gpus.count,
        "current_device": gpus.current,
        "set_device": _set_device,
        "get_device_properties": _properties,
        "get_arch_list": lambda: ["sm_80"],
        "can_device_access_peer": lambda device, peer_device: False,
        "is_current_stream_capturing": lambda: False,
        "Stream": streams.Stream,
        "Event": streams.Event,
        "current_stream": streams.current_stream,
        "default_stream": streams.default_stream,
        "set_stream": streams.set_stream,
        "default_generators": _DefaultGenerators(),
        "manual_seed": lambda seed: _seed([gpus.current()], seed),
        "manual_seed_all": lambda seed: _seed(range(gpus.MOST), seed),
        "seed": lambda: _seed([gpus.current()], secrets.randbits(53)),
        "seed_all": lambda: _seed(range(gpus.MOST), secrets.randbits(53)),
        "initial_seed": lambda: _generator().initial_seed(),
        "get_rng_state": lambda device="cuda": _generator(device).get_state(),
        "set_rng_state": _set_rng_state,
        "set_sync_debug_mode": _waits.set_debug_mode,
        "get_sync_debug_mode": lambda: _waits.waits.debug_mode,
        "list_gpu_processes": lambda device=None: "no processes are running",
        "profiler.profile": contextlib.nullcontext,
    }


def _accelerator_calls() -> dict[str, object]:
    return {
        "synchronizeDevice": _ignore,
        **dict.fromkeys(("exchangeDevice", "maybeExchangeDevice"), gpus.exchange),
        "getAccelerator": lambda: torch.device("cuda"),
        "getDeviceIndex": gpus.current,
        "setDeviceIndex": _set_device,
        "getStream": streams.current_stream,
        "setStream": streams.set_stream,
        "getDefaultGenerator": _generator,
        "getDeviceCapability": lambda index: {"supported_dtypes": {torch.float32, torch.float16, torch.bfloat16}},
    }


def install() -> None:
    memory.install()
    _seed(range(gpus.MOST), torch.initial_seed())
    for name, value in _cuda_names().items():
        replace(f"torch.cuda.{name}", value)
    for name, value in _accelerator_calls().items():
        replace(private.ACCELERATOR_CALL.format(name), value)
    for path in private.EXCHANGE_CUDA_DEVICE:
        replace(path, gpus.exchange)
    for path in private.CUDA_DIAGNOSTICS:
        replace(path, _ignore)
    replace(private.GET_ACCELERATOR, lambda *args: torch.device("cuda"))
    replace("torch.version.cuda", torch.version.cuda or "12.8")
    replace("torch.backends.cuda.is_built", lambda: True)
    # Recurrent layers would hand their weights to cuDNN.
    replace("torch.backends.cudnn.is_acceptable", lambda tensor: False)
    take_over("torch.Generator", functools.partial(make_generator, kind="cuda"))
    take_over("torch.Stream", streams.any_stream)
    take_over("torch.Event", streams.any_event)
