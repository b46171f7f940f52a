"""`torch.compile`. Its kernels need Triton, so the program runs uncompiled, but its settings and graphs are checked."""

import contextlib
import functools
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch

from typednn import _torch_private as private
from typednn.testing._cuda import disguise
from typednn.testing._names import as_shown
from typednn.testing._patching import once_imported, replace, wrap

Call = Callable[..., Any]

_log = logging.getLogger("typednn")
_OURS = os.path.dirname(os.path.dirname(__file__))


class _Traced(Exception):
    """Ends a trace before anything has run."""


class _Tracing(threading.local):
    is_on = False


_tracing = _Tracing()


def install() -> None:
    wrap("torch.compile", _compile)
    once_imported("torch._dynamo", _change_dynamo)
    device: Any = private.fake_tensor.FakeTensor.device
    replace(private.FAKE_DEVICE, property(functools.partial(_fake_device, device.fget), device.fset))


def _change_dynamo() -> None:
    torch.compiler.set_stance("force_eager")
    wrap(private.RUN_TRACED_OP, _run_traced_op)


def _fake_device(get: Call, tensor: torch.Tensor) -> torch.device:
    """To C++ and to the fake mode itself, a fake tensor stays on the back end: autograd would look for a real GPU."""
    device: torch.device = get(tensor)
    return as_shown(device) if _tracing.is_on or disguise.is_worn() else device


@contextlib.contextmanager
def _disguise_off() -> Iterator[None]:
    """Dynamo would trace the disguise too. It is worn only for each op that dynamo tries on fake tensors."""
    modes = [private.pop_function_mode() for _ in private.function_modes()]
    _tracing.is_on = True
    try:
        yield
    finally:
        _tracing.is_on = False
        for mode in reversed(modes):
            private.push_function_mode(mode)


def _run_traced_op(run: Call, *args: Any) -> Any:
    was_on, _tracing.is_on = _tracing.is_on, False
    try:
        return disguise.as_program(run, *args)
    finally:
        _tracing.is_on = was_on


def _compile(compile: Call, model: Any = None, **options: Any) -> Any:
    if model is None:
        return functools.partial(_compile, compile, **options)
    compile(model, **options | {"disable": True})  # Only to refuse a wrong back end, mode or option.
    compiled = compile(model, **options | {"backend": "eager", "mode": None, "options": None})
    # torch compiles the bodies of `cond` and its kin anew at each call.
    is_torchs_own = sys._getframe(2).f_globals.get("__name__", "").startswith(("torch._", "torch.nn.attention"))
    if is_torchs_own or compiled is model:
        return compiled
    _say_not_compiled()
    if not options.get("fullgraph"):
        return compiled
    trace = functools.partial(compile, fullgraph=True, dynamic=bool(options.get("dynamic")), backend=_stop)
    if isinstance(compiled, torch.nn.Module):
        compiled.forward = _checked(compiled.forward, model, trace)
        return compiled
    return _checked(compiled, model, trace)


@functools.cache
def _say_not_compiled() -> None:
    _log.warning("torch.compile needs Triton, which cannot be simulated: running uncompiled")


def _checked(run: Call, model: Call, trace: Call) -> Call:
    seen = set()

    @functools.wraps(run)
    def check_and_run(*args: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling():
            return model(*args, **options)
        kind = torch.is_grad_enabled(), getattr(model, "training", None), *map(type, args), *options
        obstacle = None if kind in seen else _check_graph(model, trace, args, options)
        result = run(*args, **options)
        seen.add(kind)
        if obstacle is not None:
            _log.warning("torch.compile(fullgraph=True) was not checked for graph breaks: %s", obstacle)
        return result

    return check_and_run


def _check_graph(model: Call, trace: Call, args: Any, options: Any) -> str | None:
    """Raises at a graph break. If the trace ends for another reason, returns it."""

    def whole(*args: Any, **options: Any) -> Any:
        if not torch.compiler.is_compiling():
            raise _Traced
        # The second result gives dynamo a graph for the back end even if the first needs none.
        return model(*args, **options), torch.ones(1).neg()

    whole.__code__ = whole.__code__.replace()  # Dynamo limits how often it traces one code object.
    try:
        with torch.compiler.set_stance("default"), _disguise_off():
            trace(whole)(*args, **options)
    except Exception as error:
        if isinstance(getattr(error, "inner_exception", None), _Traced):
            return None
        # What the program itself raises is better told by running it, and a break in our code is none on a GPU.
        stack = getattr(error, "real_stack", None)
        is_ours = stack and stack[-1].filename.startswith(_OURS) and stack[-1].filename != __file__
        is_excused = is_ours or "typednn.testing" in str(error) or str(error).startswith("Observed exception")
        if isinstance(error, private.graph_break_errors()) and not is_excused:
            raise
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None


def _stop(*graph_and_inputs: object) -> NoReturn:
    raise _Traced
