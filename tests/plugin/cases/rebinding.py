"""Variables that get new values in ways that mypy alone would not follow."""

import functools
from collections import defaultdict
from typing import Literal as L
from typing import TypeVar, reveal_type

import torch

from typednn import Cpu, Float, Linear, Meta

Batch = TypeVar("Batch")
Width = TypeVar("Width")


def parallel(ids: Float[Cpu, L[2], L[9]]) -> None:
    ids, targets = ids[:, :-1], ids[:, 1:]
    reveal_type(targets)  # T: Tensor[Cpu, Floating, tuple[2, 8]]
    a, b = torch.zeros(2), torch.zeros(3, device=Meta())
    a, b = b, a
    reveal_type((a, b))  # T: tuple[Tensor[Meta, F32, tuple[3]], Tensor[Cpu, F32, tuple[2]]]
    a, b = [b, a]
    reveal_type((a, b))  # T: tuple[Tensor[Cpu, F32, tuple[2]], Tensor[Meta, F32, tuple[3]]]
    a, (b, c) = b, (a, a)
    reveal_type(c)  # T: Tensor[Cpu, F32, tuple[2]]
    c, b = c[None], c.clone()
    reveal_type(b)  # T: Tensor[Cpu, F32, tuple[2]]
    a, *rest = b, a
    reveal_type(rest)  # T: list[Tensor[Meta, F32, tuple[3]]]


def plain_values_swap_as_before(steps: int) -> tuple[int, list[int] | None]:
    a, b, last, items = 0, 1, None, [0]
    for _ in range(steps):
        a, b = b, a + b
        items, last = [], items
    return a, last


class Pair:
    def __init__(self) -> None:
        self.first, self.second = torch.zeros(2), torch.zeros(3)

    def swap(self) -> None:
        self.first, self.second = self.second, self.first
        self.second + torch.zeros(2)


def walrus_in_comprehension() -> None:
    x = torch.zeros(2, 8)
    [x := layer(x) for layer in [Linear(8, 4), Linear(4, 2)]]
    reveal_type(x)  # T: Tensor


def rebound_after_capture() -> None:
    x, fixed = torch.zeros(2, 8), torch.zeros(3)

    def look() -> None:
        reveal_type(x)  # T: Tensor
        reveal_type(fixed)  # T: Tensor[Cpu, F32, tuple[3]]

    x = Linear(8, 4)(x)
    reveal_type(x)  # T: Tensor[Cpu, F32, tuple[2, 4]]
    look()


def rebound_after_lambda() -> None:
    x = torch.zeros(2, 8)
    get = lambda: x  # noqa: E731
    x = Linear(8, 4)(x)
    reveal_type(get)  # T: def () -> Tensor


def rebound_from_inside(x: Float[Cpu, L[2]]) -> None:
    y = torch.zeros(2)

    def grow() -> None:
        nonlocal x, y
        x, y = torch.cat([x, x]), y.to(Meta())

    y = torch.zeros(3)
    grow()
    x + torch.zeros(4)
    y + torch.zeros(3, device=Meta())


state = torch.zeros(2)


def advance() -> None:
    global state
    state = torch.cat([state, state])


state = torch.zeros(3)
advance()
state + torch.zeros(6)
late = torch.zeros(2)


def read_late() -> None:
    late + torch.zeros(5)


late = torch.zeros(5)


def containers() -> None:
    named = {"a": torch.zeros(2, 3)}
    named.update(a=torch.zeros(4), b=torch.zeros(2, 3))
    reveal_type(named["a"])  # T: Tensor[Cpu, F32, tuple[Any, ...]]
    merged = {"a": torch.zeros(2)}
    merged |= {"a": torch.zeros(3)}
    print(merged["a"] + torch.zeros(3))
    filled = defaultdict[str, torch.Tensor](lambda: torch.zeros(2))
    filled["a"] = torch.zeros(3)


def folded() -> None:
    result = functools.reduce(lambda h, f: f(h), [Linear(3, 4), Linear(4, 5)], torch.zeros(3))
    reveal_type(result)  # T: Tensor


def first() -> None:
    def helper(x: Float[Cpu, Batch]) -> None:
        reveal_type(x.relu())  # T: Tensor[Cpu, Floating, tuple[Batch]]


def second() -> None:
    def helper(x: Float[Cpu, Width]) -> None:
        reveal_type(x.relu())  # T: Tensor[Cpu, Floating, tuple[Width]]


def in_place() -> None:
    x, y = torch.zeros(3), torch.zeros(3)
    x.add_(1).unsqueeze_(0)
    reveal_type(x)  # T: Tensor[Cpu, F32, tuple[1, 3]]
    reveal_type(torch.cat([y.unsqueeze_(0)]))  # T: Tensor[Cpu, F32, tuple[1, *tuple[int, ...]]]


def walrus_that_reads_its_target() -> None:
    x = torch.ones(2, 3)
    print((x := x.sum(0)).shape)  # mypy checks this argument once for each overload of `print`.
    x[0]
    print((y := torch.ones(2, 3).sum(0)).shape, y.shape)
    reveal_type(y)  # T: Tensor[Cpu, F32, tuple[3]]


def reshaped_in_place(flag: bool) -> None:
    either = torch.ones(2, 3) if flag else torch.ones(4, 5)
    either.mul_(2).t_()
    # T: Tensor[Cpu, F32, tuple[2, 3]] | Tensor[Cpu, F32, tuple[4, 5]] | Tensor[Cpu, F32, tuple[Any, Any]]
    reveal_type(either)
    first = second = torch.ones(3)
    third = second
    first.unsqueeze_(0)
    reveal_type(first)  # T: Tensor[Cpu, F32, tuple[1, 3]]
    second[0, 0], third[0, 0]


def changed_inline_after_capture() -> None:
    reshaped, rebound = torch.ones(3), torch.ones(3)

    def later() -> None:
        reshaped[0, 0], rebound[0, 0]

    reshaped.unsqueeze_(0)
    print(rebound := torch.ones(1, 3))
    later()


def changed_in_place_before_an_error(path: str) -> None:
    x = torch.ones(3)
    try:
        x.unsqueeze_(0)
        print(int(path))
    except ValueError:
        reveal_type(x)  # T: Tensor[Cpu, F32, tuple[3]] | Tensor[Cpu, F32, tuple[1, 3]]


def rebound_and_then_filled(flag: bool, plain: torch.Tensor) -> None:
    items, table = [torch.ones(2, 3)], {"a": torch.ones(2)}
    if flag:
        items = [torch.ones(4)]
        table = {"a": plain}
    items[0] = torch.ones(5)
    table["a"] = torch.ones(5)
    reveal_type(items[0].cpu())  # T: Tensor[Cpu, F32, tuple[Any, ...]]


def slice_replaced() -> None:
    items = [torch.ones(2, 3)]
    items[:1] = [torch.ones(4, 3)]
    reveal_type(torch.cat(items))  # T: Tensor[Cpu, F32, tuple[Any, 3]]
    reveal_type(items)  # T: list[Tensor[Cpu, F32, tuple[Any, 3]]]


def rebound_and_then_added_to(flag: bool) -> None:
    items = [torch.ones(2, 3)]
    if flag:
        items = [item.double() for item in items]
    items[0] += 1


def name_used_again_for_another_list(maybe: torch.Tensor | None) -> None:
    items = [maybe]
    print(items)
    items = [torch.ones(2)]
    torch.stack(items)


class Cache:
    def __init__(self) -> None:
        self.state = False, {"keys": torch.tensor([])}

    def length(self) -> int:
        return self.state[1]["keys"].size(2)

    def keep(self, keys: torch.Tensor) -> None:
        self.state[1]["keys"] = keys


def filled_further_in() -> None:
    rows = [[torch.ones(2)]]
    rows[0].append(torch.ones(2, 3))
    rows[0][1].size(1)
