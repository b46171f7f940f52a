"""Makes a file that is being typed parse, so that the rest of it can still be checked."""

import re
from collections.abc import Iterator
from keyword import iskeyword
from typing import Final

from typednn._check.project.sources import syntax_tree

_MOST_BROKEN_LINES: Final = 8
# Python may notice a missing bracket or body only some lines further down.
_LINES_SEARCHED: Final = 12
_START: Final = re.compile(r"(?P<indent>\s*)(?P<target>[\w., ]+(?=[-+*/@]?=(?!=)))?")


def mended(text: str) -> str:
    """The text with each broken statement replaced by a call of unknown code, or as it was if that does not help."""
    lines = text.split("\n")
    broken = _broken_line(lines)
    for _ in range(_MOST_BROKEN_LINES):
        if broken is None:
            break
        best, furthest = lines, broken
        for first, attempt in _attempts(lines, min(broken, len(lines))):
            if (reached := _broken_line(attempt)) is None:
                return "\n".join(attempt)
            # Of several open brackets Python names the last, so an error above the change is progress too.
            if reached > furthest or (reached <= first and best is lines):
                best, furthest = attempt, reached
        if best is lines:
            break
        lines, broken = best, furthest
    return text


def _broken_line(lines: list[str]) -> int | None:
    try:
        syntax_tree("\n".join(lines))
    except SyntaxError as error:
        return error.lineno or 1
    except (ValueError, RecursionError, MemoryError):
        pass  # Not a matter of one line. The check says so.
    return None


def _attempts(lines: list[str], broken: int) -> Iterator[tuple[int, list[str]]]:
    nearest_first = reversed(range(max(0, broken - _LINES_SEARCHED), broken))
    for index in sorted(nearest_first, key=lambda at: lines[at].count("(") <= lines[at].count(")")):
        for end in sorted({index + 1, _end_of_statement(lines, index)}) if lines[index].strip() else ():
            for stand_in in _stand_ins(" ".join(lines[index:end])):
                yield index, [*lines[:index], stand_in, *[""] * (end - index - 1), *lines[end:]]


def _end_of_statement(lines: list[str], first: int) -> int:
    """Going by indentation, since the brackets may not match."""
    depth = len(lines[first]) - len(lines[first].lstrip())
    another = re.compile(rf"\s{{0,{depth}}}[^\s)\]}}#]")
    return next((index for index in range(first + 1, len(lines)) if another.match(lines[index])), len(lines))


def _stand_ins(line: str) -> list[str]:
    """What a line may be about to become. All that it names is handed to unknown code, as it may be about to change."""
    start = _START.match(line)
    assert start is not None
    names = re.findall(r"(?<![\w.])[^\W\d]\w*(?:\.[^\W\d]\w*)*", line)
    owners = [name.rpartition(".")[0] or name for name in names if not any(map(iskeyword, name.split(".")))]
    indent, call = start["indent"], f"_half_typed({', '.join(owners)})"
    if header := re.match(r"\s*(?:async +)?(def|class) +([^\W\d]\w*)?", line):
        opening = f"{indent}{header[1]} {header[2] or '_half_typed'}():"
        return [opening, f"{opening} {call}"]
    statements = [f"{start['target']}= {call}"] if start["target"] else []
    statements += ["return " * line.lstrip().startswith("return") + call, f"{call},", f"if {call}:"]
    return [f"{line} pass"] * line.rstrip().endswith(":") + [indent + statement for statement in statements]
