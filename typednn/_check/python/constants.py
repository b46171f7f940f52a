"""Computing with plain data, by really doing it, but never where the result or the work could be huge."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Final

from typednn._check.machine import Machine
from typednn._check.search.dependence import MADE_UP
from typednn._check.search.limits import MAX_INTEGER_BITS, MAX_ITEMS, MAX_NESTING, MAX_TEXT
from typednn._check.values.objects import CONSTANTS, Function, Instance, Kind, Map, Opaque, Seq, kind_of, unknown_items
from typednn._rules.patterns import pattern
from typednn._rules.values import DeviceValue, DTypeValue

# The methods of strings whose work is bounded by their arguments' length, by the kind of their result.
TEXT_METHODS: Final[dict[str, Kind]] = {
    **dict.fromkeys(("startswith", "endswith", "isdigit", "isnumeric", "isalpha", "islower", "isupper"), "bool"),
    **dict.fromkeys(("lower", "upper", "strip", "lstrip", "rstrip", "replace", "capitalize", "title"), "str"),
    **dict.fromkeys(("removeprefix", "removesuffix", "casefold"), "str"),
    **dict.fromkeys(("find", "rfind", "index", "count"), "int"),
    **dict.fromkeys(("split", "rsplit", "partition", "rpartition", "splitlines"), "any"),
}
# A width that is huge or comes from a value, or a field that reads an attribute.
_UNBOUNDED_FIELD: Final = pattern(r"\d{4}|\*|\{[^}]*\{|\{[^}:]*[.\[]")


class NotPlain(Exception):
    pass


def plain(value: object, room: Iterator[int] | None = None, depth: int = 0) -> Any:
    """The Python object that a value is."""
    if room is None and type(value) in CONSTANTS:
        return value
    room = room or iter(range(MAX_ITEMS))
    if next(room, None) is not None and depth <= MAX_NESTING:
        match value:
            case _ if type(value) in CONSTANTS:
                return value
            case tuple():
                return tuple(plain(item, room, depth + 1) for item in value)
            case Seq(items):
                return [plain(item, room, depth + 1) for item in items]
            case Map():
                return {plain(key, room, depth + 1): plain(item, room, depth + 1) for key, item in value.items()}
    raise NotPlain


def modelled(data: object) -> object:
    """The value for a Python object."""
    if isinstance(data, int):
        if data.bit_length() > MAX_INTEGER_BITS:
            return Opaque("int")
    elif isinstance(data, (str, bytes)):
        if len(data) > MAX_TEXT:
            return Opaque(kind_of(data))
    elif isinstance(data, (list, tuple)):
        items = tuple(map(modelled, data)) if len(data) <= MAX_ITEMS else unknown_items()
        return Seq(items) if isinstance(data, list) else items
    elif isinstance(data, dict):
        return Map((key, modelled(item)) for key, item in data.items())
    return data if type(data) in CONSTANTS else Opaque()


def compute(
    m: Machine,
    function: Callable[..., object],
    arguments: Sequence[object],
    kind: Kind = "any",
    keywords: Mapping[str, object] | None = None,
) -> object:
    """Calls a pure function if its arguments are plain. Otherwise the result is an unknown of that kind."""
    try:
        named = {name: plain(value) for name, value in keywords.items()} if keywords else {}
        return modelled(function(*map(plain, arguments), **named))
    except NotPlain:
        return unknown_from(kind, function.__name__, *arguments)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        if isinstance(error, ZeroDivisionError):
            m.run.rests |= MADE_UP  # No run gets past this with the same sizes.
        return m.fail(next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins"))


def unknown_from(kind: Kind, *parts: object) -> Opaque:
    """The unknown result of a computation, which is the same whenever its parts are."""
    for source in parts:
        if type(source) is Opaque:
            return source.derive(kind, *[... if part is source else part for part in parts])
    return Opaque(kind)


def formatted(m: Machine, value: object) -> object:
    """`str(value)`."""
    if type(value) in CONSTANTS and type(value) is not bytes:
        return modelled(str(modelled(value))) if type(modelled(value)) is not Opaque else Opaque("str")
    if type(value) is Instance and type(method := value.cls.find("__str__")) is Function:
        text = Opaque() if method.node in m.vague_texts else m.call_method(value, "__str__")
        if type(text) is not str and method.scope.source not in m.models and not m.loading:
            m.vague_texts.add(method.node)
        return text if kind_of(text) == "str" else Opaque("str")
    if isinstance(value, DeviceValue):
        return str(value)
    if isinstance(value, DTypeValue) and value.name.isidentifier():
        return f"torch.{value}"
    return value if kind_of(value) == "str" else unknown_from("str", "str", value)


def fill_by_percent(m: Machine, template: str, values: Sequence[object]) -> object:
    if _can_fill(template, values):
        return compute(m, str.__mod__, (template, tuple(values)), "str")
    return _fill_in(m, template, "%[sd]", values)


def fill_by_format(m: Machine, template: str, /, *values: object, **named: object) -> object:
    if _can_fill(template, [*values, *named.values()]):
        return compute(m, str.format, (template, *values), "str", named)
    return _fill_in(m, template, "{}", values)


def _can_fill(template: str, values: Sequence[object]) -> bool:
    return CONSTANTS.issuperset(map(type, values)) and not _UNBOUNDED_FIELD.search(template)


def _fill_in(m: Machine, template: str, hole: str, values: Sequence[object]) -> object:
    """A template with each plain `hole` replaced by a value. One with other fields is known only up to the first."""
    pieces = re.split(hole, template)
    if len(pieces) != len(values) + 1 or any("{" in piece or "%" in piece for piece in pieces):
        return Opaque("str", prefix=re.split("[{%]", template)[0])
    text: object = pieces[0]
    for value, piece in zip(values, pieces[1:], strict=True):
        text = joined_text(joined_text(text, formatted(m, value)), piece)
    return text


def joined_text(left: object, right: object) -> object:
    if type(left) is str and type(right) is str:
        return modelled(left + right)
    if left == "" or right == "":
        return right if left == "" else left
    text = unknown_from("str", "add", left, right)
    text.prefix = left if type(left) is str else left.prefix if type(left) is Opaque else ""
    return text
