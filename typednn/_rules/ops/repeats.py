"""Ops that repeat elements, or take a stretch of one axis."""

from __future__ import annotations

from typing import Final

from typednn._rules.checks import require_index, require_shape
from typednn._rules.op import Op, common_device, functions_and_methods
from typednn._rules.ops.factories import sizes_given
from typednn._rules.rearranging import (
    exceeds,
    last_sizes,
    may_be_scalar,
    rearranges,
    replaced,
    require_in_range,
    size_along,
)
from typednn._rules.shapes import flattened
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Undecidable, Unknown, as_size, differ, divide, simpler
from typednn._rules.structs import replace
from typednn._rules.values import (
    DTypeValue,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    fixed,
    has_rank,
    misshapen,
    show,
)


def _expanded(input: TensorValue, target: Shape) -> Shape:
    def refuse() -> Mismatch:
        return misshapen(input, f"which does not expand to {show(target)}", "only an axis of size 1 can grow")

    old, new = last_sizes(input.shape), last_sizes(target)
    if any(exceeds(-1, as_size(size)) for size in target):
        raise refuse()
    if has_rank(target) and sum(not isinstance(size, Run) for size in input.shape) > len(target):
        raise refuse()
    sizes = [ANY_SIZE if size == -1 else size for size in target]
    for back, want in enumerate(reversed(new), 1):
        if back > len(old):
            if has_rank(input.shape) and exceeds(0, want):
                raise refuse()
        elif want == -1:
            sizes[-back] = old[-back]
        elif old[-back] != 1 and differ(old[-back], want):
            raise refuse()
        elif isinstance(want, Unknown) and old[-back] != 1:
            sizes[-back] = old[-back]
    return tuple(sizes)


def _expand(input: TensorValue, size: object) -> Shape:
    return _expanded(input, sizes_given(size))


def _expand_as(input: TensorValue, other: TensorValue) -> Shape:
    return _expanded(input, other.shape)


def _repeat(input: TensorValue, repeats: object) -> Shape:
    counts = fixed(sizes_given(repeats))
    if sum(not isinstance(size, Run) for size in input.shape) > len(counts):
        raise misshapen(input, f"which has more axes than the counts {show(counts)}", "give a count for each axis")
    if any(exceeds(0, count) for count in counts):
        raise misshapen(input, f"which cannot be repeated {show(counts)} times", "use counts that are not negative")
    sizes = (*[1 if has_rank(input.shape) else ANY_SIZE] * len(counts), *last_sizes(input.shape))
    return tuple(size * count for size, count in zip(sizes[len(sizes) - len(counts) :], counts, strict=True))


def _tile(input: TensorValue, dims: object) -> Shape:
    counts = fixed(sizes_given(dims))
    return _repeat(input, (*[1] * (input.rank - len(counts)), *counts))


def _interleaved(input: TensorValue, repeats: object, dim: object, output_size: object) -> Shape:
    if dim is None:
        input, dim = replace(input, shape=flattened(input, 0, -1)), 0
    elif dim == UNKNOWN:
        raise Undecidable
    size = size_along(input, dim)
    if isinstance(repeats, TensorValue):
        require_shape("repeat_interleave", repeats, (), (1,), (size,), fix="give one count, or one for each element")
    elif exceeds(0, as_size(repeats)):
        raise misshapen(input, f"which cannot be repeated {repeats} times", "use a count that is not negative")
    return replaced(input, dim, simpler(size * as_size(repeats), as_size(output_size)))


def _interleaved_dtype(input: TensorValue, repeats: object) -> DTypeValue | None:
    if isinstance(repeats, TensorValue):
        require_index("repeat_interleave", repeats)
    return input.dtype


def _narrow(input: TensorValue, dim: object, start: object, length: object) -> Shape:
    size, first, count = size_along(input, dim), as_size(start), as_size(length)
    first = first + size if exceeds(0, first) else first
    if exceeds(0, first) or exceeds(0, count) or exceeds(first + count, size):
        raise misshapen(input, f"where axis {dim} has no {count} elements from {as_size(start)} on", "take fewer")
    return replaced(input, dim, count)


def _select(input: TensorValue, dim: object, index: object) -> Shape:
    require_in_range(input, size_along(input, dim), index)
    return replaced(input, dim)


def _unfold(input: TensorValue, dimension: object, size: object, step: object) -> Shape:
    if may_be_scalar(input):
        raise Undecidable
    length, window = size_along(input, dimension), as_size(size)
    if exceeds(0, window) or exceeds(window, length) or exceeds(1, as_size(step)):
        problem = f"where axis {dimension} has no windows of {window} in steps of {as_size(step)}"
        raise misshapen(input, problem, "use a smaller window and a positive step")
    return (*replaced(input, dimension, divide(length - window, as_size(step)) + 1), window)


OPS: Final[dict[str, tuple[Op, ...]]] = {
    "Tensor.expand": (rearranges("*size, implicit=False", _expand),),
    "Tensor.expand_as": (rearranges("other", _expand_as),),
    **functions_and_methods("broadcast_to", rearranges("*size", _expand)),
    "Tensor.repeat": (rearranges("*repeats", _repeat),),
    **functions_and_methods("tile", rearranges("*dims", _tile)),
    **functions_and_methods(
        "repeat_interleave",
        Op("input, repeats, dim=None, *, output_size=None", _interleaved, _interleaved_dtype, common_device),
    ),
    **functions_and_methods("narrow narrow_copy", rearranges("dim, start, length", _narrow)),
    **functions_and_methods("select", rearranges("dim, index", _select)),
    "Tensor.unfold": (rearranges("dimension, size, step", _unfold),),
}
