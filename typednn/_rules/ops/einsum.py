"""`torch.einsum`."""

from __future__ import annotations

from functools import reduce
from typing import Final

from typednn._rules.broadcasting import broadcast, same_dtype
from typednn._rules.op import Op, scalars_allowed
from typednn._rules.patterns import pattern
from typednn._rules.rearranging import listed
from typednn._rules.shapes import with_ends, with_rank
from typednn._rules.sizes import UNKNOWN, Size, differ
from typednn._rules.structs import replace
from typednn._rules.values import (
    BOOL,
    INT32,
    UINT8,
    DTypeValue,
    Many,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    fixed,
    misshapen,
    shared_dtype,
)

_TERM: Final = pattern(r"[a-zA-Z]*\.?[a-zA-Z]*")


def _terms(equation: str) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with "." for an ellipsis."""
    inputs, arrow, output = equation.replace(" ", "").replace("...", ".").partition("->")
    terms = inputs.split(",")
    if not arrow:
        output = "." + "".join(sorted(label for label in inputs if label.isalpha() and inputs.count(label) == 1))
    invented = any(label not in inputs for label in output.replace(".", "")) or len(set(output)) < len(output)
    if invented or not all(map(_TERM.fullmatch, [*terms, output])):
        fix = "use letters, and in the result only those of the operands, once each"
        raise Mismatch("shape", f"einsum cannot read {equation!r}", fix=fix)
    return terms, output


def _operands(operands: tuple[object, ...], count: int) -> list[TensorValue]:
    given = listed(operands)
    if len(given) == 1 and isinstance(given[0], Many):
        given = (given[0].item,) * count
    elif given == (UNKNOWN,) or any(isinstance(x, Run) for x in given):
        given = (UNKNOWN,) * count
    if len(given) != count:
        raise Mismatch(
            "shape", f"the equation is for {count} operands but has {len(given)}", fix="give one for each term"
        )
    return [x if isinstance(x, TensorValue) else TensorValue() for x in given]


def _labelled(x: TensorValue, term: str) -> tuple[list[tuple[str, Size]], Shape]:
    """The size for each label of the term, and the axes under its ellipsis."""
    before, dots, after = term.partition(".")
    shape = with_ends(x.shape, len(before), len(after)) if dots else with_rank(x.shape, len(term))
    if shape is None:
        raise misshapen(x, f"which does not suit {term.replace('.', '...')!r}", "give each axis one letter")
    end = len(shape) - len(after)
    sizes = fixed((*shape[: len(before)], *shape[end:]))
    return list(zip(before + after, sizes, strict=True)), shape[len(before) : end]


def _einsum(equation: str, operands: tuple[object, ...]) -> Shape:
    terms, output = _terms(equation)
    seen: dict[str, list[tuple[TensorValue, Size]]] = {}
    batches = []
    for x, term in zip(_operands(operands, len(terms)), terms, strict=True):
        sizes, batch = _labelled(x, term)
        batches.append(replace(x, shape=batch, title=f"the ellipsis of {x.label}"))
        for at, (label, size) in enumerate(sizes):
            # A size of 1 broadcasts between operands, but not along the diagonal of one.
            rivals = [(x, other) for name, other in sizes[:at] if name == label]
            rivals += [pair for pair in seen.get(label, []) if 1 not in (pair[1], size)]
            for owner, other in rivals:
                if differ(other, size):
                    problem = f"{label!r} is {other} in {owner.label} but {size} in {x.label}"
                    raise Mismatch("shape", f"in {equation!r}, {problem}", fix="change the letters or the sizes")
            seen.setdefault(label, []).append((x, size))
    shapes = {label: broadcast(*(TensorValue(shape=(size,)) for _, size in pairs)) for label, pairs in seen.items()}
    shapes["."] = broadcast(*batches)
    return tuple(size for label in output for size in shapes[label])


def _einsum_dtype(equation: str, operands: tuple[object, ...]) -> DTypeValue | None:
    terms, output = _terms(equation)
    given = _operands(operands, len(terms))
    # Summing an axis away widens small integers.
    if any(x.dtype in (BOOL, UINT8, INT32) for x in given):
        return None
    if len(given) == 2:
        first, second = (
            {label for label, size in _labelled(x, term)[0] if differ(size, 1)}
            for x, term in zip(given, terms, strict=True)
        )
        # Only a true matrix product refuses to mix element types.
        if (first & second) - set(output):
            return same_dtype(*given)
    return reduce(shared_dtype, (x.dtype for x in given))


OPS: Final[dict[str, tuple[Op, ...]]] = {
    "torch.einsum": (Op("equation, *operands", _einsum, _einsum_dtype, scalars_allowed),),
}
