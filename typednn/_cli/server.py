"""`typednn check` as a language server. Each open file is checked as if it had been named on the command line."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple
from urllib.parse import quote

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from typednn._check.project.sources import Project
from typednn._check.report.findings import Finding, Notice, Report, Span
from typednn._cli import settings
from typednn._cli.checking import check
from typednn._cli.discovery import is_excluded
from typednn._cli.fixes import certain_fixes
from typednn._cli.formats import notes, notices
from typednn._cli.half_typed import mended
from typednn._cli.tensors import describe, landmarks
from typednn._rules.values import TensorValue

# Edits that pile up during a check are answered by one more check, not by one each.
_PAUSE_SECONDS: Final = 0.003
_MOST_ON_HOVER: Final = 6


class _Check(NamedTuple):
    project: Project
    report: Report


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("typednn", settings.version(), lsp.TextDocumentSyncKind.Full)
        self.checks: dict[Path, _Check] = {}
        self._changed: set[Path] = set()
        self._published: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None

    def path_of(self, uri: str) -> Path:
        """A file that was never saved is taken to lie at the top of the workspace."""
        return Path(to_fs_path(uri) or Path(self.workspace.root_path or Path.cwd(), quote(uri, safe="")))

    def uri_of(self, path: Path) -> str:
        return next((uri for uri in self.workspace.text_documents if self.path_of(uri) == path), path.as_uri())

    def note_changes(self, paths: Iterable[Path]) -> None:
        self._changed.update(paths)
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self.catch_up)

    def catch_up(self) -> None:
        """Checks again each open file that has changed or has read one that changed, and publishes the result."""
        changed, self._changed = self._changed, set()
        if not changed:
            return
        documents = self.workspace.text_documents.items()
        texts = {self.path_of(uri): mended(_as_python_reads(document.source)) for uri, document in documents}
        current = {path: done for path, done in self.checks.items() if changed.isdisjoint(done.project.sources)}
        self.checks = {path: current.get(path) or _check(path, texts) for path in texts}
        self._publish()
        workspace = self.client_capabilities.workspace
        if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    def findings(self) -> Iterable[tuple[Finding, Path]]:
        """Each finding once, with one of the open files that lead to it."""
        checks = self.checks.items()
        return {(one.span, one.code): (one, path) for path, (_, report) in checks for one in report.findings}.values()

    def values(self, path: Path) -> dict[Span, list[TensorValue]]:
        """What an open script passes into a file says more than the file's own check could, and takes its place."""
        values: dict[Span, list[TensorValue]] = defaultdict(list)
        for other, (_, report) in self.checks.items():
            for span, tensors in report.values.items():
                if span.path == path != other:
                    values[span] += tensors
        own = self.checks[path].report.values if path in self.checks else {}
        return {span: tensors for span, tensors in own.items() if span.path == path} | values

    def range_of(self, span: Span, project: Project) -> lsp.Range:
        source = project.load(span.path)

        def position(line: int, offset: int) -> lsp.Position:
            before = source.before(line, offset) if source else ""
            return lsp.Position(line - 1, self.workspace.position_codec.client_num_units(before))

        return lsp.Range(position(span.line, span.column), position(span.end_line, span.end_column))

    def diagnostic(self, finding: Finding, project: Project) -> lsp.Diagnostic:
        related = [
            lsp.DiagnosticRelatedInformation(lsp.Location(self.uri_of(span.path), self.range_of(span, project)), note)
            for span, note in notes(finding)
        ]
        where, error = self.range_of(finding.span, project), lsp.DiagnosticSeverity.Error
        return lsp.Diagnostic(
            where, finding.message, error, finding.code, source="typednn", related_information=related
        )

    def _publish(self) -> None:
        diagnostics: dict[str, list[lsp.Diagnostic]] = {uri: [] for uri in self.workspace.text_documents}
        for finding, checked in self.findings():
            diagnostic = self.diagnostic(finding, self.checks[checked].project)
            diagnostics.setdefault(self.uri_of(finding.span.path), []).append(diagnostic)
        for path, (_, report) in self.checks.items():
            diagnostics[self.uri_of(path)] += _unchecked(path, report)
        for uri in [*diagnostics, *self._published.difference(diagnostics)]:
            version = document.version if (document := self.workspace.text_documents.get(uri)) else None
            self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics.get(uri, []), version))
        self._published = set(diagnostics)


def _as_python_reads(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))


def _check(path: Path, texts: dict[Path, str]) -> _Check:
    try:
        chosen = settings.nearest(path)
    except settings.Refused as error:
        return _Check(Project(), Report(unreadable=[Notice(path, 1, str(error))]))
    project = Project(chosen.search_path, texts, shown=texts)
    project.load(path)
    return _Check(project, Report() if is_excluded(path, chosen) else check(project, [path], (), chosen))


def _report(path: Path, texts: dict[Path, str]) -> Report:
    return _check(path, texts).report


def _unchecked(path: Path, report: Report) -> Iterator[lsp.Diagnostic]:
    for kind, notice in notices(report):
        line, message = (notice.line, notice.message) if notice.path == path else (1, "{}:{}: {}".format(*notice))
        where = lsp.Range(lsp.Position(line - 1, 0), lsp.Position(line, 0))
        yield lsp.Diagnostic(where, message, lsp.DiagnosticSeverity.Information, kind, source="typednn")


server: Final = Server()


@server.feature(lsp.INITIALIZED)
def _watch_files(_: lsp.InitializedParams) -> None:
    workspace = server.client_capabilities.workspace
    if workspace and workspace.did_change_watched_files and workspace.did_change_watched_files.dynamic_registration:
        watchers = [lsp.FileSystemWatcher("**/*.py"), lsp.FileSystemWatcher("**/pyproject.toml")]
        options = lsp.DidChangeWatchedFilesRegistrationOptions(watchers)
        registration = lsp.Registration("files", lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        server.client_register_capability(lsp.RegistrationParams([registration]))


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def _edited(params: lsp.DidChangeTextDocumentParams) -> None:
    path = server.path_of(params.text_document.uri)
    server.checks.pop(path, None)
    server.note_changes([path])


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
def _opened(params: lsp.DidOpenTextDocumentParams) -> None:
    _start_over(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def _saved(params: lsp.DidSaveTextDocumentParams) -> None:
    _start_over(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: lsp.DidCloseTextDocumentParams) -> None:
    server.note_changes([server.path_of(params.text_document.uri)])


@server.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _changed_on_disk(params: lsp.DidChangeWatchedFilesParams) -> None:
    for change in params.changes:
        if change.type == lsp.FileChangeType.Changed and change.uri.endswith(".py"):
            server.note_changes([server.path_of(change.uri)])
        else:
            _start_over(change.uri)


def _start_over(uri: str) -> None:
    """For a change that may bear on any file: new settings, or a module that an import did not find before."""
    server.checks.clear()
    server.note_changes([server.path_of(uri)])


def _tensors_in(document: lsp.TextDocumentIdentifier) -> tuple[Path, Project, dict[Span, list[TensorValue]]]:
    server.catch_up()
    path = server.path_of(document.uri)
    return path, server.checks[path].project if path in server.checks else Project(), server.values(path)


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def _hover(params: lsp.HoverParams) -> lsp.Hover | None:
    _, project, values = _tensors_in(params.text_document)
    near = {span: server.range_of(span, project) for span in values if span.line - 1 <= params.position.line}
    around = [span for span, where in near.items() if where.start <= params.position < where.end]
    if not around:
        return None
    innermost = min(around, key=lambda span: (span.end_line, span.end_column, -span.line, -span.column))
    text = describe(values[innermost], _MOST_ON_HOVER)
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.PlainText, text), near[innermost])


@server.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
def _inlay_hints(params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
    path, project, values = _tensors_in(params.text_document)
    source = project.load(path) if values else None
    hints = [
        lsp.InlayHint(server.range_of(span, project).end, f": {describe(values[span])}", lsp.InlayHintKind.Type)
        for span, _ in (landmarks(source, values) if source else ())
        if any(tensor != TensorValue() for tensor in values[span])
    ]
    return [hint for hint in hints if params.range.start <= hint.position <= params.range.end]


@server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, lsp.CodeActionOptions([lsp.CodeActionKind.QuickFix]))
def _quick_fixes(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    server.catch_up()
    path, asked = server.path_of(params.text_document.uri), params.range
    actions = []
    for finding, checked in server.findings():
        if (
            finding.span.path == path
            and finding.span.line - 1 <= asked.end.line
            and asked.start.line < finding.span.end_line
        ):
            project, report = server.checks[checked]
            for fix in certain_fixes(finding, project, report, partial(_report, checked)):
                change = lsp.TextEdit(server.range_of(fix.span, project), fix.text)
                edit = lsp.WorkspaceEdit({server.uri_of(fix.span.path): [change]})
                fixed = [server.diagnostic(finding, project)]
                actions.append(lsp.CodeAction(fix.title, lsp.CodeActionKind.QuickFix, fixed, edit=edit))
    return actions
