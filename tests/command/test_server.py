"""The language server, in a process of its own, as pytest-lsp's client meets it."""

import ast
import asyncio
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
        await self.hints(name)  # A hover does not wait for the check.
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
            for edit in action.edit.changes.get(self.document(name).uri, ()):
                ends = (edit.range.start, edit.range.end)
                start, end = (len("".join(lines[: at.line])) + at.character for at in ends)
                results.append(text[:start] + edit.new_text + text[end:])
        return results


@pytest_lsp.fixture(config=SERVER)
async def client(lsp_client: pytest_lsp.LanguageClient, tmp_path):
    folders = [lsp.WorkspaceFolder(tmp_path.as_uri(), "project")]
    await lsp_client.initialize_session(lsp.InitializeParams(lsp.ClientCapabilities(), workspace_folders=folders))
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
    editor.open("train.py", SCRIPT)
    assert await editor.fixed("model.py", MODEL) == [FIXED_MODEL]
    editor.edit("model.py", FIXED_MODEL)
    assert await editor.diagnostics("model.py") == []


@pytest.mark.asyncio
async def test_hover_and_hints_show_what_scripts_pass_in_though_they_are_not_open(editor):
    for name, text in {"nets/model.py": "", "tools/train.py": SCRIPT.replace("from model", "from nets.model")}.items():
        (editor.folder / name).parent.mkdir()
        (editor.folder / name).write_text(text)
    editor.open("nets/model.py", FIXED_MODEL)
    assert await editor.hover("nets/model.py", 11, 20) == "cuda float32 (8, 4)"
    assert await editor.hover("nets/model.py", 0, 0) is None

    text = text.replace("(8,", "(int(sys.argv[1]),")
    (editor.folder / "tools/train.py").write_text(f"import sys; {text}")
    (editor.folder / "pyproject.toml").write_text("[[tool.typednn.runs]]\nscript = 'tools/train.py'\nargs = ['5']\n")
    editor.client.text_document_did_save(lsp.DidSaveTextDocumentParams(editor.document("nets/model.py")))
    assert await editor.hover("nets/model.py", 11, 20) == "cuda float32 (5, 4)"
    editor.open("tools/train.py", f"import sys; {text}")
    assert await editor.hints("tools/train.py") == {(4, 3): ": cuda float32 (5, 2)"}


@pytest.mark.asyncio
async def test_each_address_is_answered_as_it_was_given_and_hover_says_why(editor):
    for name in ("file:///c%3A/project/a.py", "my project/a.py", "c#/a.py"):
        editor.open(name, WRONG)
        assert len(await editor.diagnostics(name)) == 1
        assert await editor.hover(name, 1, 0) == "cpu float32 (2,)"
    editor.edit(name, "import torch, elsewhere\nx = elsewhere.read()\ny = torch.tensor(x)\n")
    assert "a.py:2: its shape is unknown: elsewhere.read" in await editor.hover(name, 2, 0)


@pytest.mark.asyncio
async def test_a_notebook_is_served_cell_by_cell(editor):
    texts = {"cell:1": "%cd data\nimport torch\nx = torch.ones(2)", "cell:2": "y = torch.ones(2).cuda()\ny + x"}
    cells = [lsp.NotebookCell(lsp.NotebookCellKind.Code, uri) for uri in texts]
    whole = lsp.NotebookDocument(editor.document("a.ipynb").uri, "jupyter-notebook", 0, cells)
    items = [lsp.TextDocumentItem(uri, "python", 0, text) for uri, text in texts.items()]
    editor.client.notebook_document_did_open(lsp.DidOpenNotebookDocumentParams(whole, items))
    [diagnostic] = await editor.diagnostics("cell:2")
    assert str(diagnostic.range) == "1:0-1:5" and diagnostic.related_information[0].location.uri == "cell:1"
    assert await editor.fixed("cell:2", texts["cell:2"]) == [texts["cell:2"] + ".to(y.device)"]

    end = lsp.Position(2, 17)
    typed = [lsp.TextDocumentContentChangePartial(lsp.Range(end, end), ".cuda()")]
    content = lsp.NotebookDocumentCellContentChanges(lsp.VersionedTextDocumentIdentifier(1, "cell:1"), typed)
    change = lsp.NotebookDocumentChangeEvent(cells=lsp.NotebookDocumentCellChanges(text_content=[content]))
    version = lsp.VersionedNotebookDocumentIdentifier(1, whole.uri)
    editor.client.notebook_document_did_change(lsp.DidChangeNotebookDocumentParams(version, change))
    assert await editor.diagnostics("cell:2") == [] and await editor.hints("cell:1") == {(2, 1): ": cuda float32 (2,)"}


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


# A server in which the check of a script that says so goes on until it is stale.
ENDLESS = """
import time
from typednn._check.search import analysis
from typednn._cli import main
check_script = analysis.check_script
def endless(project, source, *arguments, **options):
    while "endless" in source.text:
        project.stop_if_stale()
        time.sleep(0.01)
    return check_script(project, source, *arguments, **options)
analysis.check_script = endless
main(["lsp"])
"""


@pytest_lsp.fixture(config=pytest_lsp.ClientServerConfig([sys.executable, "-c", ENDLESS], server_env=SERVER.server_env))
async def slow_client(lsp_client: pytest_lsp.LanguageClient):
    await lsp_client.initialize_session(lsp.InitializeParams(lsp.ClientCapabilities()))
    yield
    await lsp_client.shutdown_session()


@pytest.mark.asyncio
async def test_a_slow_script_holds_up_neither_hover_nor_the_edited_file_nor_the_next_edit(slow_client, tmp_path):
    editor = Editor(slow_client, tmp_path)
    editor.open("model.py", FIXED_MODEL)
    editor.open("train.py", SCRIPT)
    await editor.hints("train.py")
    editor.edit("train.py", f"# endless\n{SCRIPT}")
    hover = await slow_client.text_document_hover_async(
        lsp.HoverParams(editor.document("train.py"), lsp.Position(5, 0))
    )
    assert (hover.contents.value, str(hover.range)) == ("cuda float32 (8, 2)", "5:0-5:3")
    editor.edit("model.py", MODEL)
    while not slow_client.diagnostics[editor.document("model.py").uri]:
        await asyncio.wait_for(slow_client.wait_for_notification(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS), 60)
    editor.edit("train.py", SCRIPT.replace("8", "7"))
    assert await editor.hover("model.py", 11, 20) == "cuda float32 (7, 4)"


def test_a_file_parses_at_every_keystroke_of_any_line():
    lines = (MODEL + "\nif True:\n    layers = [\n        nn.Linear(2, 2),\n        nn.ReLU(),\n    ]\n").split("\n")
    for number, line in enumerate(lines[:-2]):
        for typed in range(len(line) - len(line.lstrip()) + 1, len(line) * (not line.endswith("["))):
            text = mended("\n".join([*lines[:number], line[:typed], *lines[number + 1 :]]))
            assert ast.parse(text) and text.count("\n") == len(lines) - 1
