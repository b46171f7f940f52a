"""Runs a script or a module as `python` would, on a simulated GPU."""

import builtins
import os
import runpy
import sys
import zipfile
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

from typednn._running.settings import inherited
from typednn.testing import simulate_cuda

# What the interpreter itself calls. The public functions take `__main__` away again before exit handlers have run.
_run_module_as_main = vars(runpy)["_run_module_as_main"]
_MACHINERY = ("typednn.testing", "typednn._running", "runpy", "torch.overrides")


def run(target: str, arguments: Sequence[str], *, module: bool) -> None:
    """Returns if the program does. Its `SystemExit` passes through, and any other error is printed and exits with 1."""
    simulate_cuda()
    sys.argv[:] = [target, *arguments]
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    try:
        if module:
            _search_first(os.getcwd())
            _run_module_as_main(target)
        elif os.path.isdir(target) or zipfile.is_zipfile(target):
            sys.path[0] = os.path.abspath(target)
            _run_module_as_main("__main__", alter_argv=False)
        else:
            _search_first(str(Path(target).resolve().parent))
            _run_script(os.path.abspath(target), main)
    except Exception as error:
        if inherited().is_dry:  # The program may have a hook of its own.
            from typednn.testing._dry.blame import explain

            explain(error)
        trace = _without_machinery(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        raise SystemExit(1) from None


def _search_first(folder: str) -> None:
    """Puts the program's folder where Python put this command's."""
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _run_script(path: str, main: ModuleType) -> None:
    loader = SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __loader__=loader, __cached__=None)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def _without_machinery(trace: TracebackType | None) -> TracebackType | None:
    """The traceback as it would be on a GPU."""
    steps = []
    while trace is not None:
        if not trace.tb_frame.f_globals.get("__name__", "").startswith(_MACHINERY):
            steps.append(trace)
        trace = trace.tb_next
    for step in reversed(steps):
        trace = TracebackType(trace, step.tb_frame, step.tb_lasti, step.tb_lineno)
    return trace
