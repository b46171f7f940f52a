"""Reads a Jupyter notebook as one Python script, in which no line has moved.

IPython's own transformer joins and drops lines, turns `%time x = f()` into a string, and leaves `cd data` to a later
step. So Python's parser leads here: only a line at which it stops is read as IPython's, and strings are never touched.
"""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Callable, Iterator
from keyword import iskeyword
from typing import Final, NamedTuple, TypeAlias

# Raises `SyntaxError` for text that is not Python.
Parser: TypeAlias = Callable[[str], object]

_MOST_MAGICS: Final = 500  # IPython's own limit for a cell.
# Cell magics under which the rest of the cell is Python, run with the notebook's own variables.
_PYTHON_CELL_MAGICS: Final = ("time", "timeit", "capture", "prun", "debug", "px", "memit")
_CELL_MAGIC: Final = re.compile(r"\s*%%(\w+)(?![\w?]).*")
_FIRST_PROMPT: Final = re.compile(r"^(>>>|In \[\d+\]:)( |$)", re.MULTILINE)
_PROMPT: Final = re.compile(r"^(>>>|\.\.\.|In \[\d+\]:| *\.{3,}:)( |$)", re.MULTILINE)
_ESCAPED: Final = re.compile(r"(?P<indent>\s*)(?:(?P<target>[^=#!%]+= *)(?=!|%\w)|(?=[!%?,;/]))(?P<command>.*)")
_HELP: Final = re.compile(r"(?P<indent>\s*)(?P<target>)(?P<command>[^#]*[\w*\]]\?\??)\s*(#.*)?")
# The magics that people write without their `%`.
_UNMARKED: Final = re.compile(
    r"(?P<indent>\s*)(?P<target>)(?P<command>(?:pip|conda|mamba|uv|cd|ls|ll|cat|cp|mv|rm|mkdir|rmdir|less|more|run|env|"
    r"matplotlib|load_ext|reload_ext|autoreload|config|tensorboard|time|timeit|who|whos|history) +[^\s=(].*)"
)
_RUNS_PYTHON: Final = re.compile(r"%? *(?:time|timeit|prun|memit|lprun) +(?:-[nrplsf] *[\w.]+ +|-[oqtc] +)*(.+)")


class Cell(NamedTuple):
    """`number` counts all cells from 1, and `source` is as the file has it: one string, or a list of them."""

    number: int
    source: str | list[str]

    @property
    def text(self) -> str:
        return re.sub(r"\r\n?", "\n", "".join(self.source)).removesuffix("\n") + "\n"


def code_cells(notebook: str) -> list[Cell]:
    """There are none in another language's kernel. Raises `ValueError` for anything but a notebook."""
    try:
        whole = json.loads(notebook)
        metadata = whole.get("metadata") or {}
        language = (metadata.get("kernelspec") or {}).get("language")
        language = language or (metadata.get("language_info") or {}).get("name") or "python"
        if "python" not in language.lower():
            return []
        numbered = enumerate(whole["cells"], 1)
        cells = [Cell(number, cell["source"]) for number, cell in numbered if cell["cell_type"] == "code"]
        return [cell for cell in cells if _is_python(cell.text)]
    except (AttributeError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"not a Jupyter notebook of format 4 ({error})") from error


def _is_python(cell: str) -> bool:
    magic = _CELL_MAGIC.match(cell)
    return not magic or magic[1] in _PYTHON_CELL_MAGICS


def as_python(cell: str, parse: Parser) -> str:
    """The cell in plain Python. Raises `SyntaxError` if IPython would."""
    cell = textwrap.dedent(cell)
    # Before IPython 9, only the first line's indentation counted.
    if indent := re.match(r"\n*([ \t]+)", cell):
        cell = re.sub(f"^{indent[1]}", "", cell, flags=re.MULTILINE)
    if _FIRST_PROMPT.search(cell) and _FIRST_PROMPT.match(cell.split("\n")[_stops_at(cell, parse) or 0]):
        cell = _PROMPT.sub("", cell)
    return without_magics(cell, parse, (_HELP, _ESCAPED, _UNMARKED))


def without_magics(text: str, parse: Parser, forms: tuple[re.Pattern[str], ...] = (_ESCAPED,)) -> str:
    """The text with Python for each line of one of the `forms`. Raises `SyntaxError` for any other fault."""
    lines = text.split("\n")
    for _ in range(_MOST_MAGICS):
        stop = _stops_at("\n".join(lines), parse)
        if stop is None:
            break
        # A quote or a bracket in a shell command is noticed by Python before the commands above it, or further down.
        found = ((at, form.fullmatch(lines[at])) for at in (stop, *range(stop)) for form in forms)
        first, magic = next(((at, magic) for at, magic in found if magic), (stop, None))
        if not magic:
            break
        last = first
        while lines[last].endswith("\\") and last + 1 < len(lines):
            last += 1
        command = " ".join(line.removesuffix("\\") for line in (magic["command"], *lines[first + 1 : last + 1]))
        statement = f"{magic['indent']}{magic['target'] or ''}{_python_for(command, parse)}"
        lines[first : last + 1] = [statement, *[""] * (last - first)]
    parse(text := "\n".join(lines))
    return text


def _stops_at(text: str, parse: Parser) -> int | None:
    """The index of the line at which Python stops."""
    try:
        parse(text)
    except SyntaxError as error:
        return min((error.lineno or 1) - 1, text.count("\n"))
    return None


def _python_for(command: str, parse: Parser) -> str:
    if (timed := _RUNS_PYTHON.fullmatch(command)) and _stops_at(timed[1], parse) is None:
        # `%timeit` runs its statement in a function, so what it assigns is gone afterwards.
        return re.sub(r"^[\w, ]+=(?!=) *", "", timed[1]) if "timeit " in command else timed[1]
    if command.startswith("%") and "(" in command:
        # It may run any code, so what it names is handed to unknown code.
        names = [name for name in re.findall(r"(?<![\w.%-])[^\W\d]\w*", command) if not iskeyword(name)]
        return f"get_ipython().run_line_magic({', '.join(names)})"
    return "get_ipython().run_line_magic()"


def places_in_file(notebook: str) -> Iterator[tuple[int, int]]:
    """For each line of the script, where the JSON string that holds it starts and ends in the notebook's text."""
    decoder, keys = json.JSONDecoder(), re.finditer(r'(?<!\\)"source"\s*:\s*', notebook)
    for cell in code_cells(notebook):
        start = next((key.end() for key in keys if decoder.raw_decode(notebook, key.end())[0] == cell.source), 0)
        places, place, end = [], (start, start), start
        for part in [cell.source] if isinstance(cell.source, str) else cell.source:
            opening = notebook.index('"', end)
            end = decoder.raw_decode(notebook, opening)[1]
            place = (opening, end)
            places += [place] * len(re.findall(r"\r\n?|\n", part))
        yield from [*places, place][: cell.text.count("\n")]
