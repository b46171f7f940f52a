"""Picks a file of the project for a script that must be told where its settings are, and was not.

The script is first followed with unknown settings. If it loads them from the path in one of its options, the keys that
it then asks for are compared with those of the project's files, and the best match is tried as that option's value.

    settings = yaml.safe_load(open(args.config))    # Unknown, and seen to come from --config.
    net = Net(**settings["model"])                  # "model" and "data" are asked for,
    data = load(settings["data"])                   # so configs/small.yaml is tried, and environment.yml is not.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

from typednn._check.configs import formats
from typednn._check.machine import Machine, Option
from typednn._check.project.listing import files_under
from typednn._check.project.nodes import walk
from typednn._check.project.sources import Source
from typednn._check.values.objects import Map, Opaque
from typednn._rules.patterns import pattern

_SUFFIXES: Final = {"json": (".json",), "toml": (".toml",)}
_YAML_KEY: Final = pattern(r"(?m)^([A-Za-z_][\w-]*)[ \t]*:")
_MOST_FILES: Final = 200
# Of the keys that were asked for, or else of the file's own, the share that must match.
_LEAST_SHARE: Final = 0.7


class _Unread(NamedTuple):
    option: Option
    settings: Opaque
    form: formats.Format


def required_word(m: Machine, name: object, flag: object) -> object:
    """The value of an option that must be given, and was not."""
    if type(name) is not str or type(flag) is not str:
        return Opaque("str", free=True, harmless=True)
    word = m.lasting((name, "word"), Opaque("str", free=True, harmless=True, is_true=True))
    if m.script:
        m.externals.setdefault(("required", word), (name, Option(flag, (word,), m.place)))
    return m.chosen.get(name, word)


def note_unread(m: Machine, settings: Opaque, form: formats.Format) -> None:
    word = settings
    while word.parent:
        word = word.parent
    named = [(name, option) for name, option in m.options.items() if any(word is x for x in option.others)]
    found = named[0] if named else m.externals.get(("required", word))
    if m.script and type(found) is tuple:
        m.externals.setdefault(("unread", found[0]), _Unread(found[1], settings, form))


def lacks_words(m: Machine) -> bool:
    """Whether the script has asked for an option that must be given, or for the settings that an option names."""
    return any(type(key) is tuple and key[0] in ("required", "unread") for key in m.externals)


def chosen_files(m: Machine) -> dict[str, object]:
    """The file to try for each such option. Files that go together are taken to share a folder."""
    chosen: dict[str, object] = {}
    folder = None
    for key, unread in list(m.externals.items()):
        if type(unread) is _Unread and type(key) is tuple and m.script:
            top = m.project.top(m.script)
            ranked = [path for _, path in sorted(_matches(m, top, unread)) if folder in (None, path.parent)]
            if ranked:
                folder = ranked[0].parent
                chosen[key[1]] = ranked[0].relative_to(top).as_posix()
                m.options[key[1]] = unread.option
    return chosen


def _matches(m: Machine, top: Path, unread: _Unread) -> Iterator[tuple[tuple[float, int], Path]]:
    """The files that fit, each with a rank. Of two that fit as well, the shorter is likelier to be quick."""
    sources = [source for source in (m.script, *m.modules) if source and source not in m.models]
    sources = [source for source in sources if not m.project.is_installed(source.path)]
    asked = _asked(unread.settings) - _keys_written(sources)
    words = set() if len(asked) > 1 else _words_in_code(sources)
    paths = files_under(m.project, top, _SUFFIXES.get(unread.form, (".yaml", ".yml")))
    for _, path in zip(range(_MOST_FILES), paths, strict=False):
        text = m.project.read_text(path) or ""
        keys = _keys(text, unread.form) if len(text) <= formats.MAX_CHARACTERS else set()
        if len(keys) > 1 and (not words or asked <= keys):
            share = len(keys & words) / len(keys) if words else len(keys & asked) / max(len(asked), 1)
            if share >= _LEAST_SHARE:
                yield (-share, len(text)), path


def _asked(settings: Opaque) -> set[str]:
    """The keys by which the unknown was indexed."""
    keys = [key for key in settings.derived if type(key) is tuple and len(key) == 2 and key[0] == "item"]
    return {key[1] for key in keys if type(key[1]) is str}


def _keys_written(sources: list[Source]) -> set[object]:
    targets = (x for source in sources for x in walk(source.tree) if type(x) is ast.Subscript)
    return {x.slice.value for x in targets if type(x.ctx) is ast.Store and type(x.slice) is ast.Constant}


def _words_in_code(sources: list[Source]) -> set[str]:
    """For settings that were put in another object before they were used."""
    return {word for source in sources for word in re.findall(r"""[."'](\w+)""", source.text)}


def _keys(text: str, form: formats.Format) -> set[str]:
    if form not in _SUFFIXES:
        return set(_YAML_KEY.findall(text))
    tree = formats.from_text(text, form)
    return {key for key in tree if type(key) is str} if type(tree) is Map else set()
