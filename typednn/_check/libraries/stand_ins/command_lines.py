"""What the libraries for command lines share. Each describes its options to `argparse`'s stand-in, which reads them.

Where that does not take the words, the library may have a syntax of its own, so the options are unknown and the words
are not refused.
"""

import dataclasses
import sys
from typing import Any

from typednn._check.configs.primitives import any_one, member_names, note, parameters_of
from typednn._check.libraries.primitives import (
    harmless_call,
    input_call,
    is_input,
    is_known,
    is_users,
    really,
    surely,
    unknown,
    varied,
)
from typednn._check.libraries.stand_ins import argparse
from typednn._check.libraries.stand_ins.pathlib import Path

MODULES = ()


def words_of(args: Any) -> Any:
    """A list of known length, or an unknown. None is the script's own. Words that a user might add are left out."""
    words = []
    for word in sys.argv[1:] if surely(args, None) else args:
        if is_known(word):
            words.append(word)
        elif not is_input(word):
            return unknown()
    return words if is_known(words) else unknown()


@really
def literal(word: str) -> object:
    """The Python value that a word spells, or else the word."""
    import ast
    import warnings

    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(word)
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return word


@really
def truth(word: str) -> object:
    if word.lower() not in ("1", "t", "y", "on", "yes", "true", "0", "f", "n", "off", "no", "false"):
        raise ValueError(word)
    return word.lower() in ("1", "t", "y", "on", "yes", "true")


@really
def spellings(name: str) -> object:
    """The flags of a name, with its own underscores and with dashes."""
    return sorted({f"--{name}", f"--{name.replace('_', '-')}"})


@really
def flags_in(words: list[str]) -> object:
    return [word.partition("=")[0] for word in words if word.startswith("--")]


def not_modelled(word: object) -> Any:
    return harmless_call("an option", word) if is_known(word) else input_call("an option", word)


def converter(kind: object) -> Any:
    """From a word to the value, for a `kind` of `configs/signatures.py`."""
    return {"int": int, "float": float, "str": str, "bool": truth, "path": Path}.get(str(kind), not_modelled)


class Parameter:
    """Has the fields of a `Hint` of `configs/signatures.py`."""

    name: str
    default: Any
    has_default: bool
    by_keyword: bool
    kind: str
    item: str
    cls: Any
    choices: Any
    extras: Any
    is_optional: bool
    classes: Any


def parameters(callee: object) -> Any:
    return parameters_of(callee, Parameter)


class _AsItIs:
    """Keeps argparse from converting a default that is a string."""

    def __init__(self, value: object) -> None:
        self.value = value


class Options:
    def __init__(self) -> None:
        self._parser = argparse.ArgumentParser(allow_abbrev=False)
        self._names: list[str] = []

    def value(self, name: str, flags: Any, convert: Any, default: Any, is_required: Any, **settings: Any) -> None:
        """With no flags, it is given by position."""
        self._names.append(name)
        if surely(default, str) and convert is not str:
            default = _AsItIs(default)
        elif surely(default, bool) and flags:
            default = varied(name.rpartition(".")[2], f"{flags[0]}={not default}", default, [not default])
        if flags:
            settings.update(dest=name, required=is_required)
        elif not is_required:
            settings.setdefault("nargs", "?")
        self._parser.add_argument(*flags or [name], type=convert, default=default, **settings)

    def switch(self, name: str, flags: Any, default: object, action: str = "store_true", **settings: Any) -> None:
        self._names.append(name)
        if flags:
            self._parser.add_argument(*flags, dest=name, action=action, default=default, **settings)

    def read(self, words: Any, takes_all: bool = True) -> Any:
        """The value of each option, and the words that are left over."""
        found, rest = self._parser._parsed(words, None, False)
        if is_known(found) and is_known(rest) and not (rest and takes_all):
            return {name: x.value if surely(x, _AsItIs) else x for name, x in vars(found).items()}, rest
        if is_known(words):
            not_followed(words)
        return {name: unknown() for name in self._names}, unknown()


def not_followed(words: Any) -> None:
    note(f"the arguments {' '.join(words)} were not understood, so the options are unknown")


def command(commands: Any, words: Any) -> Any:
    """The name that the first word picks, or with no words any of them; and the words for that command."""
    if is_known(words) and words:
        for name in (words[0], words[0].replace("-", "_")):
            if is_known(name in commands) and name in commands:
                return name, words[1:]
        not_followed(words)
        words = unknown()
    return any_one(commands), words


def start(component: Any, words: Any, call: Any) -> Any:
    """Goes down dicts, classes and objects to a function. `call` gives a result and the words left over."""
    for _ in range(4):
        if surely(component, dict):
            name, words = command(component, words)
            component = component[name]
        elif surely(component, type):
            component, words = call(component, words, False)
        elif is_known(parameters(component)):
            return call(component, words, True)[0]
        elif is_known(component) and (is_users(component) or not callable(component)) and member_names(component):
            name, words = command(member_names(component), words)
            component = getattr(component, name)
        else:
            break
    return component


def is_group(parameter: Any) -> bool:
    """Whether its own fields are options, as a dataclass's are."""
    return parameter.cls is not None and not parameter.is_optional and dataclasses.is_dataclass(parameter.cls)


def add_fields(
    options: Options, callee: Any, add: Any, default: Any = None, prefix: str = "", choose: Any = None
) -> Any:
    """Adds each parameter through `add`, and those of a group with its name before them.

    `default` is an object or a dict with other defaults, and `choose` picks the class of a group from a union.
    Gives a function that makes the call from the values.
    """
    listed = parameters(callee)
    if not is_known(listed) or prefix.count(".") > 4:
        return lambda values: unknown()
    makers = {}
    for each in listed:
        if each.name.startswith("*"):
            continue
        if surely(default, dict) and each.name in default:
            each.default, each.has_default = default[each.name], True
        elif not surely(default, (dict, None)):
            each.default, each.has_default = getattr(default, each.name), True
        if each.classes and choose:
            each.cls = choose(prefix + each.name, each)
            each.default = each.default if surely(each.default, each.cls) else None
        if is_group(each):
            cls = type(each.default) if surely(each.default, each.cls) else each.cls
            makers[each.name] = add_fields(options, cls, add, each.default, f"{prefix}{each.name}.", choose)
        else:
            add(options, prefix + each.name, each)
            makers[each.name] = _picker(prefix + each.name, each.kind)
    return lambda values: callee(**{name: make(values) for name, make in makers.items()})


def _picker(name: str, kind: str) -> Any:
    return lambda values: tuple(values[name]) if kind == "tuple" and surely(values[name], list) else values[name]
