"""What a snapshot has to say, in the protocol's terms and at the positions of the texts that were checked."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Final

from lsprotocol import types as lsp
from pygls.workspace import PositionCodec

from typednn._check.report.findings import Finding, Span
from typednn._cli.editor.documents import Places
from typednn._cli.editor.session import Snapshot
from typednn._cli.fixes import Fix
from typednn._cli.formats import notes, shown_path, unchecked
from typednn._cli.tensors import describe, landmarks, reason
from typednn._rules.values import TensorValue

_MOST_ON_HOVER: Final = 6


class Answers:
    def __init__(self, snapshot: Snapshot, codec: PositionCodec) -> None:
        self.snapshot = snapshot
        self.places = Places(snapshot.moment.documents, snapshot.sources, codec)
        # Editors ask for fixes at every move of the cursor.
        self.fixes: dict[Finding, list[Fix]] = {}

    def findings(self) -> list[tuple[Finding, Path]]:
        """Each finding once, with one of the open files that lead to it."""
        found = ((one, path) for path, checked in self.snapshot.files.items() for one in checked.result.findings)
        return list({(one.span, one.code): (one, path) for one, path in found}.values())

    def diagnostic(self, finding: Finding) -> tuple[str, lsp.Diagnostic]:
        related = [lsp.DiagnosticRelatedInformation(self.places.location(span), note) for span, note in notes(finding)]
        where, error = self.places.location(finding.span), lsp.DiagnosticSeverity.Error
        return where.uri, lsp.Diagnostic(
            where.range, finding.message, error, finding.code, source="typednn", related_information=related
        )

    def remarks(self, path: Path) -> Iterator[tuple[str, lsp.Diagnostic]]:
        """What went unchecked in a file, and at its first line what spoilt its check elsewhere."""
        result = self.snapshot.files[path].result
        for kind, level, notice in unchecked(result):
            if notice.path == path and notice not in result.untried:
                where, message = self.places.line(path, notice.line), notice.message
            elif level == "error":
                where, message = self.places.line(path, 1), "{}:{}: {}".format(*notice)
            else:
                continue
            severity = lsp.DiagnosticSeverity.Hint if kind == "unreached" else lsp.DiagnosticSeverity.Information
            yield where.uri, lsp.Diagnostic(where.range, message, severity, kind, source="typednn")

    def hover(self, path: Path, uri: str, position: lsp.Position) -> tuple[str, lsp.Range] | None:
        result = self.snapshot.files[path].result
        spans = result.observed
        if not self.places.documents[path].is_notebook:
            spans = {span for span in spans if span.line - 1 <= position.line < span.end_line}
        near = {span: where.range for span in spans if (where := self.places.location(span)).uri == uri}
        around = [span for span, where in near.items() if where.start <= position < where.end]
        if not around:
            return None
        span = min(around, key=lambda span: (span.end_line, span.end_column, -span.line, -span.column))
        lines = [describe(result.values[span], _MOST_ON_HOVER) if result.values.get(span) else "unknown"]
        for why in list(dict.fromkeys(result.unknowns.get(span, ())))[:_MOST_ON_HOVER]:
            lines.append(f"{self._near(why.place, path)}: {reason(why)}" if why.place else reason(why))
        return "\n".join(lines), near[span]

    def hints(self, path: Path, uri: str) -> Iterator[lsp.InlayHint]:
        values, source = self.snapshot.files[path].result.values, self.snapshot.sources.get(path)
        for span, _ in landmarks(source, values) if source else []:
            where = self.places.location(span)
            if where.uri == uri and any(tensor != TensorValue() for tensor in values[span]):
                yield lsp.InlayHint(where.range.end, f": {describe(values[span])}", lsp.InlayHintKind.Type)

    def _near(self, place: Span, path: Path) -> str:
        return f"{shown_path(place.path, next(iter(self.snapshot.moment.folders), path.parent))}:{place.line}"
