"""How long `typednn check` and `typednn lsp` keep their user waiting.

    python -m benchmarks.check_speed SCRIPT [--pyrefly PROGRAM]

times one script of your choice, such as `mnist/main.py` of pytorch/examples. For Pyrefly to check shapes, install
pyrefly, pyrefly-torch-stubs and pyrefly-shape-extensions in an environment of their own and name its `pyrefly`.
"""

import argparse
import ast
import asyncio
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

from benchmarks import report
from benchmarks.checking import python_seconds
from benchmarks.commands import CHECK, COLD_MYPY, seconds
from benchmarks.harness import Bench, Row, row, take_turns
from benchmarks.twins import example_source, plain_source


def model_file(lines: int) -> str:
    """The classes of the GPT-2 example in plain torch, again and again under new names."""
    tree = ast.parse(plain_source(example_source("gpt2")))
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    source = ast.unparse(ast.Module(tree.body[: tree.body.index(classes[0])], []))
    for index in itertools.count():
        if source.count("\n") >= lines:
            break
        copy = ast.unparse(ast.Module([*classes], []))
        for node in classes:
            copy = copy.replace(node.name, f"{node.name}_{index}")
        source += f"\n\n{copy}\n"
    return source


def script_rows(script: Path, pyrefly: Path | None, rounds: int) -> Iterator[Row]:
    ours = partial(seconds, [*CHECK, script])
    yield row("check, one script", "mypy, cold", "s", take_turns(ours, partial(seconds, [*COLD_MYPY, script]), 3), 0.05)
    if pyrefly:
        stubs = next(pyrefly.parents[1].glob("lib/*/site-packages"))
        command = [pyrefly, "check", script, "--python-version=3.13", "--search-path", stubs]
        command += ["--python-interpreter-path", pyrefly.with_name("python")]
        yield row("check, one script", "Pyrefly", "s", take_turns(ours, partial(seconds, command), rounds), 1.5)


def growth(bench: Bench) -> Iterator[Row]:
    """The time to start is taken off both sides, or it would hide a cost that grows too fast."""
    lines = bench.pick(2000, 200)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"model{size}.py") for size in range(3)]
        for file, size in zip(files, (1, lines, 10 * lines), strict=True):
            file.write_text(model_file(size))
        samples = [[seconds([*CHECK, file]) for file in files] for _ in range(bench.pick(5, 1))]
    rounds = [(large - start, 10 * max(small - start, 0.001)) for start, small, large in samples]
    yield row(f"check, a file of {10 * lines:,} lines", "ten of a tenth the size", "s", rounds, 1.5)


def _edited(source: str, serial: int) -> str:
    """The file with a new mistake, so that an answer about an older text would be noticed."""
    return f"{source}\ntorch.ones(2) + torch.ones({serial + 3})\nEDIT = {serial}\n"


async def _in_turns(file: Path, source: str, edits: int, baseline: Callable[[int], float]) -> list[tuple[float, float]]:
    client = LanguageClient("benchmark", "1")
    answers: asyncio.Queue[lsp.PublishDiagnosticsParams] = asyncio.Queue()
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: answers.put_nowait(params))
    await client.start_io(sys.executable, "-m", "typednn", "lsp")
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    client.text_document_did_open(
        lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(file.as_uri(), "python", 0, source))
    )
    await asyncio.wait_for(answers.get(), 60)
    times = []
    for serial in range(1, edits + 1):
        change = lsp.TextDocumentContentChangeWholeDocument(_edited(source, serial))
        document = lsp.VersionedTextDocumentIdentifier(serial, file.as_uri())
        start = time.perf_counter()
        client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
        while (answer := await asyncio.wait_for(answers.get(), 60)).version != serial:
            continue
        times.append((time.perf_counter() - start, baseline(serial)))
        if not any(f"({serial + 3},)" in diagnostic.message for diagnostic in answer.diagnostics):
            raise RuntimeError(f"the server missed the mistake in edit {serial}: {answer}")
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()  # type: ignore[no-untyped-call]
    return times


def editor(bench: Bench) -> Iterator[Row]:
    """From an edit to its diagnostics. dmypy runs without the plugin; a quick run spares it the reading of torch."""
    source, edits = model_file(500), bench.pick(20, 2)
    with tempfile.TemporaryDirectory() as name:
        file = Path(name, "model.py")
        dmypy = partial(python_seconds, "-m", "mypy.dmypy", folder=file.parent)

        def after_edit(serial: int) -> float:
            file.write_text(_edited(source, serial))
            return dmypy("check", file.name)

        dmypy("start", "--timeout=600", "--", *bench.pick([], ["--no-site-packages", "--ignore-missing-imports"]))
        try:
            for warming in (-1, 0):
                after_edit(warming)
            rounds = asyncio.run(_in_turns(file, source, edits, after_edit))
        finally:
            dmypy("kill")
    yield row("lsp, after an edit to 500 lines", "dmypy", "s", rounds, 1.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("script", type=Path)
    parser.add_argument("--pyrefly", type=Path, metavar="PROGRAM")
    options = parser.parse_args()
    print(report.table(list(script_rows(options.script, options.pyrefly, 15)), judged=True))


if __name__ == "__main__":
    main()
