"""The values that a text in YAML, JSON or TOML holds. Each is read by its own library, which builds only plain data."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, Literal, NamedTuple, TypeAlias

from typednn._check.machine import Machine
from typednn._check.python.constants import modelled
from typednn._check.search.limits import MAX_ITEMS
from typednn._check.values.objects import CONSTANTS, Gap, Map, Opaque, Seq, unknown_items
from typednn._rules.patterns import pattern

if TYPE_CHECKING:
    import yaml

# In OmegaConf's dialect of YAML and in version 1.2, `1e-3` is a number. "options" are ConfigArgParse's `key = value`.
Format: TypeAlias = Literal["yaml", "yaml 1.2", "omegaconf", "json", "toml", "options"]

# Anything larger is data, and no configuration. Values are counted with aliases written out.
MAX_CHARACTERS: Final = 100_000
MAX_VALUES: Final = 10_000
MAX_DEPTH: Final = 32

_EXPONENT: Final = pattern(r"[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$")
# Version 1.1 reads these in the bases 8 and 60.
_OLD_NUMBER: Final = pattern(r"^[-+]?0[0-9_]|:")
_COMMENT: Final = pattern(r'("(?:[^"\\\n]|\\.)*"?)|//.*')
_REMARK: Final = pattern(r"(^|\s)[#;].*")
_OPTION: Final = pattern(r"""([\w.-]+)(?:(?:\s*+[:=]|\s)\s*+(?:([^"'\[:=][^"']*)|\[([^"'\[\]]*)\]))?""")
_TAG: Final = "tag:yaml.org,2002:"
_UNKNOWN: Final = object()


class _Parsed(NamedTuple):
    data: object = _UNKNOWN
    fault: str = ""


def from_file(m: Machine, path: Path, form: Format) -> object:
    text = m.project.read_text(path)
    parsed = _Parsed(fault="it is too large, or not UTF-8") if text is None else _parsed(text, form)
    if parsed.fault:
        note(m, f"what {path.name} holds is unknown, since {parsed.fault}")
    return _value(parsed.data, {})


def from_text(text: str, form: Format) -> object:
    return _value(_parsed(text, form).data, {})


def from_commented_json(text: str) -> object:
    bare = _COMMENT.sub(r"\1", text) if len(text) <= MAX_CHARACTERS else text
    return Opaque() if bare == text else from_text(bare, "json")


def note(m: Machine, message: str) -> None:
    """Says what was left unknown, unless it is a library that was tried with made-up arguments."""
    if m.script:
        m.note_limit(message)


def _data(text: str, form: Format) -> object:
    import json
    import tomllib

    if form == "json":
        return json.loads(text)
    if form == "toml":
        return tomllib.loads(text)
    return _options(text) if form == "options" else _yaml(text, form)


def _options(text: str) -> object:
    """Each value is a word or a list of words. Quotes and lists in lists are not followed."""
    found: dict[str, object] = {}
    for line in text.splitlines():
        code = _REMARK.sub("", line).strip()
        if not code or code.startswith(("[", "---")):
            continue
        if not (entry := _OPTION.fullmatch(code)):
            return _UNKNOWN
        key, word, listed = entry.groups()
        found[key] = listed.replace(",", " ").split() if listed is not None else word or "true"
    return found


@lru_cache(maxsize=256)
def _parsed(text: str, form: Format) -> _Parsed:
    if len(text) > MAX_CHARACTERS:
        return _Parsed(fault=f"it has more than {MAX_CHARACTERS:,} characters")
    try:
        data = _data(text, form)
        _measure(data, iter(range(MAX_VALUES)))
    except _TooLarge:
        return _Parsed(fault=f"it has more than {MAX_VALUES:,} values or {MAX_DEPTH} levels")
    except RecursionError:
        return _Parsed(fault="it is nested too deeply")
    except Exception:  # Besides its own errors, PyYAML raises several of Python's on a value that belies its tag.
        return _Parsed(fault=f"it is not valid {form.replace('omegaconf', 'yaml').upper()}")
    return _Parsed(data)


class _TooLarge(Exception):
    pass


def _measure(data: object, room: Iterator[int], depth: int = 0) -> None:
    """Takes plain data, or the nodes of a YAML document."""
    if next(room, None) is None or depth > MAX_DEPTH:
        raise _TooLarge
    inner = getattr(data, "value", data)
    if isinstance(inner, dict | list | tuple):
        for item in inner.values() if isinstance(inner, dict) else inner:
            _measure(item, room, depth + (not isinstance(item, tuple)))


def _yaml(text: str, form: Format) -> object:
    loader = _loader(form)(text)
    if (document := loader.get_single_node()) is None:
        return None
    # Merge keys are written out as the document is built, so it is measured first. A key and a pair count as values.
    _measure(document, iter(range(3 * MAX_VALUES)))
    return loader.construct_document(document)


@cache
def _loader(form: Format) -> type[yaml.SafeLoader]:
    import yaml

    # Not the loader in C, which overflows the stack on deep nesting.
    class Loader(yaml.SafeLoader):
        pass

    def number(loader: Loader, node: Any) -> object:
        # Programs often teach their loader this form, and PyYAML by itself takes it for a string.
        return loader.construct_yaml_float(node) if form != "yaml" else _UNKNOWN

    def flag(loader: Loader, node: Any) -> object:
        is_word = form == "yaml 1.2" and node.value.lower() not in ("true", "false")
        return node.value if is_word else loader.construct_yaml_bool(node)

    def integer(loader: Loader, node: Any) -> object:
        differs = form == "yaml 1.2" and _OLD_NUMBER.search(node.value)
        return loader.construct_yaml_int(node) if len(node.value) < 100 and not differs else _UNKNOWN

    def fixed(loader: Loader, node: Any) -> object:
        return tuple(loader.construct_sequence(node, deep=True))

    Loader.add_implicit_resolver("!exponent", _EXPONENT, list("-+0123456789"))
    Loader.add_constructor("!exponent", number)
    Loader.add_constructor(f"{_TAG}bool", flag)
    Loader.add_constructor(f"{_TAG}int", integer)
    Loader.add_constructor(f"{_TAG}python/tuple", fixed)
    Loader.add_multi_constructor("", lambda loader, tag, node: _UNKNOWN)
    return Loader


def _value(data: object, made: dict[int, object]) -> object:
    """An alias is the same object as its anchor."""
    if type(data) in CONSTANTS:
        return modelled(data)
    if id(data) in made and data is not _UNKNOWN:
        return made[id(data)]
    value: object = Opaque(free=True, harmless=True)
    if isinstance(data, dict) and len(data) <= MAX_ITEMS:
        value = Map((key, _value(item, made)) if type(key) in CONSTANTS else open_entry() for key, item in data.items())
    elif isinstance(data, list | tuple):
        items = tuple(_value(item, made) for item in data) if len(data) <= MAX_ITEMS else unknown_items()
        value = Seq(items) if isinstance(data, list) else items
    made[id(data)] = value
    return value


def open_entry() -> tuple[Gap, Gap]:
    """Stands in a dict for any other entries."""
    return Gap((Opaque(),)), Gap((Opaque(),))
