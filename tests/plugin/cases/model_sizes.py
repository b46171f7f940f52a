"""Sizes that are checked where a model is built, that unpacking settles, and that an error erases."""

from typing import Generic, TypeVar, reveal_type

from typednn import Bool, Cpu, Device, Dim, Float, MaxPool2D, Module, ModuleList, MultiHeadAttention, Sequential

D = TypeVar("D", bound=Device)
W = TypeVar("W")
H = TypeVar("H")


class Block(Module[D], Generic[D, W, H]):
    def __init__(self, width: Dim[W], heads: Dim[H], device: D) -> None:
        super().__init__(device)
        self.attention = MultiHeadAttention(width, heads, device=device)


class Stack(Module[D], Generic[D, W, H]):
    def __init__(self, width: Dim[W], heads: Dim[H], device: D) -> None:
        super().__init__(device)
        self.blocks = ModuleList(Block(width, heads, device) for _ in range(2))


class Maybe(Module[D], Generic[D, W, H]):
    def __init__(self, width: Dim[W], heads: Dim[H], attends: bool, device: D) -> None:
        super().__init__(device)
        self.optional = Block(width, heads, device) if attends else None
        if attends:
            self.block = Block(width, heads, device)


class Wrong(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        # E: "Block.attention" has heads=3, which does not divide width=8; change one of them [shape-mismatch]
        self.blocks = Sequential(Block(8, 3, device))


def built(width: int) -> None:
    Stack(8, 2, Cpu())
    Stack(width, 3, Cpu())
    # E: "Stack.blocks.i.attention" has heads=3, which does not divide width=8; change one of them [shape-mismatch]
    Stack(8, 3, Cpu())
    Maybe(8, 3, False, Cpu())
    Wrong(Cpu())
    MaxPool2D(3, padding=1)
    # E: "MaxPool2D" has padding=2, more than half of kernel_size=3; change one of them [shape-mismatch]
    MaxPool2D(3, padding=2)


def reported_once(x: Float[Cpu, W], y: Float[Cpu, H], mask: Bool[D, W]) -> Float[Cpu, H]:
    # E: "~mask" is on D but "x" is on cpu; pass x.to(mask.device) [device-mismatch]
    x.masked_fill(~mask, 0)
    # E: "x" has shape (W,) but "y" has shape (H,); to broadcast, W and H must be equal or one must be 1 [shape-mismatch]
    x += y
    return x


def unpacked(x: Float[Cpu, W], size: Dim[H]) -> None:
    first, last = x.split(size)
    reveal_type((first, last))  # T: tuple[Tensor[Cpu, Floating, tuple[H]], Tensor[Cpu, Floating, tuple[Any]]]
    some, *_ = x.split(size)
    reveal_type(some)  # T: Tensor[Cpu, Floating, tuple[Any]]
