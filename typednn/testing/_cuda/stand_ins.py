"""Harmless answers for `torch.cuda` and `torch.accelerator`. What is built on these functions is left as it is."""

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

_IGNORED = "ipc_collect nvtx.range_end nvtx.mark profiler.start profiler.stop"
_ALWAYS_ZERO = (
    "utilization memory_usage temperature power_draw clock_rate nvtx.range_push nvtx.range_pop nvtx.range_start"
)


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
    clock_rate: int = 1410000
    memory_clock_rate: int = 1593000
    memory_bus_width: int = 5120
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    pci_bus_id: int = 0
    pci_device_id: int = 0
    pci_domain_id: int = 0


def _ignore(*args: Any, **options: Any) -> None:
    pass


def _properties(device: Any = None) -> _Properties:
    _check_id(device, "device")
    return _Properties(uuid.UUID(int=gpus.index_of(device)), memory.allocator_of(device).total)


def _check_id(device: Any, what: str) -> None:
    try:
        gpus.index_of(device)
    except torch.AcceleratorError:
        raise AssertionError(f"Invalid {what} id") from None


def _can_access(device: Any, peer_device: Any) -> bool:
    _check_id(device, "device")
    _check_id(peer_device, "peer device")
    return False


def _synchronize(device: Any = None) -> None:
    gpus.index_of(device)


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
        **dict.fromkeys(_ALWAYS_ZERO.split(), lambda *args, **options: 0),
        "is_available": lambda: gpus.count() > 0,
        "synchronize": _synchronize,
        "init": gpus.start,
        "is_initialized": gpus.is_started,
        "device_count": gpus.count,
        "current_device": gpus.current,
        "set_device": _set_device,
        "get_device_properties": _properties,
        "get_arch_list": lambda: ["sm_80"],
        "can_device_access_peer": _can_access,
        "is_current_stream_capturing": lambda: False,
        "Stream": streams.Stream,
        "Event": streams.Event,
        "ExternalStream": streams.ExternalStream,
        "get_stream_from_external": streams.ExternalStream,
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


def _private_calls() -> dict[str, object]:
    """Libraries and torch's own tests call these directly. In a CUDA build they would reach the driver."""
    ignored = "init synchronize emptyCache clearCublasWorkspaces ipc_collect sleep resetPeakHostMemoryStats"
    return {
        **dict.fromkeys((*ignored.split(), "resetAccumulatedHostMemoryStats"), _ignore),
        **dict.fromkeys(("exchangeDevice", "maybeExchangeDevice"), gpus.exchange),
        "getDevice": gpus.current,
        "setDevice": _set_device,
        "getDeviceCount": gpus.count,
        "hasPrimaryContext": lambda index: gpus.is_started(),
        "isCurrentStreamCapturing": lambda: False,
        "hostMemoryStats": dict,
        "getCurrentRawStream": lambda index: streams.current_stream(index).cuda_stream,
        "getCurrentStream": lambda index: streams.identity(streams.current_stream(index)),
        "getDefaultStream": lambda index: streams.identity(streams.default_stream(index)),
        "setStream": lambda **identity: streams.set_stream(streams.Stream(**identity)),
    }


def install() -> None:
    memory.install()
    _seed(range(gpus.MOST), torch.initial_seed())
    stand_ins = {
        **{f"torch.cuda.{name}": value for name, value in _cuda_names().items()},
        **{private.ACCELERATOR_CALL.format(name): value for name, value in _accelerator_calls().items()},
        **{private.CUDA_CALL.format(name): value for name, value in _private_calls().items()},
        **dict.fromkeys(private.EXCHANGE_CUDA_DEVICE, gpus.exchange),
        **dict.fromkeys(private.CUDA_DIAGNOSTICS, _ignore),
    }
    for path, value in stand_ins.items():
        replace(path, value)
    replace(private.GET_ACCELERATOR, lambda *args: torch.device("cuda"))
    replace("torch.version.cuda", torch.version.cuda or "12.8")
    replace("torch.backends.cuda.is_built", lambda: True)
    take_over("torch.Generator", functools.partial(make_generator, kind="cuda"))
    take_over("torch.Stream", streams.any_stream)
    take_over("torch.Event", streams.any_event)
