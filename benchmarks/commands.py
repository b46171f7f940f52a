"""The checkers as commands. It imports no torch, since a child's peak memory counts its parent's."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Final

CACHED_CHECK: Final = (sys.executable, "-m", "typednn", "check")
CHECK: Final = (*CACHED_CHECK, "--no-cache")
COLD_MYPY: Final = (sys.executable, "-m", "mypy", "--config-file=", f"--cache-dir={os.devnull}", "--check-untyped-defs")
# Settings that take two thirds off mypy's reading of torch, for runs that must start cold but measure nothing.
# dmypy reads those modules all the same, and far more slowly, unless it follows no imports by default.
LESS_OF_TORCH: Final = """
[mypy-sympy.*,torchgen.*,torch._decomp.*,torch._dynamo.*,torch._export.*,torch._functorch.*,torch._inductor.*]
follow_imports = skip
[mypy-torch._higher_order_ops.*,torch._meta_registrations,torch._prims.*,torch._refs.*,torch._subclasses.*,torch.ao.*]
follow_imports = skip
[mypy-torch.distributed.*,torch.export.*,torch.fx.*,torch.onnx.*,torch.package.*,torch.profiler.*,torch.testing.*]
follow_imports = skip
"""


def seconds(command: Sequence[object], folder: Path | None = None, *, may_report: bool = True) -> float:
    """The time that a checker takes. It must not fail, and may report findings only if `may_report`."""
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode not in ((0, 1) if may_report else (0,)) or "Traceback" in done.stderr:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr}")
    return time.perf_counter() - start
