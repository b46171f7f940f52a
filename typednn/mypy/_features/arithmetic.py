"""Arithmetic on `int`s keeps the value of a size: `4 * width` is a `Dim[Mul[4, Width]]`."""

from __future__ import annotations

from typing import Final

from mypy.nodes import TypeInfo
from mypy.types import Type, get_proper_type

from typednn._rules.sizes import OPERATORS, Formula
from typednn.mypy._site import Call, Hook
from typednn.mypy._types import names, read, write
from typednn.mypy._types.transform import mentions_ours

_METHODS: Final = {f"__{side}{name}__": name for name in OPERATORS for side in ("", "r")}


def method_hook(info: TypeInfo, method: str) -> Hook | None:
    if method == "__rpow__" and info.fullname == "builtins.float":
        return _root
    if method not in _METHODS or info.fullname not in ("builtins.int", names.DIM):
        return None
    # mypy has a hook of its own for powers of a plain int.
    return None if method == "__pow__" and info.fullname != names.DIM else _compute


def _root(call: Call) -> Type:
    """`width ** -0.5`. A negative base would give a complex number, so typeshed says Any, which would spread."""
    whole = len(call.arguments) == 1 and names.is_a(get_proper_type(call.arguments[0].type), "builtins.int")
    # Plain torch code may be leaning on that Any, so only typed functions are told.
    function = call.checker.scope.top_level_function()
    return names.instance("builtins.float") if whole and function and mentions_ours(function.type) else call.default


def _compute(call: Call) -> Type:
    if read.literal_of(call.owner) is None and not names.is_a(call.owner, names.DIM):
        return call.default
    if len(call.arguments) != 1:
        return call.default
    types = [call.receiver.type, call.arguments[0].type]
    sizes = [size for size in map(read.value_of, types) if isinstance(size, Formula) or type(size) is int]
    from_dim = any(names.is_a(get_proper_type(typ), names.DIM) for typ in types)
    if len(sizes) < 2 or not (from_dim or call.is_active):
        return call.default
    name = _METHODS[call.method]
    result = call.attempt(lambda: OPERATORS[name](*(sizes if call.method == f"__{name}__" else sizes[::-1])))
    if from_dim:
        return write.dim_type(result) if isinstance(result, int | Formula) else call.default
    # As with a literal, the value lasts until it is stored in a variable that is not Final.
    if not isinstance(result, int):
        return call.default
    return names.instance("builtins.int").copy_modified(last_known_value=write.literal(result))
