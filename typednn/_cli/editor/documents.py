"""What the editor has open, and the way between its positions and the checker's."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types as lsp
from pygls.workspace import PositionCodec

from typednn._check.project.notebooks import as_python
from typednn._check.project.sources import Source, syntax_tree
from typednn._check.report.findings import Span
from typednn._cli.editor.half_typed import mended


class Part(NamedTuple):
    """A text file, or a cell of a notebook, under the address that the editor gave it."""

    uri: str
    text: str


@dataclass(frozen=True)
class Document:
    path: Path
    parts: tuple[Part, ...]
    is_notebook: bool = False

    @cached_property
    def content(self) -> str:
        """What the checker reads in place of the file."""
        texts = [_as_python_reads(part.text) for part in self.parts]
        if not self.is_notebook:
            return texts[0] if self.path.suffix.lower() == ".ipynb" else mended(texts[0])
        return json.dumps({"cells": [{"cell_type": "code", "source": _mended_cell(text)} for text in texts]})


def _as_python_reads(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def _mended_cell(text: str) -> str:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        as_python(text, syntax_tree)
        return text
    return mended(text)


class Places:
    """Positions in the `documents` as they were when `sources` were read from them."""

    def __init__(self, documents: Mapping[Path, Document], sources: Mapping[Path, Source], codec: PositionCodec):
        self.documents, self.sources, self._codec = documents, sources, codec

    def location(self, span: Span) -> lsp.Location:
        source, document = self.sources.get(span.path), self.documents.get(span.path)
        uri, first = document.parts[0].uri if document else span.path.as_uri(), 1
        if source and document and document.is_notebook:
            first, number = max((start for start in source.cells if start[0] <= span.line), default=(1, 1))
            uri = document.parts[number - 1].uri

        def position(line: int, offset: int) -> lsp.Position:
            return lsp.Position(
                line - first, self._codec.client_num_units(source.before(line, offset) if source else "")
            )

        return lsp.Location(uri, lsp.Range(position(span.line, span.column), position(span.end_line, span.end_column)))

    def line(self, path: Path, line: int) -> lsp.Location:
        start = self.location(Span(path, line, 0, line, 0))
        return lsp.Location(start.uri, lsp.Range(start.range.start, lsp.Position(start.range.start.line + 1, 0)))

    def find(self, uri: str) -> tuple[Path, str] | None:
        """The file that a part belongs to, and the part's text."""
        parts = ((path, part) for path, document in self.documents.items() for part in document.parts)
        return next(((path, part.text) for path, part in parts if part.uri == uri), None)


def moved_line(line: int, old: str, new: str) -> int | None:
    """Where a line, counted from 0, is after an edit. None if it lies between the first change and the last."""
    before, after = _as_python_reads(old).split("\n"), _as_python_reads(new).split("\n")
    if before[: line + 1] == after[: line + 1]:
        return line
    moved = line + len(after) - len(before)
    return moved if moved >= 0 and before[line:] == after[moved:] else None


def moved_range(where: lsp.Range, old: str, new: str) -> lsp.Range | None:
    first, last = moved_line(where.start.line, old, new), moved_line(where.end.line, old, new)
    if first is None or last is None:
        return None
    return lsp.Range(lsp.Position(first, where.start.character), lsp.Position(last, where.end.character))
