"""Element types.

They are protocols so that every checker gets the same gradual rules from one member: `Floating` both
accepts and fits each floating type, and `F32` accepts the 16-bit types that autocast puts in its place.
"""

from typing import Any, Literal, Protocol


class Floating(Protocol):
    """Some floating type; which one is not known."""

    @property
    def _element(self) -> tuple[Literal["float"], Any]: ...


class F32(Protocol):
    """`torch.float32`. `F16` and `BF16` are accepted where it is asked for."""

    @property
    def _element(self) -> tuple[Literal["float"], Literal["32", "16", "b16"]]: ...


class F64(Protocol):
    """`torch.float64`."""

    @property
    def _element(self) -> tuple[Literal["float"], Literal["64"]]: ...


class F16(Protocol):
    """`torch.float16`."""

    @property
    def _element(self) -> tuple[Literal["float"], Literal["16"]]: ...


class BF16(Protocol):
    """`torch.bfloat16`."""

    @property
    def _element(self) -> tuple[Literal["float"], Literal["b16"]]: ...


class I64(Protocol):
    """`torch.int64`."""

    @property
    def _element(self) -> tuple[Literal["int"], Literal["64"]]: ...


class I32(Protocol):
    """`torch.int32`."""

    @property
    def _element(self) -> tuple[Literal["int"], Literal["32"]]: ...


class U8(Protocol):
    """`torch.uint8`."""

    @property
    def _element(self) -> tuple[Literal["int"], Literal["u8"]]: ...


class Boolean(Protocol):
    """`torch.bool`."""

    @property
    def _element(self) -> tuple[Literal["bool"], Literal["8"]]: ...
