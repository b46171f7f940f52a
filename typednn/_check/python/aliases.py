"""What is done to an unknown that may be one of several objects, or a part of one, may have been done to each.

box = boxes[pick()]             # An `Opaque` whose aliases are all the boxes.
box.x = box.x.cuda()            # From here on each box's `x` is either what it was, or that.
box.rows.append(0)              # Each box's `rows` is unknown.
"""

from __future__ import annotations

from typing import Final

from typednn._check.machine import Machine
from typednn._check.python.escapes import change_by_name, hand_over, member_of
from typednn._check.tensors import ops
from typednn._check.values.joining import join, loosen, reachable
from typednn._check.values.objects import MISSING, Bound, Function, Instance, Map, Opaque, Seq, Tensor, is_module

_MOST: Final = 64


def attribute_read(m: Machine, owner: Opaque, name: str, found: Opaque) -> None:
    """`found` stands for that attribute of `owner`."""
    aliases = owner.aliases[:_MOST]
    members = [member_of(alias, name) for alias in aliases if type(alias) is Instance]
    if ops.is_called(m):
        hand_over(m, [each for each in members if type(each) is Bound and type(each.function) is Function])
        for alias in aliases:
            if type(alias) is not Instance:
                change_by_name(m, alias, name)
    elif parts := [each for each in members if isinstance(each, Instance | Seq | Map | Tensor)]:
        found.aliases = (*parts, *owner.aliases)


def attribute_set(m: Machine, owner: Opaque, name: object, value: object) -> None:
    if type(name) is Opaque and is_module(value):
        for part in list(reachable(m, owner.aliases[:_MOST])):
            if type(part) is Instance:
                child_set(m, part, name)
    for alias in owner.aliases[:_MOST]:
        if type(alias) is not Instance or type(name) is not str:
            continue
        if name in alias.attributes:
            m.write(alias.attributes, name, join(m, alias.attributes[name], value))
        elif alias.cls.is_module and alias.cls.place is None and alias.cls.find(name) is MISSING:
            # It may be a setting of a stock layer, such as its stride.
            if type(member_of(alias, name)) is Bound:
                m.set_attribute(alias, name, Opaque())


def item_set(m: Machine, owner: Opaque) -> None:
    for alias in owner.aliases[:_MOST]:
        if isinstance(alias, Seq | Map):
            loosen(m, alias)
        elif is_module(alias) and alias.cls.find("__setitem__") is not MISSING:
            child_set(m, alias, Opaque("str"))


def child_set(m: Machine, module: Instance, name: Opaque) -> None:
    """From outside a module, one of its layers is set under an unknown name. It may replace any that the name fits."""
    if type(children := module.attributes.get("_modules")) is Map and module not in m.running_modules:
        for key, child in list(children.items()):
            if type(key) is str and key.startswith(name.prefix):
                m.write(children, key, Opaque(aliases=(child,)))
