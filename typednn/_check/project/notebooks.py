"""Reads a Jupyter notebook as one Python script."""

import json
import re
from collections.abc import Iterator
from typing import Final

# Cell magics under which the rest of the cell is still Python, run with the notebook's own variables.
_PYTHON_CELL: Final = re.compile(r"\s*(?!\s|%%)|\s*%%(time|capture|prun)\b")
_TIMED: Final = re.compile(r"^([ \t]*(?:[\w, ]+= *)?)%time +", re.MULTILINE)
_MAGIC: Final = re.compile(
    r"^(?P<indent>[ \t]*)"
    r"(?:(?P<target>[\w, ]+= *)?(?:%%?[a-zA-Z]|!(?!=))|\?|[\w.]+\?\??$|(?:pip|conda|cd|ls) +[\w./~-])"
    r"(?:.*\\\n)*.*",
    re.MULTILINE,
)


def code_cells(content: bytes) -> Iterator[tuple[int, str]]:
    """The number and text of each cell of Python. Raises `ValueError` for anything but a notebook."""
    try:
        for number, cell in enumerate(json.loads(content)["cells"], 1):
            if cell["cell_type"] == "code" and _PYTHON_CELL.match(text := "".join(cell["source"])):
                yield number, re.sub(r"\r\n?", "\n", text).removesuffix("\n") + "\n"
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"not a Jupyter notebook of format 4 ({error})") from error


def without_magics(cell: str) -> str:
    """The cell with plain Python for each of IPython's own lines. No line moves."""

    def passed_over(magic: re.Match[str]) -> str:
        statement = f"{magic['target']}get_ipython()" if magic["target"] else "pass"
        return f"{magic['indent']}{statement}" + "\n" * magic[0].count("\n")

    return _MAGIC.sub(passed_over, _TIMED.sub(r"\1", cell))
