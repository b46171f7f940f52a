"""Names for unknown sizes.

The interpreter holds an unknown size as an `Opaque`, so that tests of it are guessed like any other. The rules get a
formula over symbols, which are named after the first variable, parameter or attribute that held each unknown.

    B, T, width = x.shape           # `x` is now known to be (B, T, width)
    y = x.new_zeros(B, 4 * width)   # `4 * width` is an unknown that remembers how it was worked out

Two symbols may always be equal, so only formulas such as `n` and `2 * n` are known to differ.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence

from typednn._check.machine import Machine
from typednn._check.search.limits import MAX_NESTING
from typednn._check.values.objects import Opaque, Tensor
from typednn._rules.sizes import ANY_SIZE, OPERATORS, Formula, Size, Unknown, is_inferred, symbol
from typednn._rules.structs import replace
from typednn._rules.values import Shape, has_rank


def size_of(m: Machine, value: object, depth: int = 0) -> Size:
    """What the value is as a size, if it is one."""
    value = m.resolved(value)
    if type(value) is not Opaque:
        return value if type(value) is int or type(value) is Formula else ANY_SIZE
    run = m.run
    if (known := run.sizes.get(value)) is not None:
        return known
    # One that stands for several numbers is not even equal to itself.
    if value.is_count or value.varies or value.kind not in ("int", "any"):
        return ANY_SIZE
    size: Size = ANY_SIZE
    if value.worked_out and depth < MAX_NESTING:
        operator, left, right = value.worked_out
        size = OPERATORS[operator](size_of(m, left, depth + 1), size_of(m, right, depth + 1))
    if size == ANY_SIZE and value.name:
        # Each path numbers its symbols alike, so that the rules' answers can be used again.
        count = run.symbols[value.name] = run.symbols.get(value.name, 0) + 1
        importing = m.loading[-1].scope.source.path if m.loading else ""
        size = symbol(value.name, f"{value.name} {count}{importing}", inferred=True)
    if type(size) is Formula:
        run.sizes[value] = size
        if value.kind == "int":
            run.unknown_sizes.setdefault(size, value)
    return size


def value_of(m: Machine, size: Formula) -> object:
    """The unknown that a formula stands for. A size from an annotation stands for itself."""
    if (unknown := m.run.unknown_sizes.get(size)) is None:
        if not is_inferred(size):
            return size
        unknown = m.run.unknown_sizes[size] = Opaque("int", why="it is a size that is known only by name")
        m.run.sizes[unknown] = size
    return unknown


def learn_shape(m: Machine, tensor: Tensor, sizes: Sequence[object], targets: Sequence[ast.expr]) -> None:
    """The tensor's shape has been unpacked, so it has that many axes, and those that were unknown have names."""
    for size, target in zip(sizes, targets, strict=True):
        if type(size) is Opaque and not size.name and type(target) is ast.Name and target.id != "_":
            size.name = target.id
    shape = tuple(size_of(m, size) for size in sizes)
    if shape != tensor.value.shape and not tensor.is_parameter:
        m.write(vars(tensor), "value", replace(tensor.value, shape=shape))


def with_names(m: Machine, shape: Shape, source: Opaque, words: Sequence[str] = ()) -> Shape:
    """The shape with a name for each unknown size, which is the same each time for one `source`."""
    if not has_rank(shape):
        return shape
    named = list(shape)
    for at, size in enumerate(shape):
        if isinstance(size, Unknown):
            unknown = source.derive("int", "size", at)
            unknown.name = unknown.name or (words[at] if len(words) == len(shape) else f"n{at}")
            named[at] = size_of(m, unknown)
    return tuple(named)
