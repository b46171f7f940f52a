"""What a check has to say: its findings, the values that it saw, and how much it could cover."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, NamedTuple

from typednn._rules.values import TensorValue

CODES: Final = {
    "device-mismatch": "Two things that must be on one device are not",
    "shape-mismatch": "A shape or size is not the one wanted",
    "dtype-mismatch": "An element type is not the one wanted",
    "discarded-move": "The copy that a move returns is dropped",
}


class Span(NamedTuple):
    """A stretch of source, counted as `ast` counts: lines from 1, columns in UTF-8 bytes from 0."""

    path: Path
    line: int
    column: int
    end_line: int
    end_column: int

    @classmethod
    def of(cls, path: Path, node: ast.expr | ast.stmt | ast.arg) -> Span:
        return cls(path, node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0)


class Call(NamedTuple):
    """The place from which `function` was called."""

    span: Span
    function: str


@dataclass(frozen=True)
class Finding:
    """A mistake. `origin` is where the offending value was made, and `trace` starts with the outermost call."""

    span: Span
    code: str
    message: str
    origin: Span | None = None
    trace: tuple[Call, ...] = ()


class Notice(NamedTuple):
    """Why a file, or a part of one, was not checked."""

    path: Path
    line: int
    message: str


@dataclass
class Report:
    """The result of a check. Ops are counted by their place in the source, however often they are reached."""

    findings: list[Finding] = field(default_factory=list)
    files: int = 0
    ops_checked: int = 0
    ops_unknown: int = 0
    unreadable: list[Notice] = field(default_factory=list)
    limits: list[Notice] = field(default_factory=list)
    internal_errors: list[Notice] = field(default_factory=list)
    # The tensors seen at names, parameters and expressions. Filled only for the files in `Project.shown`.
    values: dict[Span, list[TensorValue]] = field(default_factory=dict)
