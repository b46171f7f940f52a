"""The language server, in a process of its own, as pytest-lsp's client meets it."""

import ast
import os
import sys
from pathlib import Path

import pytest
import pytest_lsp
from lsprotocol import types as lsp

from tests.command.programs import FIXED_MODEL, MODEL, SCRIPT, WRONG
from typednn._cli.editor.half_typed import mended

ROOT = Path(__file__).parents[2]
EVERYWHERE = lsp.Range(lsp.Position(0, 0), lsp.Position(1000, 0))
SERVER = pytest_lsp.ClientServerConfig(
    [sys.executable, "-m", "typednn", "lsp"], server_env=os.environ | {"PYTHONPATH": str(ROOT)}
)


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder

    def document(self, name):
        return lsp.TextDocumentIdentifier(name if ":" in name else (self.folder / name).as_uri())

    def open(self, name, text):
        item = lsp.TextDocumentItem(self.document(name).uri, "python", 0, text)
        self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))

    def edit(self, name, text):
        document = lsp.VersionedTextDocumentIdentifier(1, self.document(name).uri)
        change = lsp.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))

    async def hints(self, name):
        hints = await self.client.text_document_inlay_hint_async(lsp.InlayHintParams(self.document(name), EVERYWHERE))
        return {(hint.position.line, hint.position.character): hint.label for hint in hints}

    async def hover(self, name, line, character):
        params = lsp.HoverParams(self.document(name), lsp.Position(line, character))
        return (hover := await self.client.text_document_hover_async(params)) and hover.contents.value

    async def diagnostics(self, name):
        await self.hints(name)  # Whatever the server had to publish comes before its answer.
        return list(self.client.diagnostics[self.document(name).uri])

    async def fixed(self, name, text):
        """The text after each quick fix on offer."""
        params = lsp.CodeActionParams(self.document(name), EVERYWHERE, lsp.CodeActionContext([]))
        results, lines = [], text.splitlines(keepends=True)
        for action in await self.client.text_document_code_action_async(params):
            [edit] = action.edit.changes[self.document(name).uri]
            start, end = (len("".join(lines[: at.line])) + at.character for at in (edit.range.start, edit.range.end))
            results.append(text[:start] + edit.new_text + text[end:])
        return results


@pytest_lsp.fixture(config=SERVER)
async def client(lsp_client: pytest_lsp.LanguageClient):
    await lsp_client.initialize_session(lsp.InitializeParams(lsp.ClientCapabilities()))
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
def editor(client, tmp_path):
    return Editor(client, tmp_path)


@pytest.mark.asyncio
async def test_a_finding_arrives_unasked_with_its_origin_and_leaves_when_fixed(editor):
    editor.open("model.py", MODEL)
    await editor.client.wait_for_notification(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    [diagnostic] = await editor.diagnostics("model.py")
    assert (diagnostic.code, str(diagnostic.range)) == ("device-mismatch", "12:15-12:25")
    assert str(diagnostic.related_information[0].location.range) == "10:17-10:30"
    editor.edit("model.py", FIXED_MODEL)
    assert await editor.diagnostics("model.py") == []


@pytest.mark.asyncio
async def test_hover_and_hints_show_what_an_open_script_passes_in(editor):
    editor.open("model.py", FIXED_MODEL)
    editor.open("train.py", SCRIPT)
    assert await editor.hints("train.py") == {(4, 3): ": cuda float32 (8, 2)"}
    assert await editor.hover("model.py", 11, 20) == "cuda float32 (8, 4)"
    assert await editor.hover("model.py", 0, 0) is None


@pytest.mark.asyncio
async def test_a_script_is_checked_again_when_its_import_changes(editor):
    (editor.folder / "model.py").write_text(FIXED_MODEL.replace("Linear(4", "Linear(5"))
    editor.open("train.py", SCRIPT)
    assert [diagnostic.code for diagnostic in await editor.diagnostics("model.py")] == ["shape-mismatch"]

    (editor.folder / "model.py").write_text(FIXED_MODEL)
    change = lsp.FileEvent(editor.document("model.py").uri, lsp.FileChangeType.Changed)
    editor.client.workspace_did_change_watched_files(lsp.DidChangeWatchedFilesParams([change]))
    assert await editor.diagnostics("model.py") == []

    editor.open("model.py", FIXED_MODEL)
    await editor.hints("train.py")
    editor.edit("model.py", FIXED_MODEL.replace("2", "3"))
    assert await editor.hints("train.py") == {(4, 3): ": cuda float32 (8, 3)"}
    editor.client.text_document_did_close(lsp.DidCloseTextDocumentParams(editor.document("model.py")))
    assert await editor.hints("train.py") == {(4, 3): ": cuda float32 (8, 2)"}


@pytest.mark.asyncio
async def test_an_unsaved_half_typed_file_with_wide_characters(editor):
    editor.open("untitled:1", "import torch\r\nx = torch.ones(\r\n'😀'; torch.ones(2) + torch.ones(3)\r\ndef f(")
    assert [str(diagnostic.range) for diagnostic in await editor.diagnostics("untitled:1")] == ["2:6-2:35"]


@pytest.mark.asyncio
async def test_a_half_typed_move_raises_no_alarm(editor):
    editor.open("a.py", "import torch\nnet = torch.nn.Linear(2, 2)\nnet.to(\nnet(torch.ones(2).cuda())\n")
    assert await editor.diagnostics("a.py") == []


@pytest.mark.asyncio
async def test_wrong_settings_are_shown_and_the_server_goes_on(editor):
    (editor.folder / "pyproject.toml").write_text("[tool.typednn]\nexclud = []\n")
    editor.open("a.py", WRONG)
    assert "no setting 'exclud'" in (await editor.diagnostics("a.py"))[0].message
    (editor.folder / "pyproject.toml").write_text("")
    editor.client.text_document_did_save(lsp.DidSaveTextDocumentParams(editor.document("a.py")))
    assert (await editor.diagnostics("a.py"))[0].code == "shape-mismatch"


def test_a_file_parses_at_every_keystroke_of_any_line():
    lines = (MODEL + "\nif True:\n    layers = [\n        nn.Linear(2, 2),\n        nn.ReLU(),\n    ]\n").split("\n")
    for number, line in enumerate(lines[:-2]):
        for typed in range(len(line) - len(line.lstrip()) + 1, len(line) * (not line.endswith("["))):
            text = mended("\n".join([*lines[:number], line[:typed], *lines[number + 1 :]]))
            assert ast.parse(text) and text.count("\n") == len(lines) - 1
