"""Brings the CPU's own ops into the dry run, such as those that initialise a model before it is moved.

A dispatch mode sees them. It is on only for calls that start on the CPU, since autograd and many composite ops
avoid working in place while any such mode is on, and the GPU's memory would then differ from CUDA's.
"""

import functools
import multiprocessing.reduction
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from typednn import _torch_private as private
from typednn.testing._cuda import disguise
from typednn.testing._dry import computing, stand_ins, values
from typednn.testing._dry.calls import tensors_in
from typednn.testing._memory import view_on_host
from typednn.testing._patching import wrap

Function = Callable[..., Any]

_READ_MEMORY = {Tensor.tolist: "tolist", Tensor.numpy: "numpy", Tensor.__array__: "numpy", Tensor.__dlpack__: "DLPack"}


class _OnCpu(private.TorchDispatchMode):  # type: ignore[no-untyped-call]
    # Whether a backward pass may have work on the CPU.
    has_graph = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # It would import the compiler, which takes seconds.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind is not Tensor for kind in types):
            return NotImplemented
        kwargs = kwargs or {}
        with private.without_torch_function():
            tensors = tensors_in([*args, *kwargs.values()])
            device = kwargs.get("device")
            if not all(tensor.is_cpu for tensor in tensors) or (device is not None and device.type != "cpu"):
                return op(*args, **kwargs)
            result = computing.compute(op, op, args, kwargs)
            if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors) and not op.is_view:
                _OnCpu.has_graph = _OnCpu.has_graph or any(map(values.guess_anywhere, tensors_in(result)))
            return result


_mode = _OnCpu()  # type: ignore[no-untyped-call]


def watched(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    if private.dispatch_mode_count() and any(
        mode is _mode or mode.is_infra_mode() for mode in private.dispatch_modes()
    ):
        return function(*args, **kwargs)  # Fake tensors and tracers have no values to spare.
    private.push_dispatch_mode(_mode)
    try:
        return function(*args, **kwargs)
    finally:
        private.pop_dispatch_mode(None)


def _serve(serve: Function, mode: object, function: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """Is put around the disguise, which sees each of the program's calls of torch."""
    first = args[0] if args else None
    if type(first) in (list, tuple) and first:
        first = first[0]
    if isinstance(first, Tensor):
        with private.without_torch_function():
            if function in _READ_MEMORY:
                _before_reading(first, _READ_MEMORY[function])
            is_on_cpu = first.is_cpu
        if not is_on_cpu or getattr(function, "__name__", "") == "__get__":
            return serve(mode, function, types, args, kwargs)
    return watched(serve, mode, function, types, args, kwargs)


def _before_reading(tensor: Tensor, what: str) -> None:
    guess = values.guess_anywhere(tensor)
    if guess is not None and tensor.numel():
        values.write_stand_ins(tensor if tensor.is_cpu else view_on_host(tensor))
        given = "values that follow from stand-ins" if guess.fill is None else f"{guess.fill:g} everywhere"
        stand_ins.note_use(what, given, None if values.is_float(tensor.dtype) else stand_ins.SOME_INTEGERS)


def _run_backward(run: Function, /, *args: Any, **options: Any) -> Any:
    return watched(run, *args, **options) if _OnCpu.has_graph else run(*args, **options)


def _share(reduce: Function, tensor: Tensor) -> Any:
    """A loader's worker sends its batch through shared memory, which would lose the note that it has no values."""
    with private.without_torch_function():
        is_valueless = tensor.is_cpu and values.guess_anywhere(tensor) is not None
    return tensor.__reduce_ex__(2) if is_valueless else reduce(tensor)  # type: ignore[no-untyped-call]


def _is_all_true(check: Function, is_valid: Tensor) -> Any:
    """How distributions validate their arguments. No stand-in is a simplex, say, but the real values would be."""
    with private.without_torch_function():
        is_guessed = values.guess_anywhere(is_valid) is not None
    return check(is_valid.new_ones(()) if is_guessed else is_valid)


def install() -> None:
    wrap("torch._is_all_true", _is_all_true)
    wrap(f"{disguise.__name__}._Disguise.__torch_function__", _serve)
    wrap(private.RUN_BACKWARD, _run_backward)
    share = functools.partial(_share, torch.multiprocessing.reductions.reduce_tensor)
    multiprocessing.reduction.ForkingPickler.register(Tensor, share)
