"""The `typednn` command. Each subcommand imports what it needs, so that `check` never waits for torch."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from typednn._cli.settings import Refused


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    passed_on: list[str] = []
    if words[:1] == ["check"] and "--" in words:
        words, passed_on = words[: words.index("--")], words[words.index("--") + 1 :]
    parser = _parser()
    options, others = parser.parse_known_args(words)
    # argparse leaves over the paths that follow an option.
    if others and (options.command != "check" or any(word.startswith("-") for word in others)):
        hint = "; a script's own arguments go after --" if options.command == "check" else ""
        parser.error(f"unrecognized arguments: {' '.join(others)}{hint}")
    try:
        if options.command == "check":
            return _check([*options.paths, *others] or ["."], passed_on, options.format, options.show)
        return _run(options.program, options.module) if options.command == "run" else _serve()
    except Refused as error:
        parser.exit(2, f"typednn: error: {error}\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("typednn", description="Finds device, shape and dtype mistakes in torch code.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    check = commands.add_parser(
        "check",
        usage="typednn check [--format FORMAT] [--show] [PATH ...] [-- ARGS]",
        help="find mistakes by reading the source; nothing is run",
        description="Finds mistakes by reading the source; nothing is run. ARGS are the arguments of a script.",
        epilog="Exit status 0: no findings, 1: findings, 2: could not check.",
    )
    check.add_argument("paths", nargs="*", metavar="PATH", help="a file, folder or notebook (default: .)")
    check.add_argument("--format", choices=("text", "json", "github", "sarif"), default="text", help="default: text")
    check.add_argument("--show", action="store_true", help="print the source with its tensors beside each line")

    run = commands.add_parser(
        "run",
        usage="typednn run SCRIPT [ARGS]\n       typednn run -m MODULE [ARGS]",
        help="run a program on a simulated CUDA device",
        description="Runs a program as python would, on a simulated CUDA device. The exit status is the program's.",
    )
    run.add_argument("-m", dest="module", action="store_true", help="run a module, as python -m does")
    run.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)

    about = "serve the findings and shapes of `check` to an editor, on standard input and output"
    lsp = commands.add_parser("lsp", help=about, description=about)
    lsp.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)  # Some editors add it unasked.
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *unused: object) -> None:
        from typednn._cli.settings import version

        print(f"typednn {version()}")
        parser.exit()


def _check(names: Sequence[str], arguments: Sequence[str], format: str, show: bool) -> int:
    from typednn._check.project.sources import Project
    from typednn._cli import checking, discovery, formats, settings, tensors

    if show and format != "text":
        raise Refused(f"--show prints text, so it cannot be used with --format {format}")
    paths = [Path(os.path.abspath(name)) for name in names]
    chosen = settings.nearest(Path(os.path.commonpath(paths)))
    files = discovery.files_at(paths, chosen)
    project = Project([*chosen.search_path, *filter(os.path.isdir, paths)], shown=set(files if show else ()))
    # Syntax trees are millions of objects that all stay, and Python would look through them again and again.
    gc.set_threshold(200_000, 20, 1_000)
    report = checking.check(project, files, arguments, chosen)

    listing = [tensors.listing(source, report) for file in files if show and (source := project.load(file))]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(*listing, formats.FORMATS[format](report, project), sep="\n\n", flush=True)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough. Python would try again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 1 if report.findings else 2 if report.unreadable or report.internal_errors else 0


def _run(program: Sequence[str], module: bool) -> int:
    if not program:
        raise Refused("run needs a script, or -m and a module")
    from typednn.testing._run import run

    run(program[0], program[1:], module=module)
    return 0


def _serve() -> int:
    if not find_spec("pygls"):
        raise Refused("the language server needs pygls; run: pip install 'typednn[editor]'")
    from typednn._cli.server import server

    # The protocol's classes stay for good, and collecting while a check runs finds little to free.
    gc.freeze()
    gc.set_threshold(50_000)
    server.start_io()
    return 0
