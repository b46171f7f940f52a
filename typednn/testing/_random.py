"""Random numbers on the simulated devices.

They come from the CPU's default generator, so that a seeded program computes what it does on the CPU. Seeding the
device alone gives it a stream of its own, which leaves the CPU's as it was.
"""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

import torch

from typednn._torch_private import generator_address
from typednn.testing._names import as_shown

HostGenerator = torch.Generator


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


def make_generator(device: torch.types.Device = None, *, kind: str) -> DeviceGenerator | None:
    """`torch.Generator`, if the device is of this kind."""
    place = torch.device("cpu" if device is None else device)
    return DeviceGenerator(place) if place.type == kind else None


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
