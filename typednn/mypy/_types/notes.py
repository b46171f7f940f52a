"""What is known of an object of another library. Its class is not generic, so that travels as hidden notes."""

from collections.abc import Callable, Mapping
from typing import Final

from mypy.types import ExtraAttrs, Instance, Type, get_proper_type

from typednn.mypy._types.names import NOTE

_PREFIX: Final = f"{NOTE}stock "
# A tensor type that gives the device and element type of the weights.
PLACE: Final = "place"
# The layers in a container or wrapper, as a tuple type. Those of a dict each have a note `KEY + name`.
PARTS: Final = "parts"
KEY: Final = "key "
# The layers of a `ModuleList` that differ, as a tuple type, for a loop to go through.
LAYERS: Final = "layers"
SETTING: Final = "setting "
# On a member that was built on the CPU, whatever device its owner was given. It says whether that is certain.
BEHIND: Final = "behind"
# On a module of the user's, the name of such a member, until the module is moved.
STRAY: Final = "stray"


def of(typ: Type) -> dict[str, Type]:
    proper = get_proper_type(typ)
    if type(proper) is not Instance or proper.extra_attrs is None:
        return {}
    attributes = proper.extra_attrs.attrs
    return {name.removeprefix(_PREFIX): note for name, note in attributes.items() if name.startswith(_PREFIX)}


def replaced(typ: Instance, notes: Mapping[str, Type]) -> Instance:
    """The type with these notes, and no others of this kind."""
    old = typ.extra_attrs.attrs if typ.extra_attrs else {}
    attributes = {name: note for name, note in old.items() if not name.startswith(_PREFIX)}
    attributes |= {_PREFIX + name: note for name, note in notes.items()}
    result = typ.copy_modified()
    result.extra_attrs = ExtraAttrs(attributes, set(), None) if attributes else None
    return result


def mapped(typ: Instance, change: Callable[[Type], Type]) -> Instance:
    notes = of(typ)
    return replaced(typ, {name: change(note) for name, note in notes.items()}) if notes else typ


def without(typ: Type, *names: str) -> Type:
    """The type less the named notes, or less all of them."""
    proper, notes = get_proper_type(typ), of(typ)
    if not notes or not isinstance(proper, Instance):
        return typ
    return replaced(proper, {name: note for name, note in notes.items() if names and name not in names})
