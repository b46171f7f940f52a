"""Really runs programs on the simulated GPU. The simulation lasts, so they share a process of their own."""

import ast
import contextlib
import importlib.machinery
import io
import json
import os
import re
import subprocess
import sys
import tempfile
import traceback
import warnings
from dataclasses import asdict
from pathlib import Path

from tests.check.markdown import MAIN, Program, statement_ending_at


class Runner(contextlib.AbstractContextManager):
    def __init__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "0,1", "HF_HUB_OFFLINE": "1", "MPLBACKEND": "agg"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, program):
        """The `tensors` met at its marks, its `error` and the `place` of that, or the `missing` package."""
        print(json.dumps(asdict(program)), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def __exit__(self, *error):
        self._process.communicate()


def _compiled(program, file, folder):
    """The file's code, in which each marked value passes through `__seen__`."""
    tree = ast.parse(program.files[file])
    for marked, line in program.marks("tensor"):
        if marked == file:
            statement = statement_ending_at(tree, line)
            call = ast.Call(
                ast.Name("__seen__", ast.Load()), [ast.Constant(file), ast.Constant(line), statement.value], []
            )
            statement.value = ast.copy_location(call, statement.value)
    return compile(ast.fix_missing_locations(tree), str(folder / file), "exec")


def _place_of(error, folder):
    """The program's innermost line. A library may raise anew, and keep the first error as a cause or as text."""
    for each in filter(None, (error.__cause__, error)):
        text = "".join(traceback.format_exception(each, chain=False))
        if places := re.findall(rf'File "{re.escape(str(folder))}/(.+?)", line (\d+)', text):
            return [places[-1][0], int(places[-1][1])]


def _outcome(program, folder):
    from unittest import mock

    import torch

    outcome = {"tensors": [], "error": None, "place": None, "missing": None}
    get_code = importlib.machinery.SourceFileLoader.get_code

    def seen(file, line, value):
        parts = (value.device, value.dtype, tuple(value.shape)) if isinstance(value, torch.Tensor) else (type(value),)
        outcome["tensors"].append([file, line, " ".join(map(str, parts)).replace("torch.", "")])
        return value

    def marked_code(loader, name):
        if Path(loader.path).is_relative_to(folder):
            return _compiled(program, Path(loader.path).relative_to(folder).as_posix(), folder)
        return get_code(loader, name)

    main = type(sys)("__main__")
    main.__file__ = str(folder / MAIN)
    runner, sys.modules["__main__"] = sys.modules["__main__"], main
    torch.manual_seed(0)
    try:
        with (
            mock.patch("builtins.__seen__", seen, create=True),
            mock.patch.object(importlib.machinery.SourceFileLoader, "get_code", marked_code),
            mock.patch.multiple(sys, argv=[MAIN, *program.arguments], path=[str(folder), *sys.path]),
            mock.patch.dict(os.environ),
            contextlib.chdir(folder),
            contextlib.redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
        ):
            exec(_compiled(program, MAIN, folder), vars(main))
    except ModuleNotFoundError as error:
        outcome["missing"] = error.name
    except (Exception, SystemExit) as error:
        if not isinstance(error, SystemExit) or error.code:
            outcome["error"], outcome["place"] = repr(error), _place_of(error, folder)
    sys.modules["__main__"] = runner
    for top in {file.partition("/")[0].removesuffix(".py") for file in program.files}:
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]
    torch.set_default_device(None)
    torch.set_default_dtype(torch.float32)
    torch.set_grad_enabled(True)
    torch.cuda.set_device(0)
    return outcome


def _serve():
    # What the programs print must not get among the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    requests, sys.stdin = sys.stdin, io.StringIO()
    import typednn.testing

    typednn.testing.simulate_cuda()
    for request in requests:
        program = Program(**json.loads(request))
        with tempfile.TemporaryDirectory() as folder:
            program.write_to(Path(folder))
            print(json.dumps(_outcome(program, Path(folder))), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
