"""The command lines with which a project's own documents and shell scripts start a script. They are read, never run.

    model=small                                         # scripts/train.sh
    python -u train.py --config configs/$model.yaml \\
        --seed $1 > train.log

gives `--config configs/small.yaml`. It is not *whole*, since `--seed` was left out with the value that was to come.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Final, NamedTuple

from typednn._check.configs import files
from typednn._check.machine import Machine
from typednn._check.project.listing import files_under
from typednn._check.project.sources import Project, Source
from typednn._rules.patterns import pattern

_SUFFIXES: Final = (".md", ".rst", ".sh", ".slurm", ".sbatch")
_HELP: Final = frozenset({"-h", "--help"})
_MOST_FILES: Final = 200
_MOST_COMMANDS: Final = 32
_MOST_CHARACTERS: Final = 4_000
_LINE: Final = pattern(r"(?:.*\\[ \t]*\n)*.*\n?")
_LAUNCHER: Final = pattern(r"(?i)\b(?:python[\d.]*\}?|torchrun|deepspeed|accelerate launch|uv run)\s")
_ASSIGNMENT: Final = pattern(r"""\s*(?:(?:export )?(\w+)=|for (\w+) in )("[^"]*"|'[^']*'|[^\s;]*)""")
_VARIABLE: Final = pattern(r"\$(\w+)|\$\{(\w+)(?::[-=]([^{}]*))?\}")
# What the reader or the shell is to fill in: <your data>, [NAME], {name}, ${...}, $(...) and an ellipsis.
_BLANK: Final = pattern(r"<[^<>]*>|\[[A-Za-z][^\[\],]*\]|\$?\{[^{}:]*\}|\$\([^()]*\)|\$[\w@*]*|\.\.\.")
_OPTIONAL: Final = pattern(r"\[-[^\[\]]*\]")
_SIGN: Final = "$"


class Command(NamedTuple):
    # A file's path, as it is written or as `-m` means it.
    script: PurePosixPath
    words: tuple[str, ...]
    path: Path
    line: int
    is_whole: bool = True


def commands_for(m: Machine, script: Source) -> list[Command]:
    """Each once, with the whole ones first, and otherwise in the order of the nearest files."""
    project, top = m.project, m.project.top(script)
    by_name = project.shared_result(("commands", top), lambda: _commands_by_name(project, top))
    meant = (command for command in by_name.get(script.path.name, ()) if _means(project, top, command, script))
    found: dict[tuple[str, ...], Command] = {}
    for command in islice(meant, _MOST_COMMANDS):
        written = [_without_missing_settings(m, word) for word in command.words]
        if words := _without_blanks(written):
            is_whole = not any(_SIGN in word for word in written)
            found.setdefault(words, command._replace(words=words, is_whole=is_whole))
    return sorted(found.values(), key=lambda command: not command.is_whole)


def _means(project: Project, top: Path, command: Command, script: Source) -> bool:
    """It is started in the document's folder or in one above, or else in one that the reader is told to go to."""
    parts = tuple(part for part in command.script.parts if part not in ("/", "..") and _SIGN not in part)
    paths = (folder.joinpath(*parts) for folder in command.path.parents if folder.is_relative_to(top))
    if path := next(filter(project.is_file, paths), None):
        return path == script.path
    return script.path.is_relative_to(command.path.parent) and script.path.parts[-len(parts) :] == parts


def _without_missing_settings(m: Machine, word: str) -> str:
    """In their place, `samples` may find a file that the project has."""
    flag, equals, name = word.rpartition("=")
    return f"{flag}{equals}{_SIGN}" if files.is_missing(m, name) else word


def _commands_by_name(project: Project, top: Path) -> dict[str, list[Command]]:
    by_name: dict[str, list[Command]] = {}
    for path in islice(files_under(project, top, _SUFFIXES), _MOST_FILES):
        for command in _commands_in(path, (project.read_text(path) or "").replace("\r\n", "\n")):
            by_name.setdefault(command.script.name, []).append(command)
    return by_name


def _commands_in(path: Path, text: str) -> Iterator[Command]:
    variables: dict[str, str] = {}

    def filled(found: re.Match[str]) -> str:
        return variables.get(found[1] or found[2], found[3] or _SIGN)

    number = 1
    for line in _LINE.findall(text):
        first, number = number, number + line.count("\n")
        if len(line) > _MOST_CHARACTERS or line.lstrip().startswith("#"):
            continue
        line = re.sub(r"\\[ \t]*\n", " ", line)
        if launcher := _LAUNCHER.search(line):
            words = _words(_VARIABLE.sub(filled, line[launcher.end() :]))
            if (start := _start(words)) and _HELP.isdisjoint(words):
                yield Command(*start, path, first)
        elif assignment := _ASSIGNMENT.match(line):
            value = _VARIABLE.sub(filled, assignment[3].strip("\"'"))
            is_plain = "`" not in value and "(" not in value and len(value) < _MOST_CHARACTERS
            variables[assignment[1] or assignment[2]] = value if is_plain else _SIGN


def _words(line: str) -> list[str]:
    """Up to where the shell's command ends, or the code within a sentence."""
    code = _OPTIONAL.sub("", re.split(r"`|</|\s#|\s\d>|\s\(", line)[0])
    reader = shlex.shlex(_BLANK.sub(_SIGN, code), posix=True, punctuation_chars=";<>|&")
    reader.whitespace_split, reader.commenters = True, ""
    words: list[str] = []
    try:
        for word in reader:
            if word and not word.strip(reader.punctuation_chars):
                break
            if word.strip() or not word:
                words.append(_SIGN if words and _stands_for_a_value(words[-1], word) else word)
    except ValueError:  # A quote is never closed.
        return []
    return words


def _stands_for_a_value(flag: str, word: str) -> bool:
    """As in `--step STEP`, `--step STEP_COUNT` and `--step ""`."""
    if not flag.startswith("-") or "=" in flag:
        return False
    is_shouted = word.isupper() and "_" in word and word.replace("_", "").isalpha()
    return not word or is_shouted or word.lower() == flag.lstrip("-").replace("-", "_")


def _start(words: list[str]) -> tuple[PurePosixPath, tuple[str, ...]] | None:
    """The script, and what follows it. A launcher's own options come before."""
    for at, word in enumerate(words):
        if word.endswith(".py"):
            return PurePosixPath(word), tuple(words[at + 1 :])
        if at and words[at - 1] == "-m" and not word.startswith(("torch.", "accelerate.", "pdb")):
            return PurePosixPath(word.replace(".", "/") + ".py"), tuple(words[at + 1 :])
    return None


def _without_blanks(words: list[str]) -> tuple[str, ...]:
    """A path may keep its blank, and is then that of no file. Any other goes, together with its flag."""
    kept: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        if _SIGN not in word or "/" in word:
            kept.append(word)
        elif kept[-1:] == [before] and before.startswith("-") and "=" not in before + word:
            kept.pop()
    return tuple(kept)
