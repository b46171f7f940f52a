"""Runs a script or a module as `python` would, on a simulated GPU."""

import builtins
import os
import runpy
import sys
import zipfile
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from typednn.testing import simulate_cuda


def run(target: str, arguments: Sequence[str], *, module: bool) -> None:
    """Returns if the program does. Its `SystemExit` passes through, and any other error is printed and exits with 1."""
    if not module and not os.path.exists(target):
        print(f"typednn run: can't open file {os.path.abspath(target)!r}: No such file or directory", file=sys.stderr)
        raise SystemExit(2)
    simulate_cuda()
    sys.argv[:] = [target, *arguments]
    try:
        if module:
            _search_first(os.getcwd())
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        elif os.path.isdir(target) or zipfile.is_zipfile(target):
            runpy.run_path(target, run_name="__main__")
        else:
            _run_script(os.path.abspath(target))
    except Exception as error:
        _report(error)
        raise SystemExit(1) from None


def _search_first(folder: str) -> None:
    """Puts the program's folder where Python put this command's."""
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _run_script(path: str) -> None:
    # `runpy` would take `__main__` away again while the script's threads and exit handlers still need it.
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    _search_first(str(Path(path).resolve().parent))
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def _report(error: Exception) -> None:
    """Prints the traceback from the program's first frame on."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        trace = trace.tb_next
    if trace is None and isinstance(error, ImportError):
        print(f"typednn run: {error}", file=sys.stderr)
    else:
        sys.excepthook(type(error), error.with_traceback(trace), trace)
