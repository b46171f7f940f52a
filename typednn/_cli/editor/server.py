"""The protocol's side of the server. It never waits for a check in progress, and an edit ends that check."""

from __future__ import annotations

import asyncio
import gc
import os
import threading
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Final
from urllib.parse import quote, unquote

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path
from pygls.workspace import TextDocument

from typednn._check.project.disk import Disk
from typednn._check.project.sources import Stale
from typednn._cli import settings
from typednn._cli.editor.answers import Answers
from typednn._cli.editor.documents import Document, Part, moved_line, moved_range
from typednn._cli.editor.session import Moment, Session, Snapshot
from typednn._cli.tasks import free_old_trees

# Edits that pile up are answered by one check, not by one each.
_PAUSE_SECONDS: Final = 0.003
# What ends this soon is waited for: a first result is not shown, and a hover gets the newest shapes.
_PATIENCE_SECONDS: Final = 0.15
# A hover in a file that was just opened has no older shapes to fall back on.
_FIRST_PATIENCE_SECONDS: Final = 0.8
_ROUNDS_PER_COLLECTION: Final = 4
_WATCHED: Final = "**/*.{py,toml,yaml,yml,json}"


class Server(LanguageServer):
    def __init__(self) -> None:
        cells = lsp.NotebookDocumentFilterWithCells([lsp.NotebookCellLanguage("python")])
        notebooks = lsp.NotebookDocumentSyncOptions([cells])
        super().__init__("typednn", settings.version(), lsp.TextDocumentSyncKind.Full, notebooks)
        self.session = Session()
        self.checker = ThreadPoolExecutor(1)
        # Of the last round that was finished, and what the round in progress has found so far.
        self.answers: Answers | None = None
        self.early: Answers | None = None
        self.is_current = asyncio.Event()
        self.is_current.set()
        self._documents: dict[Path, Document] = {}
        self._disk = Disk()
        self._round: asyncio.Task[None] | None = None
        self._rounds = 0
        self._published: set[str] = set()

    def path_of(self, uri: str) -> Path:
        """A file that was never saved, or is on another kind of machine, is taken to lie in the workspace."""
        path = to_fs_path(uri)
        if path and os.path.isabs(path):
            return Path(os.path.abspath(path))
        return Path(next(iter(self.folders()), Path.cwd()), quote(uri, safe="")[-200:])

    def folders(self) -> list[Path]:
        uris = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        return [Path(path) for path in map(to_fs_path, uris) if path and os.path.isabs(path)]

    def text_of(self, uri: str) -> str | None:
        document = self.workspace.text_documents.get(unquote(uri))
        return document.source if document else None

    def check_soon(self, edited: str | None = None) -> None:
        self.drop_the_round()
        self._disk, self.early = Disk(), None
        self.is_current.clear()
        self._round = asyncio.create_task(self._check(self._disk, edited))

    def drop_the_round(self) -> None:
        self._disk.make_stale()
        if self._round:
            self._round.cancel()

    async def current(self, patience: float | None = None) -> Answers | None:
        """The answers for the texts as they are now, if they come in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while not self.is_current.is_set():
                    await self.is_current.wait()
        return self.answers if self.is_current.is_set() else None

    async def _check(self, disk: Disk, edited: str | None) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        loop = asyncio.get_running_loop()
        # A document that has not changed keeps the content that was worked out for it.
        self._documents = {
            new.path: self._documents[new.path] if self._documents.get(new.path) == new else new for new in self._open()
        }
        moment = Moment(self._documents, self.folders(), disk)

        deadline = loop.time() + _PATIENCE_SECONDS

        def on_early(snapshot: Snapshot) -> None:
            loop.call_soon_threadsafe(loop.call_at, deadline, self._show_early, snapshot)

        try:
            path = self.path_of(edited) if edited else None
            snapshot = await loop.run_in_executor(self.checker, self.session.check, moment, path, on_early)
            self.answers = Answers(snapshot, self.workspace.position_codec)
            self._publish(self.answers, [])
        except Exception:
            self.answers = None
            self.window_log_message(lsp.LogMessageParams(lsp.MessageType.Error, traceback.format_exc()))
            self.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Error, "typednn failed; see its log"))
        finally:
            self._rounds += 1
            if self._rounds % _ROUNDS_PER_COLLECTION == 0:
                self.checker.submit(free_old_trees)
        self.early = None
        self.is_current.set()
        workspace = self.client_capabilities.workspace
        if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    def _open(self) -> Iterator[Document]:
        cells = set()
        for notebook in self.workspace.notebook_documents.values():
            cells |= {unquote(cell.document) for cell in notebook.cells}
            code = [cell.document for cell in notebook.cells if cell.kind == lsp.NotebookCellKind.Code]
            if parts := tuple(Part(uri, text) for uri in code if (text := self.text_of(uri)) is not None):
                path = self.path_of(notebook.uri)
                yield Document(path.with_name(path.name.removesuffix(".ipynb") + ".ipynb"), parts, is_notebook=True)
        for key, document in self.workspace.text_documents.items():
            if key not in cells:
                yield Document(self.path_of(document.uri), (Part(document.uri, document.source),))

    def _show_early(self, snapshot: Snapshot) -> None:
        """Until the scripts are done, what they found before stays where its lines have gone."""
        if snapshot.moment.disk is not self._disk or self.is_current.is_set():
            return
        self.early, kept = Answers(snapshot, self.workspace.position_codec), []
        if old := self.answers:
            for path, checked in old.snapshot.files.items():
                findings = checked.late if path in snapshot.files else checked.result.findings
                kept += [moved for finding in findings if (moved := self._moved(old, *old.diagnostic(finding)))]
                if path not in snapshot.files:
                    kept += [moved for remark in old.remarks(path) if (moved := self._moved(old, *remark))]
        self._publish(self.early, kept)

    def _moved(self, old: Answers, uri: str, diagnostic: lsp.Diagnostic) -> tuple[str, lsp.Diagnostic] | None:
        before, now = old.places.find(uri), self.text_of(uri)
        if before and now is not None:
            if not (where := moved_range(diagnostic.range, before[1], now)):
                return None
            diagnostic.range = where
        return uri, diagnostic

    def _publish(self, answers: Answers, kept: list[tuple[str, lsp.Diagnostic]]) -> None:
        files = answers.snapshot.files
        found = [answers.diagnostic(finding) for finding, _ in answers.findings()]
        found += [remark for path in files for remark in answers.remarks(path)]
        diagnostics: dict[str, list[lsp.Diagnostic]] = {
            part.uri: [] for path in files for part in answers.places.documents[path].parts
        }
        for uri, new in found + kept:
            listed = diagnostics.setdefault(uri, [])
            if not any((old.range, old.code) == (new.range, new.code) for old in listed):
                listed.append(new)
        for uri in [*diagnostics, *self._published.difference(diagnostics)]:
            version = document.version if (document := self.workspace.text_documents.get(unquote(uri))) else None
            self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics.get(uri, []), version))
        self._published = set(diagnostics)


server: Final = Server()


def serve() -> None:
    import_module("typednn._check.search.analysis")
    threading.stack_size(64 * 2**20)  # The interpreter recurses as deeply as the code that it follows.
    # The protocol's classes stay for good, and collecting while a check runs finds little to free.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        server.start_io()
    finally:
        server.drop_the_round()


@server.feature(lsp.INITIALIZED)
def _watch_files(_: lsp.InitializedParams) -> None:
    workspace = server.client_capabilities.workspace
    if workspace and workspace.did_change_watched_files and workspace.did_change_watched_files.dynamic_registration:
        options = lsp.DidChangeWatchedFilesRegistrationOptions([lsp.FileSystemWatcher(_WATCHED)])
        registration = lsp.Registration("files", lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        server.client_register_capability(lsp.RegistrationParams([registration]))


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
def _opened(params: lsp.DidOpenTextDocumentParams) -> None:
    server.check_soon(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def _edited(params: lsp.DidChangeTextDocumentParams) -> None:
    server.check_soon(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def _saved(params: lsp.DidSaveTextDocumentParams) -> None:
    server.session.forget_the_layout()
    server.check_soon(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def _closed(_: lsp.DidCloseTextDocumentParams) -> None:
    server.check_soon()


@server.feature(lsp.NOTEBOOK_DOCUMENT_DID_OPEN)
def _notebook_opened(params: lsp.DidOpenNotebookDocumentParams) -> None:
    _expect_small_edits(params.cell_text_documents)
    server.check_soon(params.notebook_document.uri)


@server.feature(lsp.NOTEBOOK_DOCUMENT_DID_CHANGE)
def _notebook_edited(params: lsp.DidChangeNotebookDocumentParams) -> None:
    cells = params.change.cells
    if cells and (cells.structure or cells.text_content):
        _expect_small_edits((cells.structure and cells.structure.did_open) or ())
        server.check_soon(params.notebook_document.uri)


@server.feature(lsp.NOTEBOOK_DOCUMENT_DID_CLOSE)
def _notebook_closed(_: lsp.DidCloseNotebookDocumentParams) -> None:
    server.check_soon()


def _expect_small_edits(cells: Sequence[lsp.TextDocumentItem]) -> None:
    """A cell's changes come as ranges, though a file's come whole."""
    for cell in cells:
        server.workspace.text_documents[unquote(cell.uri)] = TextDocument(
            cell.uri, cell.text, cell.version, position_codec=server.workspace.position_codec
        )


@server.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _changed_on_disk(params: lsp.DidChangeWatchedFilesParams) -> None:
    # A training run writes logs all the time, and they must not keep ending the round.
    paths = [server.path_of(change.uri) for change in params.changes]
    if any(path.suffix in (".py", ".toml") for path in paths):
        server.session.forget_the_layout()
        server.check_soon()
    elif any(map(server.session.has_looked_at, paths)):
        server.check_soon()


@server.feature(lsp.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def _folders_changed(_: lsp.DidChangeWorkspaceFoldersParams) -> None:
    server.check_soon()


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
async def _hover(params: lsp.HoverParams) -> lsp.Hover | None:
    """While a check runs, a line that has not changed is answered from the one before."""
    uri, now = params.text_document.uri, server.text_of(params.text_document.uri)
    is_known = server.answers and server.answers.places.find(uri)
    await server.current(_PATIENCE_SECONDS if is_known else _FIRST_PATIENCE_SECONDS)
    for answers in (server.answers, server.early):
        if now is None or not answers or not (found := answers.places.find(uri)):
            continue
        path, then = found
        line = moved_line(params.position.line, now, then)
        if line is None or path not in answers.snapshot.files:
            continue
        if hover := answers.hover(path, uri, lsp.Position(line, params.position.character)):
            return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.PlainText, hover[0]), moved_range(hover[1], then, now))
    return None


@server.feature(lsp.TEXT_DOCUMENT_INLAY_HINT)
async def _inlay_hints(params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
    uri, answers = params.text_document.uri, await server.current()
    if not answers or not (found := answers.places.find(uri)):
        return []
    return [hint for hint in answers.hints(found[0], uri) if params.range.start <= hint.position <= params.range.end]


@server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, lsp.CodeActionOptions([lsp.CodeActionKind.QuickFix]))
async def _quick_fixes(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    answers, asked, actions = await server.current(), params.range, []
    if not answers:
        return []
    for finding, path in answers.findings():
        uri, diagnostic = answers.diagnostic(finding)
        where = diagnostic.range
        if uri != params.text_document.uri or where.start.line > asked.end.line or where.end.line < asked.start.line:
            continue
        if finding not in answers.fixes:
            work = server.checker.submit(server.session.fixes, answers.snapshot, path, finding)
            try:
                answers.fixes[finding] = await asyncio.wrap_future(work)
            except Stale:
                return []
        for fix in answers.fixes[finding]:
            place = answers.places.location(fix.span)
            edit = lsp.WorkspaceEdit({place.uri: [lsp.TextEdit(place.range, fix.text)]})
            actions.append(lsp.CodeAction(fix.title, lsp.CodeActionKind.QuickFix, [diagnostic], edit=edit))
    return actions
