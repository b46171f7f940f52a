"""How the language server bears a long session on a file of your choice.

    python -m benchmarks.check_editor PROJECT FILE [--edits N]

opens FILE, of the project in the folder PROJECT, and edits it in the server's memory only. Each edit adds a new mistake
at the end. It prints how long that mistake takes to be published, how long a hover takes meanwhile, and the server's
memory. With --type-fast it does not wait for the project's scripts between edits.
"""

import argparse
import asyncio
import statistics
import sys
import time
from pathlib import Path

import psutil  # type: ignore[import-untyped]
from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

_EVERYWHERE = lsp.Range(lsp.Position(0, 0), lsp.Position(1_000_000, 0))


def _with_mistake(source: str, size: int) -> str:
    if "__main__" in source:
        return f"{source}\nimport torch\ntorch.ones(2) + torch.ones({size})\n"
    mistake = f"    def forward(self, x):\n        return torch.ones(2) + torch.ones({size})\n"
    return f"{source}\nimport torch\nclass Edited(torch.nn.Module):\n{mistake}"


async def session(project: Path, file: Path, edits: int, waits: bool) -> None:
    client = LanguageClient("benchmark", "1")
    published: asyncio.Queue[lsp.PublishDiagnosticsParams] = asyncio.Queue()
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(sys.executable, "-m", "typednn", "lsp")
    [server] = psutil.Process().children()
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities(), root_uri=project.as_uri()))
    uri, source = file.as_uri(), file.read_text()
    document = lsp.TextDocumentIdentifier(uri)
    client.text_document_did_open(lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "python", 0, source)))
    await client.text_document_inlay_hint_async(lsp.InlayHintParams(document, _EVERYWHERE))

    def now() -> tuple[float, float]:
        return time.perf_counter(), sum(server.cpu_times()[:2])

    times: dict[str, list[tuple[float, float]]] = {"a hover": [], "the mistake": [], "the scripts too": []}

    def note(what: str, start: tuple[float, float]) -> None:
        times[what].append((now()[0] - start[0], now()[1] - start[1]))

    for edit in range(1, edits + 1):
        change, start = lsp.TextDocumentContentChangeWholeDocument(_with_mistake(source, edit + 2)), now()
        version = lsp.VersionedTextDocumentIdentifier(edit, uri)
        client.text_document_did_change(lsp.DidChangeTextDocumentParams(version, [change]))
        await client.text_document_hover_async(lsp.HoverParams(document, lsp.Position(0, 0)))
        note("a hover", start)
        while not any(
            f"({edit + 2},)" in x.message for x in (await asyncio.wait_for(published.get(), 120)).diagnostics
        ):
            continue
        note("the mistake", start)
        if waits:
            await client.text_document_inlay_hint_async(lsp.InlayHintParams(document, _EVERYWHERE))
            note("the scripts too", start)
        if edit == 1 or edit % max(1, edits // 5) == 0:
            print(f"after {edit} edits: {server.memory_info().rss / 2**20:.0f} MiB", flush=True)
    for what, samples in times.items():
        if samples:
            wall, cpu = map(statistics.median, zip(*samples, strict=True))
            print(f"{what}: {wall:.2f} s, and {cpu:.2f} s of the server's CPU (medians)")
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()  # type: ignore[no-untyped-call]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("--edits", type=int, default=10)
    parser.add_argument("--type-fast", action="store_true")
    options = parser.parse_args()
    asyncio.run(session(options.project.resolve(), options.file.resolve(), options.edits, not options.type_fast))


if __name__ == "__main__":
    main()
