"""Records what CUDA says of each line of `idioms.tsv`: `python -m tests.simulation.idioms [--new]`.

It needs two GPUs of the A100's generation, or a stand-in for the CUDA runtime under torch's CUDA build. A line has
code, a tab and a verdict: the error and its first line, or what the last expression gave, less a tensor's values.
The lines under `## with X` run in that context. Kernels need not run, so no verdict may rest on a computed value.
"""

import ast
import contextlib
import copy
import inspect
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from tests import gpu_workers

FILE = Path(__file__).with_name("idioms.tsv")


def ones(dtype, device="cuda"):
    return lambda *shape, grad=False: torch.ones(shape, dtype=dtype).to(device).requires_grad_(grad)


def back(result):
    first = result[0] if isinstance(result, tuple) else result
    first.backward(torch.ones_like(first))


def stepped(kind, weight, **options):
    weight.grad = torch.ones_like(weight)
    (optimizer := kind([weight], **options)).step()
    return optimizer.state[weight].get("step")


def unscaled(weight):
    scaler = torch.amp.GradScaler()
    scaler.scale(weight.sum()).backward()
    scaler.unscale_(torch.optim.SGD([weight]))


def seen_by_mode(call):
    seen = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.extend([(kwargs or {}).get("device"), (result := op(*args, **kwargs or {})).device])
            return result

    with Watch():
        call()
    return seen[-2:]


def inside_function_handler(call):
    class Box:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return call()

    return torch.neg(Box())


def waits(call):
    """Whether the host waits for the GPU in `call`, whose parameters name the tensors that it is given."""
    tensors = {"x": NAMES["f"](8, 8), "at": NAMES["l"](4), "mask": NAMES["m"](8, 8), "host": torch.ones(8, 8)}
    given = [tensors[name] for name in inspect.signature(call).parameters]
    torch.cuda.set_sync_debug_mode("error")
    try:
        call(*given)
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextlib.contextmanager
def nccl():
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    try:
        yield
    finally:
        dist.destroy_process_group()


TYPES = {"f": "float32", "h": "float16", "b": "bfloat16", "d": "float64", "l": "int64", "i": "int32", "u": "uint8"}
NAMES = {
    **{letter: ones(getattr(torch, name)) for letter, name in TYPES.items()},
    **{"m": ones(torch.bool), "c": ones(torch.complex64), "cpu": ones(torch.float32, "cpu")},
    **{"torch": torch, "nn": torch.nn, "F": F, "np": np, "dist": dist, "copy": copy, "cuda": torch.cuda},
    **{"sdpa": F.scaled_dot_product_attention, "sdpa_kernel": sdpa_kernel, **SDPBackend.__members__},
    **{each.__name__: each for each in (back, stepped, unscaled, seen_by_mode, inside_function_handler, waits)},
    **{"deterministic": deterministic, "nccl": nccl, "choice": lambda *a, **k: torch._fused_sdp_choice(*a, **k)},
}


def described(value):
    if isinstance(value, torch.Tensor):
        return f"<{value.device} {str(value.dtype)[6:]} {tuple(value.shape)}>"
    if isinstance(value, list | tuple):
        return f"({', '.join(map(described, value))})"
    if isinstance(value, bool | int | float | str | torch.device | torch.dtype | None):
        return str(value)
    return type(value).__name__


def verdict(context, code):
    *statements, last = ast.parse(code).body
    names = dict(NAMES)
    try:
        with warnings.catch_warnings(action="ignore"), eval(context, names) or contextlib.nullcontext():
            exec(compile(ast.Module(statements, []), "<idiom>", "exec"), names)
            return described(eval(compile(ast.Expression(last.value), "<idiom>", "eval"), names))
    except Exception as error:
        return f"{type(error).__name__}! {str(error).partition(chr(10))[0][:110].strip()}"


def lines():
    """Each line's context, code and verdict. A comment has neither a context nor a verdict."""
    context = "None"
    for line in FILE.read_text().splitlines()[1:]:
        if line.startswith("##"):
            context = line.removeprefix("## with ") if line.startswith("## with ") else "None"
        code, _, recorded = line.partition("\t")
        yield (None if line.startswith("#") or not line else context), code, recorded


def main():
    os.environ |= {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    known = list(lines())
    asked = [line[:2] for line in known if line[0] is not None and not (line[2] and "--new" in sys.argv)]
    found = dict(zip(asked, gpu_workers.results(verdict, asked, "?"), strict=True))
    written = [f"{code}\t{found.get((context, code), recorded)}".rstrip() for context, code, recorded in known]
    FILE.write_text("\n".join([f"# torch {torch.__version__} on {torch.cuda.get_device_name()}", *written, ""]))


if __name__ == "__main__":
    main()
