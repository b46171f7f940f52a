"""What the program stores in an unknown, as an item or an attribute. It holds until the unknown may have changed.

settings = load()           # An unknown.
before = settings.width     # Another, derived from it. This variable keeps it.
settings.width = 4          # Stored in a slot beside that one, so `settings.width` now gives 4.
settings.merge(overrides)   # Now it gives an unknown that most likely is still 4.
"""

from __future__ import annotations

from typing import Final

from typednn._check.machine import Machine
from typednn._check.values.hidden import Hidden
from typednn._check.values.objects import CONSTANTS, MISSING, Instance, Opaque

_SLOT: Final = "<stored>"


def store(m: Machine, part: Opaque, value: object, is_named: bool = True) -> None:
    """A program has few names, but a loop may write at any number of positions."""
    slot = part.derive("any", _SLOT)
    for whole in part.lineage[1:]:
        m.slots.setdefault(whole, {})[slot] = is_named
        if Hidden.IS_COPIED in m.members(whole):
            value = Opaque(made=m.place, why="it is set in an unknown that also stands for a copy")
    m.write(m.run.path.values, slot, value)


def current(m: Machine, part: Opaque) -> object:
    """What has replaced it, or else itself."""
    slot = part.derived.get((_SLOT,))
    return m.run.path.values.get(slot, part) if slot else part


def copy_of(m: Machine, whole: Opaque) -> Opaque:
    """One unknown stands for both, so that tests of them go the same way."""
    m.set_member(whole, Hidden.IS_COPIED, True)
    return whole


def forget_length(whole: Opaque) -> None:
    """From here on it is another unknown. No detour undoes this, which only leaves less known."""
    whole.derived.pop(("len",), None)


def _tells_something(value: object) -> bool:
    """Objects are taken to stay. So is an unknown, or one setting would be guessed both ways."""
    return bool(value.on_gpu or value.on_cpu) if type(value) is Opaque else type(value) is not Instance


def forget(m: Machine, whole: Opaque, only: Opaque | None = None) -> None:
    """Anything in it, at any depth, may have been replaced; or `only` that part."""
    values, slots = m.run.path.values, m.slots.get(whole, {})
    for slot, is_named in list(slots.items()):
        if not is_named and only is None:
            del slots[slot]  # Or filling an array would take quadratic time.
        old = values.get(slot, MISSING)
        if old is not MISSING and _tells_something(m.resolved(old)) and only in (None, slot.parent):
            unknown = Opaque(made=m.place, why="what holds it may have been changed by code that is not followed")
            if old is not None:
                unknown.was = old if type(old) in CONSTANTS else getattr(old, "was", MISSING)
            m.write(values, slot, unknown)
