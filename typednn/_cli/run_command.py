"""`typednn run`."""

import argparse
import os
import shutil
import sys
import sysconfig
from pathlib import Path

from typednn._byte_sizes import parse_bytes
from typednn._cli.settings import Refused
from typednn._running.settings import DEFAULT_STEPS, Settings, inherited

_MOST_GPUS = 16
_SHEBANG_BYTES = 300


def run(options: argparse.Namespace) -> int:
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        raise Refused("run needs a script, or -m and a module")
    settings, report_file = _settings(options), _report_file(options.report)
    is_module = options.module
    if not is_module and not os.path.exists(program[0]):
        program, is_module = ["typednn.testing._launch", _command(program[0], options.dry), *program[1:]], True
    if options.gpus is not None:
        if not 1 <= options.gpus <= _MOST_GPUS:
            raise Refused(f"--gpus must be from 1 to {_MOST_GPUS}, got {options.gpus}")
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(options.gpus)))
    if options.dry or report_file is not None:
        from typednn._running.supervising import supervise

        return supervise(program, is_module, settings, report_file)
    os.environ.update(settings.as_variables())
    from typednn.testing._run import run

    run(program[0], program[1:], module=is_module)
    return 0


def _command(name: str, is_dry: bool) -> str:
    """A launcher, such as `torchrun`. This environment's comes first, also when it is not activated."""
    path = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if path is None:
        raise Refused(f"can't open file {os.path.abspath(name)!r}: No such file or directory")
    with open(path, "rb") as file:
        start = file.read(_SHEBANG_BYTES)
    if is_dry and not name.startswith("python") and not (start.startswith(b"#!") and b"python" in start):
        raise Refused(f"--dry guards real files only from Python, which {name} is not; give it the Python command")
    return path


def _settings(options: argparse.Namespace) -> Settings:
    if options.steps is not None and not options.dry:
        raise Refused("--steps ends a dry run, so it needs --dry")
    if options.steps is not None and options.steps < 1:
        raise Refused(f"--steps must be 1 or more, got {options.steps}")
    if options.dry and sys.platform == "win32":
        raise Refused("--dry cannot guard real files on Windows; run it under WSL")
    settings = inherited()
    if options.dry:
        settings = settings._replace(is_dry=True, steps=options.steps or DEFAULT_STEPS)
    if options.gpu_memory is None:
        return settings
    try:
        return settings._replace(gpu_memory=parse_bytes(options.gpu_memory))
    except ValueError as error:
        raise Refused(f"--gpu-memory: {error}") from None


def _report_file(name: str | None) -> Path | None:
    """Checked before the run, so that a wrong path does not cost its results."""
    if name is None:
        return None
    file = Path(name).absolute()
    if file.suffix.lower() not in (".json", ".html"):
        raise Refused(f"--report must end in .json or .html, got {name}")
    if file.is_dir() or not file.parent.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise Refused(f"--report: cannot write {name}; give a file in a folder that exists")
    return file
