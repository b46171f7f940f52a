"""What a run-time check adds to a call that takes one tensor and returns it."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from typing import Literal as L

import jaxtyping
import torch
from beartype import beartype

from typednn import Cpu, Device, Float, Linear, Module, checked

D = TypeVar("D", bound=Device)
B = TypeVar("B")
CALLS = 2_000


def ours(x: Float[D, B, L[784]]) -> Float[D, B, L[784]]:
    return x


def theirs(x: torch.Tensor) -> torch.Tensor:
    return x


class Net(Module[D]):
    def __init__(self, device: D) -> None:
        super().__init__(device)
        self.layer = Linear(784, 784, device=device)

    @checked
    def forward(self, x: Float[D, B, L[784]]) -> Float[D, B, L[784]]:
        return x


def main() -> None:
    kinds: Any = jaxtyping
    theirs.__annotations__ = dict.fromkeys(("x", "return"), kinds.Float[torch.Tensor, "batch 784"])
    functions: dict[str, Callable[..., object]] = {
        "unchecked": ours,
        "jaxtyping + beartype": jaxtyping.jaxtyped(typechecker=beartype)(theirs),
        "@checked function": checked(ours),
        "@checked method": Net(Cpu()).forward,
    }
    x = torch.zeros(32, 784)
    # Taking turns spreads the machine's noise over all of them.
    rounds = [[timeit.timeit(partial(f, x), number=CALLS) for f in functions.values()] for _ in range(25)]
    unchecked, *times = (min(column) / CALLS * 1e6 for column in zip(*rounds, strict=True))
    for name, time in zip(list(functions)[1:], times, strict=True):
        print(f"{name:22}{time - unchecked:6.2f} µs  {(time - unchecked) / (times[0] - unchecked):.2f}x")


if __name__ == "__main__":
    main()
