"""Python Fire."""

import shlex
from typing import Any

from typednn._check.configs.primitives import callers_names, member_names
from typednn._check.libraries.primitives import is_known, really, surely, unknown
from typednn._check.libraries.stand_ins.command_lines import (
    Options,
    flags_in,
    literal,
    not_followed,
    parameters,
    spellings,
    start,
    words_of,
)


@really
def _has_bare_words(word: str) -> object:
    return any(mark in word for mark in ",[({#")


def _value(word: Any) -> Any:
    """Fire also reads `[a, b]` as a list of strings, which is left unknown."""
    value = literal(word)
    return unknown() if is_known(value) and surely(value, str) and _has_bare_words(word) else value


def _call(callee: Any, words: Any, is_last: bool) -> Any:
    listed = parameters(callee)
    if not is_known(listed):
        return callee(**unknown()), unknown()
    own = {each.name: each for each in listed if not each.name.startswith("*")}
    named = [flag[2:].replace("-", "_") for flag in flags_in(words)] if is_known(words) else []
    options = Options()
    for name, each in own.items():
        options.value(name, spellings(name), _value, each.default, not each.has_default, nargs="?", const=True)
        if f"no{name}" in named:
            options.switch(name, spellings(f"no{name}"), each.default, "store_false")
    for name in named if listed and listed[-1].name == "**" else ():
        if name not in own and name[2:] not in own:
            options.value(name, spellings(name), _value, None, False, nargs="?", const=True)
    values, rest = options.read(words, takes_all=False)
    if not is_known(rest):
        return callee(**{**unknown(), **values}), rest
    if not is_last:
        return callee(**values), rest
    free = [
        name for name, each in own.items() if name not in named and f"no{name}" not in named and not each.by_keyword
    ]
    if len(rest) > len(free) or any(word.startswith("-") and not word[1:2].isdigit() for word in rest):
        not_followed(words)
        return callee(**unknown()), rest
    values.update(zip(free, map(_value, rest), strict=False))
    return callee(**values), []


def Fire(component: Any = None, command: Any = None, *others: object, **settings: object) -> Any:
    if surely(component, None):
        component = {name: callers_names()[name] for name in member_names(None)}
    return start(component, words_of(shlex.split(command) if surely(command, str) else command), _call)
