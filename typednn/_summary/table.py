"""The result of `summary`, as text and as HTML."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple


class Row(NamedTuple):
    layer: str
    kind: str
    device: str
    dtype: str
    output: str
    weights: str


_HEADINGS = Row("Layer", "Type", "Device", "Dtype", "Output", "Weights")


class Summary:
    """A table of a model's layers. `weights` and `trainable_weights` count each tied weight once."""

    def __init__(self, rows: Sequence[Row], footer: Sequence[str], weights: int, trainable_weights: int) -> None:
        self._rows = rows
        self._footer = footer
        self.weights = weights
        self.trainable_weights = trainable_weights

    def __repr__(self) -> str:
        return "\n".join([as_text(self._rows), *self._footer])

    def _repr_html_(self) -> str:
        body = "".join(_html_row(row, "td") for row in self._rows)
        footer = "<br>".join(map(escape, self._footer))
        return f"<table><thead>{_html_row(_HEADINGS, 'th')}</thead><tbody>{body}</tbody></table><p>{footer}</p>"


def as_text(rows: Sequence[Row]) -> str:
    cells = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in (_HEADINGS, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    heading, *lines = (
        "  ".join([*map(str.ljust, row[:-1], widths), row[-1].rjust(widths[-1])]).rstrip() for row in cells
    )
    rule = "-" * len(heading)
    return "\n".join([heading, rule, *lines, rule])


def in_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.{0 if unit == 'B' else 1}f} {unit}"
        count /= 1024
    return f"{count:,.1f} TiB"


def _html_row(row: Row, tag: str) -> str:
    sides = ["left"] * (len(row) - 1) + ["right"]
    cells = (f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>' for cell, side in zip(row, sides, strict=True))
    return f"<tr>{''.join(cells)}</tr>"
