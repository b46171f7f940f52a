"""The rule for any op by name, and what holds for those that have none."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, reduce
from typing import Final

from typednn._rules import ops
from typednn._rules.autocast import exact_dtypes
from typednn._rules.checks import elementwise_device, possible_tensors, tensors_in
from typednn._rules.fixes import Move, move_beside
from typednn._rules.on_gpu import as_on_gpu
from typednn._rules.op import ANY_KEYWORD, Op
from typednn._rules.ops.operators import AUGMENTED
from typednn._rules.patterns import pattern
from typednn._rules.values import (
    BFLOAT16,
    CPU,
    FLOAT16,
    FLOAT32,
    DeviceValue,
    DTypeValue,
    Mismatch,
    TensorValue,
    autocast_dtype,
    has_rank,
    named_device,
    shared_tensor,
)

_NAMESPACES: Final = {
    "torch": "torch",
    "torch.nn.functional": "F",
    **{f"torch.{path}": path.rpartition(".")[2] for path in ("linalg", "fft", "special", "nn.init", "nn.utils.rnn")},
}
# torch's argument parser takes these for its own names.
_NUMPY_NAMES: Final = {"axis": "dim", "keepdims": "keepdim"}
# The entries under `Tensor.` that are read without a call.
ATTRIBUTES: Final = (
    "shape",
    "ndim",
    "device",
    "dtype",
    "is_cuda",
    "is_cpu",
    "data",
    "grad",
    "T",
    "mT",
    "H",
    "mH",
    "real",
    "imag",
)
# In-place methods after which the tensor has another shape.
RESHAPING: Final = pattern(r"\w*resize\w*|(set|as_strided|t|transpose|swapaxes|swapdims|(un)?squeeze)_")
# Ops that only read the size or element type of their other tensors, or copy them in from wherever they are.
# Indices, the `batch_sizes` of packed input, and a scale that is read as a number may be on the CPU too, and so may
# a placeholder for weights that are not used.
_ANY_DEVICES: Final = pattern(
    r"module_load|resize_as_?|is_same_size|is_set_to|result_type|sum_to_size|segment_reduce|backward|register_hook"
    r"|(as_strided|diagonal|select|slice)_scatter|index_put_?|lstm|gru|rnn_(relu|tanh)|quantize_per_tensor"
    r"|copy_|ctc_loss|multi_head_attention_forward"
)
# Ops whose results may each be on a different device, or on one that the arguments do not tell.
_NO_DEVICE: Final = pattern(
    r"xpu|mtia|ipu|pin_memory|from_dlpack|frombuffer|from_file|new|handle_torch_function|as_subclass|range"
    r"|empty_quantized|choose_qparams_optimized|sparse_\w+_tensor"
)


@cache
def all_ops() -> dict[str, tuple[Op, ...]]:
    table: dict[str, tuple[Op, ...]] = {}
    for file in sorted(os.listdir(ops.__path__[0])):
        if not file.endswith(".py") or file.startswith(("_", ".")):
            continue
        rules = getattr(importlib.import_module(f"{ops.__name__}.{file.removesuffix('.py')}"), "OPS", {})
        assert not rules.keys() & table.keys(), rules.keys() & table.keys()
        table.update(rules)
    return table


@cache
def rule_name(function: str) -> str | None:
    """The name under which `evaluate` knows a function such as "torch.nn.functional.relu"."""
    module, _, short = function.rpartition(".")
    name = f"{_NAMESPACES[module]}.{short}" if module in _NAMESPACES else None
    # The other helpers for sequences do not keep to one device.
    return None if module == "torch.nn.utils.rnn" and name not in all_ops() else name


def has_rule(function: str) -> bool:
    return rule_name(function) in all_ops()


@cache
def is_in_place(name: str) -> bool:
    return name in AUGMENTED or (name.endswith("_") and not name.endswith("__"))


def evaluate(
    name: str,
    positional: Sequence[object],
    keywords: Mapping[str, object],
    default_device: DeviceValue | None = CPU,
    default_dtype: DTypeValue = FLOAT32,
    unpacked: int | None = None,
) -> tuple[object, bool]:
    """What an op gives, and whether that is the whole result rather than what holds for each tensor in it.

    `unpacked` is the number of names that the result is assigned to. Raises `Mismatch` if the arguments are wrong.
    """
    # The `out` tensor is resized and keeps its own element type, so nothing but the device carries over.
    forms = all_ops().get(name, ()) if keywords.get("out") is None else ()
    given = {_NUMPY_NAMES.get(key, key): value for key, value in keywords.items() if key != "out"}
    context = {"default_device": default_device, "default_dtype": default_dtype, "unpacked": unpacked}
    # Starred arguments may hide what tells the forms apart, and then each one that binds is possible.
    starred = ANY_KEYWORD in keywords or not has_rank(tuple(positional))
    outcomes: list[tuple[object, bool]] = []
    mismatches = []
    for op in forms:
        if (arguments := op.bind(positional, given)) is None:
            continue
        try:
            with _autocast_of(name):
                result = as_on_gpu(name, arguments, op.apply(arguments | context))
            outcomes.append((result, not (op.several and isinstance(result, TensorValue))))
        except Mismatch as mismatch:
            mismatches.append(mismatch)
        if not starred:
            break
    if outcomes:
        return reduce(_shared_outcome, outcomes)
    if mismatches:
        writes = is_in_place(name) and not name.endswith("__") and positional
        raise _moving_the_other(mismatches[0], positional[0]) if writes else mismatches[0]
    result = as_on_gpu(name, {"": tuple(positional), **keywords}, _without_rule(name, positional, keywords))
    if name == "Tensor.pin_memory" and positional and isinstance(pinned := positional[0], TensorValue):
        return TensorValue(CPU, pinned.dtype, pinned.shape), True
    return result, is_in_place(name)


def _autocast_of(name: str) -> AbstractContextManager[None]:
    """Autocast leaves alone an op that writes to its input."""
    writes = is_in_place(name) or name.endswith("__setitem__")
    return exact_dtypes(None) if writes and autocast_dtype.get() in (FLOAT16, BFLOAT16) else nullcontext()


def _moving_the_other(mismatch: Mismatch, written: object) -> Mismatch:
    """A moved copy of the tensor that an op writes to would take the result in its place."""
    fix = mismatch.fix
    if isinstance(fix, Move) and fix.beside and isinstance(written, TensorValue) and fix.source == written.source:
        mismatch.fix = move_beside(fix.beside, fix.source)
    return mismatch


def _shared_outcome(left: tuple[object, bool], right: tuple[object, bool]) -> tuple[object, bool]:
    single = all(whole and isinstance(result, TensorValue) for result, whole in (left, right))
    return reduce(shared_tensor, tensors_in([left[0], right[0]])), single


def _without_rule(name: str, positional: Sequence[object], keywords: Mapping[str, object]) -> TensorValue:
    short = name.rpartition(".")[2]
    if keywords.get("device") is not None or ANY_KEYWORD in keywords:
        return TensorValue(named_device(keywords.get("device")))
    arguments = [*positional, *keywords.values()]
    if _NO_DEVICE.fullmatch(short) or not arguments:
        return TensorValue()
    first = arguments[0] if isinstance(arguments[0], TensorValue) else TensorValue()
    device = first.device if _ANY_DEVICES.fullmatch(short) else elementwise_device(possible_tensors(arguments))
    if is_in_place(name) and positional and positional[0] is first:
        return TensorValue(first.device, first.dtype) if RESHAPING.fullmatch(short) else first
    # A tensor on the CPU after the first argument may be only indices or lengths.
    return TensorValue(None if device == CPU and positional and positional[0] is not first else device)
