"""Annotations that describe tensors: the values that they stand for, and the check of a call against them.

An annotation is evaluated like any expression, so aliases and quotes make no difference. The stand-ins of typednn and
jaxtyping give objects whose `_example(is_trial)` is a tensor that fits.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from typednn._check.libraries.index import is_stand_in
from typednn._check.machine import Machine
from typednn._check.project.sources import syntax_tree
from typednn._check.tensors import ops
from typednn._check.values.objects import MISSING, Cause, Function, Instance, Place, Scope, Tensor
from typednn._rules.checks import one_device, require_dtype, require_shape, tensors_in
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Formula, Size
from typednn._rules.structs import replace
from typednn._rules.values import Run, Shape, TensorValue, has_rank


class _Hint(NamedTuple):
    value: TensorValue
    binds_names: bool


def _hint_object(m: Machine, scope: Scope, node: ast.expr) -> Instance | None:
    found = m.evaluate_in(scope, node)
    if type(found) is str:
        try:
            parsed = syntax_tree(f"({found})").body[0]
        except (SyntaxError, ValueError, RecursionError):
            return None
        found = m.evaluate_in(scope, parsed.value) if type(parsed) is ast.Expr else None
    if isinstance(found, tuple) and len(options := [option for option in found if option is not None]) == 1:
        found = options[0]
    if type(found) is Instance and found.cls.place and is_stand_in(found.cls.place.source):
        return found if found.cls.find("_example") is not MISSING else None
    return None


def described(m: Machine, scope: Scope, parameter: ast.arg) -> object:
    """An argument that suits the parameter's annotation, or None if that describes no tensor or size."""
    hint = _hint_object(m, scope, parameter.annotation) if parameter.annotation else None
    example = m.call_method(hint, "_example", True) if hint else None
    if type(example) is Tensor:
        place = Place(scope.source, parameter)
        return Tensor(example.value, place, Cause(place), has_axes=example.has_axes)
    return example if type(example) is int else None


def _hint(m: Machine, scope: Scope, node: ast.expr) -> _Hint | None:
    key = ("hint", node)
    if key not in m.externals:
        found = _hint_object(m, scope, node)
        example = m.call_method(found, "_example", False) if found else None
        binds_names = found is not None and found.cls.find("binds_names") is True
        m.externals[key] = _Hint(example.value, binds_names) if type(example) is Tensor else None
    hint = m.externals[key]
    return hint if type(hint) is _Hint else None


def _paired(wanted: Shape, actual: Shape) -> list[tuple[Size | Run, Size | Run]]:
    """The sizes that surely stand for the same axis."""
    pairs: list[tuple[Size | Run, Size | Run]] = []
    for step in (1,) if has_rank(wanted) and has_rank(actual) else (1, -1):
        for pair in zip(wanted[::step], actual[::step], strict=False):
            if Run in map(type, pair):
                break
            pairs.append(pair)
    return pairs


def _check(m: Machine, who: str, hint: _Hint, value: Tensor, sizes: dict[object, Size]) -> None:
    """`sizes` are those that the call's earlier tensors have given to names."""
    shape = tuple(sizes.get(size, ANY_SIZE) if type(size) is Formula else size for size in hint.value.shape)

    def rule(values: list[object], _: object) -> object:
        for x in tensors_in(values):
            one_device([replace(hint.value, title=who), x])
            require_dtype(who, x, hint.value.dtype)
            require_shape(who, x, shape)
        return UNKNOWN

    ops.apply(m, rule, (value,), {})
    for name, size in _paired(hint.value.shape, value.value.shape) if hint.binds_names else ():
        if type(name) is Formula and isinstance(size, int | Formula):
            sizes.setdefault(name, size)


def check_arguments(
    m: Machine, function: Function, hinted: Sequence[ast.arg], names: Mapping[object, object]
) -> dict[object, Size]:
    """Reports the tensors that do not fit their annotations, and gives the sizes that names have taken."""
    sizes: dict[object, Size] = {}
    for parameter in hinted:
        if type(value := names[parameter.arg]) is Tensor and parameter.annotation:
            if hint := _hint(m, function.scope, parameter.annotation):
                _check(m, f'parameter "{parameter.arg}"', hint, value, sizes)
    return sizes


def check_result(m: Machine, function: Function, result: object, sizes: dict[object, Size]) -> None:
    node = function.node
    if type(result) is Tensor and not isinstance(node, ast.Lambda) and node.returns:
        if hint := _hint(m, function.scope, node.returns):
            _check(m, f'the result of "{function.name}"', hint, result, sizes)
