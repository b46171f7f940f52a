"""tyro."""

from typing import Any

from typednn._check.libraries.primitives import is_known, surely, unknown
from typednn._check.libraries.stand_ins.command_lines import (
    Options,
    add_fields,
    command,
    converter,
    parameters,
    spellings,
    words_of,
)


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


def cli(f: Any, args: Any = None, default: Any = None, return_unknown_args: bool = False, **settings: object) -> Any:
    if not is_known(parameters(f)):
        return unknown()
    options = Options()
    make = add_fields(options, type(default) if surely(default, f) else f, _add, default)
    values, rest = options.read(words_of(args), takes_all=not return_unknown_args)
    return (make(values), rest) if return_unknown_args else make(values)


def subcommand_cli_from_dict(subcommands: Any, args: Any = None, **settings: object) -> Any:
    name, words = command(subcommands, words_of(args))
    return cli(subcommands[name], words)
