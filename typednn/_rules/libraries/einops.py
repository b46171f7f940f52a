"""einops' functions and layers."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Final, TypeAlias

from typednn._rules.checks import one_device, tensors_in
from typednn._rules.libraries.arrays import ArrayValue
from typednn._rules.libraries.objects import Function, LibraryValue
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.rearranging import one_run
from typednn._rules.shapes import with_ends, with_rank
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, as_size, differ, divide, product_of
from typednn._rules.structs import dataclass
from typednn._rules.table import evaluate
from typednn._rules.values import ANY_SHAPE, Many, Mismatch, Run, Shape, TensorValue, fixed, has_rank, misshapen

_REST: Final = "..."
_GROUP: Final = re.compile(r"\(([^()]*)\)|([^\s()]+)")
_AXIS: Final = re.compile(r"\w+|\.\.\.")
# One axis of the tensor, as the names and numbers that it is the product of; or the ellipsis outside brackets.
_Group: TypeAlias = list[str] | str


def _groups(side: str) -> list[_Group] | None:
    groups = [alone if alone == _REST else (inside or alone).split() for inside, alone in _GROUP.findall(side)]
    names = [name for group in groups if group != _REST for name in group]
    readable = all(_AXIS.fullmatch(name) and len(name) < 100 for name in names) and not _GROUP.sub("", side).strip()
    return groups if readable else None


def _axes_of(x: TensorValue, groups: list[_Group], pattern: str, given: Mapping[str, Size]) -> dict[str, Shape]:
    """What each name on the left of the pattern stands for."""
    at = groups.index(_REST) if _REST in groups else None
    shape = with_rank(x.shape, len(groups)) if at is None else with_ends(x.shape, at, len(groups) - at - 1)
    if shape is None:
        raise misshapen(x, f"which does not suit {pattern!r}", "name each of its axes on the left of the arrow")
    axes: dict[str, Shape] = {}
    if at is not None:
        end = len(shape) - (len(groups) - at - 1)
        axes[_REST], shape = shape[at:end], (*shape[:at], *shape[end:])
    for group, size in zip((group for group in groups if group != _REST), fixed(shape), strict=True):
        free = [name for name in group if name not in given and not name.isdecimal()]
        known = product_of(given[name] if name in given else int(name) for name in group if name not in free)
        uneven = isinstance(size, int) and isinstance(known, int) and known > 0 and size % known
        if uneven or (not free and differ(size, known)):
            needs = f"a multiple of {known}" if free else known
            problem = f"where {pattern!r} needs ({' '.join(group)}) to be {needs}, not {size}"
            raise misshapen(x, problem, "change the pattern or its sizes")
        axes |= {name: (divide(size, known) if len(free) == 1 else ANY_SIZE,) for name in free}
    return axes


def _patterned(x: TensorValue, pattern: object, sizes: Mapping[str, object]) -> Shape:
    if not isinstance(pattern, str) or pattern.count("->") != 1:
        return ANY_SHAPE
    left, right = map(_groups, pattern.split("->"))
    if left is None or right is None or left.count(_REST) > 1:
        return ANY_SHAPE
    given = {name: as_size(size) for name, size in sizes.items() if name != ANY_KEYWORD}
    axes = {name: (size,) for name, size in given.items()} | _axes_of(x, left, pattern, given)

    def sizes_of(name: str) -> Shape:
        return (int(name),) if name.isdecimal() else axes.get(name, (ANY_SIZE,))

    result: list[Size | Run] = []
    for group in right:
        if group == _REST:
            result += sizes_of(_REST)
        else:
            parts = tuple(size for name in group for size in sizes_of(name))
            result.append(product_of(fixed(parts)) if has_rank(parts) else ANY_SIZE)
    return one_run(result)


def _transformed(x: object, pattern: object, sizes: Mapping[str, object], reduction: object = "max") -> object:
    if isinstance(x, ArrayValue):
        return ArrayValue(x.dtype if reduction in ("max", "min") else None, _patterned(x.tensor, pattern, sizes))
    if isinstance(x, tuple | Many) and any(tensors_in([x])):
        x = evaluate("torch.stack", [x], {})[0]
    if not isinstance(x, TensorValue) or not isinstance(reduction, str):
        return UNKNOWN
    # With no axis to reduce, einops gives the tensor back as it is.
    kept = reduction in ("max", "min") or (reduction not in ("any", "all") and x.dtype and x.dtype.kind == "float")
    return TensorValue(x.device, x.dtype if kept else None, _patterned(x, pattern, sizes))


def _require_both_sides(pattern: object, may_drop: bool, may_add: bool) -> None:
    if not isinstance(pattern, str) or pattern.count("->") != 1 or None in map(_groups, pattern.split("->")):
        return
    left, right = ({name for name in re.findall(r"\w+", side) if not name.isdecimal()} for side in pattern.split("->"))
    for names, is_allowed, instead in ((left - right, may_drop, "reduce"), (right - left, may_add, "repeat")):
        if names and not is_allowed:
            problem = f"{pattern!r} has {', '.join(sorted(names))} on one side only"
            raise Mismatch("shape", problem, fix=f"name it on both, or use {instead}")


def _function(*parameters: str, may_add: bool = False) -> Function:
    def call(positional: Sequence[object], keywords: Mapping[str, object]) -> object:
        given = dict(zip(parameters, positional, strict=False)) | dict(keywords)
        if not has_rank(tuple(positional)) or not set(parameters) <= set(given):
            return UNKNOWN
        x, pattern, *reduction = (given.pop(name) for name in parameters)
        _require_both_sides(pattern, may_drop=bool(reduction), may_add=may_add)
        return _transformed(x, pattern, given, *reduction)

    return call


@dataclass(frozen=True)
class _Layer(LibraryValue):
    rule: Function
    positional: tuple[object, ...]
    keywords: tuple[tuple[str, object], ...]

    def methods(self) -> Mapping[str, Function]:
        return dict.fromkeys(("__call__", "forward"), self._applied)

    def _applied(self, positional: Sequence[object], keywords: Mapping[str, object]) -> object:
        return self.rule([*positional[1:], *self.positional], dict(self.keywords))


def _layer(rule: Function) -> Function:
    return lambda positional, keywords: _Layer(rule, tuple(positional), tuple(keywords.items()))


def _einsum(positional: Sequence[object], keywords: Mapping[str, object]) -> object:
    *operands, pattern = positional or [None]
    if not isinstance(pattern, str) or not any(isinstance(x, TensorValue) for x in operands):
        return UNKNOWN
    names = list(dict.fromkeys(re.findall(r"\w+", pattern)))
    if len(names) > 26:
        return UNKNOWN
    # A name keeps its own first letter where it can, so that a message about the letters is understood.
    letters: dict[str, str] = {}
    for name in sorted(names, key=len):
        options = [name[0], *"abcdefghijklmnopqrstuvwxyz"]
        letters[name] = next(c for c in options if c.isascii() and c.isalpha() and c not in letters.values())
    return evaluate("torch.einsum", [re.sub(r"\w+", lambda name: letters[name[0]], pattern), *operands], {})[0]


def _pack(positional: Sequence[object], keywords: Mapping[str, object]) -> object:
    tensors = list(tensors_in(positional[:1]))
    return (TensorValue(one_device(tensors)), UNKNOWN) if tensors else UNKNOWN


def _unpack(positional: Sequence[object], keywords: Mapping[str, object]) -> object:
    packed = positional[0] if positional else None
    return Many(TensorValue(packed.device, packed.dtype)) if isinstance(packed, TensorValue) else UNKNOWN


_REARRANGE: Final = _function("tensor", "pattern")
_REDUCE: Final = _function("tensor", "pattern", "reduction")

FUNCTIONS: Final[dict[str, Function]] = {
    "rearrange": _REARRANGE,
    "repeat": _function("tensor", "pattern", may_add=True),
    "reduce": _REDUCE,
    "einsum": _einsum,
    "pack": _pack,
    "unpack": _unpack,
    "Rearrange": _layer(_REARRANGE),
    "Reduce": _layer(_REDUCE),
}
