"""Random numbers on the simulated devices.

Sim's come from the CPU's default generator, so that a seeded program computes what it does on the CPU. Seeding Sim
alone gives it a stream of its own. Each GPU always has its own, as on CUDA.
"""

import contextlib
import copy
import functools
import hashlib
import struct
from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakValueDictionary

import torch

from typednn._torch_private import dispatch_key, generator_address, without_dispatch_keys
from typednn.testing._names import as_shown, is_gpu

HostGenerator = torch.Generator

_DISPATCH_MODES = dispatch_key("Python")

# Older releases of torch give a kernel a new Python object for the same generator.
_by_address: WeakValueDictionary[int, HostGenerator] = WeakValueDictionary()


class DeviceGenerator(HostGenerator):
    """A CPU generator that says it is a device's."""

    device: torch.device = torch.device("cpu")

    def __new__(cls, device: torch.device) -> "DeviceGenerator":
        generator = super().__new__(cls)
        generator.device = device
        _by_address[generator_address(generator)] = generator
        return generator

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.Generator, (self.device,), super().__reduce__()[2]

    def clone_state(self) -> "DeviceGenerator":
        return copy.copy(self)


class GpuGenerator(DeviceGenerator):
    """Its state is CUDA's, a seed and an offset. Each op draws from the CPU's engine, seeded afresh with both."""

    _seed, _offset = 67280421310721, 0  # torch's defaults

    def manual_seed(self, seed: int) -> HostGenerator:
        super().manual_seed(seed)
        self._seed, self._offset = super().initial_seed(), 0
        return self

    def seed(self) -> int:
        return self.manual_seed(super().seed()).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> HostGenerator:
        if offset % 4:
            raise RuntimeError("offset must be a multiple of 4")
        self._offset = offset
        return self

    def _packed(self) -> bytes:
        return struct.pack("<QQ", self._seed, self._offset)

    def get_state(self) -> torch.Tensor:
        return torch.tensor(list(self._packed()), dtype=torch.uint8, device="cpu")

    def set_state(self, state: torch.Tensor) -> HostGenerator:
        if not state.is_cpu or state.dtype != torch.uint8:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if state.numel() not in (8, 16):
            raise RuntimeError("RNG state is wrong size")
        self._seed, offset = struct.unpack("<QQ", bytes(state.flatten().tolist()).ljust(16, b"\0"))
        return self.set_offset(offset)

    def graphsafe_get_state(self) -> HostGenerator:
        return self.clone_state()

    def graphsafe_set_state(self, state: HostGenerator) -> HostGenerator:
        return self.set_state(state.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.Generator, (self.device,), (self._seed, self._offset, self.get_state())

    def __setstate__(self, state: tuple[int, int | None, torch.Tensor]) -> None:
        self.manual_seed(state[0]).set_offset(state[1] or 0)

    def engine(self) -> HostGenerator:
        """This, ready for one op."""
        return super().manual_seed(int.from_bytes(hashlib.blake2s(self._packed(), digest_size=4).digest()))

    def advance(self) -> None:
        self._offset += 4


GpuGenerator.__name__ = GpuGenerator.__qualname__ = "Generator"
GpuGenerator.__module__ = HostGenerator.__module__


@functools.cache
def gpu_generator(index: int) -> GpuGenerator:
    """A GPU's default generator."""
    return GpuGenerator(torch.device("cuda", index))


def make_generator(device: torch.types.Device = None, *, kind: str) -> DeviceGenerator | None:
    """`torch.Generator`, if the device is of this kind."""
    place = torch.device("cpu" if device is None else device)
    if place.type != kind:
        return None
    return GpuGenerator(place) if kind == "cuda" else DeviceGenerator(place)


def check_generator(generator: HostGenerator, device: torch.device) -> None:
    wanted, found = as_shown(device).type, _by_address.get(generator_address(generator), generator).device.type
    if wanted != found:
        raise RuntimeError(
            f"Expected a '{wanted}' device type for generator but found '{found}'\n"
            f"Make it on the tensor's device: torch.Generator(device='{wanted}')"
        )


class _DefaultStream(HostGenerator):
    """The devices' default generator."""

    own: HostGenerator | None = None

    def follow_host(self, seed: object = None) -> None:
        self.own = None

    def initial_seed(self) -> int:
        return (self.own or torch.default_generator).initial_seed()

    def manual_seed(self, seed: int) -> HostGenerator:
        return self.set_state(HostGenerator().manual_seed(int(seed)).get_state())

    def seed(self) -> int:
        return self.manual_seed(HostGenerator().seed()).initial_seed()

    def get_state(self) -> torch.Tensor:
        return (self.own or torch.default_generator).get_state()

    def set_state(self, state: torch.Tensor) -> HostGenerator:
        host_state = torch.get_rng_state()
        if state.shape != host_state.shape:
            # A real GPU's state, from a checkpoint, starts with its seed.
            return self.manual_seed(int.from_bytes(state.tolist()[:8], "little"))
        self.own = None if torch.equal(state, host_state) else HostGenerator().set_state(state)
        return self

    @contextlib.contextmanager
    def drawing(self) -> Iterator[None]:
        """While this lasts, the host's kernels draw the device's numbers."""
        own = self.own
        if own is None:
            yield
            return
        host_state = torch.get_rng_state()
        torch.set_rng_state(own.get_state())
        try:
            yield
        finally:
            own.set_state(torch.get_rng_state())
            torch.set_rng_state(host_state)


default_stream = _DefaultStream()


@contextlib.contextmanager
def drawing_on(device: torch.device) -> Iterator[None]:
    """While this lasts, the host's default generator gives the device's numbers."""
    if not is_gpu(device):
        with default_stream.drawing():
            yield
        return
    generator = gpu_generator(as_shown(device).index)
    host_state, start = torch.get_rng_state(), HostGenerator.get_state(generator.engine())
    torch.set_rng_state(start)
    try:
        yield
    finally:
        with without_dispatch_keys(_DISPATCH_MODES):
            if not torch.equal(start, torch.get_rng_state()):
                generator.advance()
        torch.set_rng_state(host_state)


def draw(
    compute: Callable[[HostGenerator | None], Any], device: torch.device, generator: HostGenerator | None = None
) -> Any:
    """Runs an op that takes a generator. On a GPU the CPU's is left alone, as another thread may be using it."""
    if generator is not None:
        generator = _by_address.get(generator_address(generator), generator)
    elif is_gpu(device):
        generator = gpu_generator(as_shown(device).index)
    if isinstance(generator, GpuGenerator):
        result = compute(generator.engine())
        generator.advance()
        return result
    with default_stream.drawing():
        return compute(generator)
