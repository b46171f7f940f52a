"""Constructing a user's module: its layers are checked again with the sizes that it was given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from mypy.types import Instance, Type, get_proper_type
from mypy.typevars import fill_typevars

from typednn._rules.layers import TYPED
from typednn.mypy._features import layers, placement, signatures
from typednn.mypy._site import Call
from typednn.mypy._types import names, read
from typednn.mypy._types.transform import nested
from typednn.mypy._types.unify import Given
from typednn.mypy._types.widening import unsolved_as_unknown

# A class may hold itself with ever different sizes.
_DEEPEST: Final = 6


def _layers(module: Instance, path: tuple[str, ...]) -> Iterator[Given]:
    """The library's layers that a module is sure to build."""
    layer = names.library_layer(module.type, "__init__")
    if layer is not None and layer.name in TYPED:
        if TYPED[layer.name].valid is not None:
            yield Given(module, "", f'"{".".join(path)}"')
    elif len(path) < _DEEPEST:
        listed = ((read.fixed_items(part), part) for part in module.args)
        parts = [named for items, part in listed for named in (enumerate(items) if items else [("i", part)])]
        for name, typ in parts if layer else placement.members(module):
            if names.is_a(member := get_proper_type(typ), names.MODULE):
                yield from _layers(member, (*path, str(name)))


def construct(call: Call) -> Type:
    result = unsolved_as_unknown(signatures.solved(call))

    def check(module: Type) -> bool:
        if names.is_a(proper := get_proper_type(module), names.MODULE):
            for layer in _layers(proper, (proper.type.name,)):
                layers.described(layer).check()
        return True

    made = get_proper_type(result)
    has_numbers = any(read.literal_of(item) is not None for item in nested(made))
    if isinstance(made, Instance) and has_numbers and not call.attempt(lambda: check(made), quiet=True):
        # What is wrong with any sizes has been reported inside the class.
        if call.attempt(lambda: check(fill_typevars(made.type)), quiet=True):
            call.attempt(lambda: check(made), quiet=call.has_union_callee)
    return placement.constructed(call, made) if names.is_a(made, names.MODULE) and call.is_active else result
