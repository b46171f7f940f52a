"""The peer's devices."""

from typing import Any, Self

import torch

from typednn import Device, DeviceError


class Remote(Device):
    """A device of the peer, from `Peer.choose_device`. It fits handles only, never a local module or tensor."""

    __module__ = "typednn.split"
    _client: object = None

    def __new__(cls, name: str) -> Self:
        # torch cannot parse this, so it cannot take it for the local device of the same name.
        return super().__new__(cls, f"remote {name}")

    @property
    def name(self) -> str:
        """What the peer calls it, such as `"cuda:0"`."""
        return str(self).removeprefix("remote ")

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self.name,)

    def __repr__(self) -> str:
        return f"Remote({self.name!r})"


def device_of_peer(client: object, name: str) -> Remote:
    device = Remote(name)
    device._client = client
    return device


def name_for_peer(client: object, device: object) -> str | int:
    if isinstance(device, Remote):
        if device._client not in (None, client):
            raise DeviceError(f"{device} is another peer's device; ask this peer, with choose_device()")
        return device.name
    if not isinstance(device, str | torch.device | int):
        raise DeviceError(f"expected a device such as peer.choose_device() or 'cuda:0' but got {device!r}")
    return device if isinstance(device, int) else str(device)
