"""Streams and events. Every op has finished by the time it returns, so there is nothing to wait for."""

import itertools
import threading
import time
from typing import Any, Self

import torch

from typednn.testing import _waits
from typednn.testing._cuda import gpus

_CUDA = 1  # torch's number for the device type
_stream_ids = itertools.count(1)


class Event(torch.Event):
    __module__ = "torch.cuda"

    device: Any = None

    def __new__(cls, *args: Any, **options: Any) -> Self:
        return super().__new__(cls, "cpu")

    def __init__(self, enable_timing: bool = False, *args: Any, **options: Any) -> None:
        self.is_timed = bool(enable_timing)
        self.recorded_at: float | None = None

    def record(self, stream: Any = None) -> None:
        self.device = (stream or current_stream()).device
        self.recorded_at = time.perf_counter()

    def elapsed_time(self, end_event: Any) -> float:
        if not (self.is_timed and end_event.is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self.recorded_at is None or end_event.recorded_at is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return float(end_event.recorded_at - self.recorded_at) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: object = None) -> None:
        pass

    synchronize = wait


class Stream(torch.Stream):
    __module__ = "torch.cuda"

    def __new__(cls, device: Any = None, priority: int = 0, *, stream_id: int | None = None, **options: Any) -> Self:
        stream_id = next(_stream_ids) if stream_id is None else stream_id
        index = gpus.index_of(options.get("device_index", device))
        return super().__new__(cls, stream_id=stream_id, device_index=index, device_type=_CUDA)

    def __init__(self, device: Any = None, priority: int = 0, **options: Any) -> None:
        self.priority, self.cuda_stream = priority, self.stream_id
        self._outer: list[Stream] = []

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> Self:
        self._outer.append(current_stream(self.device))
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        set_stream(self._outer.pop())

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def synchronize(self) -> None:
        _waits.wait("synchronizes")

    def wait_event(self, other: object) -> None:
        pass

    wait_stream = wait_event


class ExternalStream(Stream):
    __module__ = "torch.cuda"

    def __new__(cls, stream_ptr: int, device: Any = None) -> Self:
        return super().__new__(cls, device, stream_id=stream_ptr)

    def __init__(self, stream_ptr: int, device: Any = None) -> None:
        super().__init__(device)


def identity(stream: Stream) -> tuple[int, int, int]:
    return stream.stream_id, stream.device_index, stream.device_type


class _Current(threading.local):
    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}


_current = _Current()


def any_stream(device: Any = None, *, priority: int = 0, **identity: int) -> Stream | None:
    """`torch.Stream`, for a GPU."""
    return Stream(device, priority) if _means_gpu(device) and not identity else None


def any_event(device: Any = None, **options: bool) -> Event | None:
    """`torch.Event`, for a GPU."""
    return Event(**options) if _means_gpu(device) else None


def _means_gpu(device: Any) -> bool:
    return device is None or torch.device(device).type == "cuda"


def default_stream(device: Any = None) -> Stream:
    return Stream(device, stream_id=0)


def current_stream(device: Any = None) -> Stream:
    return _current.streams.get(gpus.index_of(device)) or default_stream(device)


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        _current.streams[stream.device_index] = stream
        gpus.exchange(stream.device_index)
