"""tyro."""

from typing import Any

from typednn._check.libraries.primitives import is_known, really, surely, unknown
from typednn._check.libraries.stand_ins.command_lines import (
    Options,
    add_fields,
    command,
    converter,
    parameters,
    spellings,
    words_of,
)

_state = {"has_own_commands": False}


def _add(options: Options, name: str, each: Any) -> None:
    flags, kind = spellings(name), each.kind
    if kind == "none" and surely(each.default, (int, float, str)):
        kind = type(each.default).__name__
    if kind == "bool" and surely(each.default, bool) and not each.is_optional:
        group, dot, last = name.rpartition(".")
        options.switch(name, flags, each.default)
        options.switch(name, spellings(f"{group}{dot}no_{last}"), each.default, "store_false")
        return
    convert = converter(each.item or kind)
    if each.is_optional:
        convert = _or_none(convert)
    settings = {"nargs": "*"} if kind in ("list", "tuple") else {"choices": each.choices}
    options.value(name, flags, convert, each.default, not each.has_default, **settings)


def _or_none(convert: Any) -> Any:
    return lambda word: None if is_known(word) and word == "None" else convert(word)


@really
def _hyphenated(name: str) -> object:
    import re

    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_", "-", name).lower()


def _by_command(classes: Any) -> Any:
    return {_hyphenated(cls.__name__): cls for cls in classes}


def subcommand(*about: object, **settings: object) -> Any:
    """It gives a member of a union another name or other defaults, which the union then no longer shows."""
    _state["has_own_commands"] = True
    return unknown()


def cli(f: Any, args: Any = None, default: Any = None, return_unknown_args: bool = False, **settings: object) -> Any:
    words = words_of(args)
    if surely(f, tuple) and surely(default, None) and not _state["has_own_commands"]:
        if all(is_known(parameters(each)) for each in f):
            name, words = command(_by_command(f), words)
            f = _by_command(f)[name]
    if not is_known(parameters(f)):
        return unknown()

    def choose(name: str, each: Any) -> Any:
        """A word such as `model:small` picks the class of a field."""
        classes = _by_command(each.classes)
        for short, cls in classes.items() if is_known(words) else ():
            if (word := f"{_hyphenated(name)}:{short}") in words:
                words.remove(word)
                return cls
        if each.has_default:
            return type(each.default) if is_known(words) and surely(each.default, each.classes) else None
        return classes[command(classes, [])[0]]

    options = Options()
    make = add_fields(options, type(default) if surely(default, f) else f, _add, default, choose=choose)
    values, rest = options.read(words, takes_all=not return_unknown_args)
    return (make(values), rest) if return_unknown_args else make(values)


def subcommand_cli_from_dict(subcommands: Any, args: Any = None, **settings: object) -> Any:
    name, words = command(subcommands, words_of(args))
    return cli(subcommands[name], words)


def overridable_config_cli(configs: Any, args: Any = None, **settings: object) -> Any:
    name, words = command(configs, words_of(args))
    default = configs[name][1]
    return cli(type(default), words, default)
