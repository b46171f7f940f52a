"""The `typednn` command. Each subcommand imports what it needs, so that `check` never waits for torch."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

from typednn._cli.settings import Refused

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    passed_on: list[str] = []
    if words[:1] in (["check"], ["annotate"]) and "--" in words:
        words, passed_on = words[: words.index("--")], words[words.index("--") + 1 :]
    parser = _parser()
    options, others = parser.parse_known_args(words)
    # argparse leaves over the paths that follow an option.
    takes_paths = options.command in ("check", "annotate")
    if others and (not takes_paths or any(word.startswith("-") for word in others)):
        hint = "; a script's own arguments go after --" if takes_paths else ""
        parser.error(f"unrecognized arguments: {' '.join(others)}{hint}")
    try:
        if takes_paths:
            options.paths += others
            status = _read_code(options, passed_on)
            if arguments is None and options.command == "check":
                _exit_at_once(status)
            return status
        if options.command == "run":
            from typednn._cli import run_command

            return run_command.run(options)
        return _serve()
    except Refused as error:
        parser.exit(2, f"typednn: error: {error}\n")


def _read_code(options: argparse.Namespace, arguments: Sequence[str]) -> int:
    # Syntax trees are millions of objects that all stay, and Python would look through them again and again.
    gc.set_threshold(200_000, 20, 1_000)
    atexit.register(gc.freeze)  # And again on its way out.
    try:
        if options.command == "check":
            from typednn._cli import check_command

            return check_command.run(options, arguments)
        from typednn._cli import annotate_command

        return annotate_command.run(options, arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Refused:
        raise
    except Exception:
        # Python's own status for this is 1, which would say that there are findings.
        sys.excepthook(*sys.exc_info())
        return 2


def _exit_at_once(status: int) -> None:
    """Python would first free each of those objects."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("typednn", description="Finds device, shape and dtype mistakes in torch code.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    check = commands.add_parser(
        "check",
        usage="typednn check [OPTIONS] [PATH ...] [-- ARGS]",
        help="find mistakes by reading the source; nothing is run",
        description="Finds mistakes by reading the source; nothing is run. ARGS are the arguments of a script.",
        epilog="Exit status 0: no findings, 1: findings, 2: could not check.",
    )
    check.add_argument("paths", nargs="*", metavar="PATH", help="a file, folder or notebook (default: .)")
    check.add_argument("--format", choices=("text", "json", "github", "sarif"), default="text", help="default: text")
    check.add_argument("--show", action="store_true", help="print the source with its tensors beside each line")
    check.add_argument("--why", metavar="PATH:LINE", help="say why what is unknown on that line is unknown")
    check.add_argument(
        "--fail-under", type=float, metavar="PERCENT", help="status 2 if devices were checked for fewer operations"
    )
    check.add_argument("--fix", action="store_true", help="apply the fixes that a second check confirms")
    check.add_argument("--baseline", metavar="FILE", help="report only the findings that this file lacks")
    check.add_argument("--update-baseline", action="store_true", help="write the present findings to that file")
    check.add_argument("--staged", action="store_true", help="judge what is staged in git, as the pre-commit hook does")
    check.add_argument("--no-cache", action="store_true", help="neither read nor write .typednn_cache")

    run = commands.add_parser(
        "run",
        usage="typednn run [OPTIONS] SCRIPT [ARGS]\n       typednn run [OPTIONS] -m MODULE [ARGS]",
        help="run a program on a simulated CUDA device",
        description="Runs a program as python would, on a simulated CUDA device. The exit status is the program's.",
    )
    run.add_argument("-m", dest="module", action="store_true", help="run a module, as python -m does")
    run.add_argument("--gpus", type=int, metavar="N", help="the number of simulated GPUs (default: 1)")
    run.add_argument("--gpu-memory", metavar="SIZE", help="each GPU's memory, such as 24GiB (default: no limit)")
    run.add_argument("--dry", action="store_true", help="give large tensors no values, and predict the memory")
    run.add_argument("--steps", type=int, metavar="N", help="end a dry run after N optimizer steps (default: 10)")
    run.add_argument("--report", metavar="FILE", help="write memory and waits for the GPU as .json or .html")
    run.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)

    annotate = commands.add_parser(
        "annotate",
        usage="typednn annotate [OPTIONS] [PATH ...] [-- ARGS]",
        help="port stock torch code to the typed library; nothing is run",
        description="Prints the annotations that `check` infers and mypy confirms. ARGS are the arguments of a script.",
        epilog="Exit status 0, or 2 if the input could not be read.",
    )
    annotate.add_argument("paths", nargs="*", metavar="PATH", help="a file or folder to port (default: .)")
    annotate.add_argument("--write", action="store_true", help="change the files, in place of printing a diff")
    annotate.add_argument("--devices-only", action="store_true", help="write no element types or shapes")

    about = "serve the findings and shapes of `check` to an editor, on standard input and output"
    lsp = commands.add_parser("lsp", help=about, description=about)
    lsp.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)  # Some editors add it unasked.
    return parser


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, **settings: Any) -> None:
        # To find the terminal's width, argparse would import `shutil` and its three compressors at every start.
        super().__init__(prog, formatter_class=partial(argparse.HelpFormatter, width=79), **settings)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *unused: object) -> None:
        from typednn._cli.settings import version

        print(f"typednn {version()}")
        parser.exit()


def _serve() -> int:
    if not find_spec("pygls"):
        raise Refused("the language server needs pygls; run: pip install 'pygls>=2'")
    from typednn._cli.editor.server import serve

    serve()
    return 0
