"""Runs a model without values, and reports what its layers did."""

import logging
import random
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from typednn._diagnosis.explain import kind_of
from typednn._diagnosis.inputs import describe
from typednn._errors import DeviceError, TypedNNError
from typednn._moves.placement import device_of
from typednn._summary.op_checks import OpChecks, tensors_in
from typednn._summary.recording import Call, Recording
from typednn._summary.stand_in import StandIns
from typednn._summary.table import Summary, as_text, in_bytes
from typednn._torch_private import fake_tensor

_NEEDS_VALUES = (fake_tensor.DataDependentOutputException, fake_tensor.DynamicOutputShapeException)
_NEEDS_VALUES_WORDS = re.compile(r"\.numpy\(\) is not supported|data is not allocated|data pointer|meta tensor", re.I)


def summarise(model: torch.nn.Module, inputs: tuple[Any, ...], keyword_inputs: dict[str, Any]) -> Summary:
    while isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        model = model.module

    # An input on meta may be meant for a pinned member, so each device of the model gets its turn.
    has_meta_input = any(tensor.is_meta for tensor in tensors_in((inputs, keyword_inputs)))
    homes = _devices(model)
    mismatches = []
    for home in homes if has_meta_input else homes[:1]:
        try:
            return _dry_run(model, (inputs, keyword_inputs), home)
        except DeviceError as error:
            mismatches.append(error)
    raise mismatches[0]


def _devices(model: torch.nn.Module) -> list[torch.device]:
    """The model's own device, then any other that a member is on. Meta counts only if it is alone."""
    held = [tensor.device for tensor in chain(model.parameters(), model.buffers())]
    own = torch.empty(0, device=device_of(model)).device
    return [device for device in dict.fromkeys([own, *held] if held else [own]) if device.type != "meta"] or [own]


def _dry_run(model: torch.nn.Module, inputs: Any, home: torch.device) -> Summary:
    mode = fake_tensor.FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False)
    stand_ins = StandIns(mode)
    copy = stand_ins.of_model(model)
    args, kwargs = stand_ins.of_inputs(inputs, home)
    recording = Recording(copy)
    try:
        with _leaving_no_trace(), mode, OpChecks():
            copy(*args, **kwargs)
    except Exception as error:
        failed = recording.failed_call(error)
        table = "\n".join([as_text(recording.rows(failed)), *_hook_note(recording)])
        explained = _explain(error, failed)
        if explained is None:
            error.add_note(f"\n{table}")
            raise
        kind, message = explained
        raise kind(f"{message}\n\n{table}") from error
    return _report(copy, recording)


def _report(model: torch.nn.Module, recording: Recording) -> Summary:
    weights = [weight for weight in model.parameters() if not is_lazy(weight)]
    total = sum(weight.numel() for weight in weights)
    trainable = sum(weight.numel() for weight in weights if weight.requires_grad)
    footer = [
        f"Weights: {total:,} ({trainable:,} trainable)",
        f"Memory: {_memory(weights)} of weights, {_memory(model.buffers())} of buffers, "
        f"{in_bytes(recording.output_bytes())} of layer outputs",
        *_hook_note(recording),
    ]
    return Summary(recording.rows(), footer, total, trainable)


def _memory(tensors: Iterable[torch.Tensor]) -> str:
    return in_bytes(sum(tensor.numel() * tensor.element_size() for tensor in tensors if not is_lazy(tensor)))


def _hook_note(recording: Recording) -> list[str]:
    count = recording.skipped_hooks
    return [f"Forward hooks not run: {count}. A change of shape made by one is not shown."] if count else []


def _explain(error: Exception, call: Call | None) -> tuple[type[TypedNNError], str] | None:
    """The class and message to report the error with, or None if it is no mismatch."""
    if call is None:
        return None
    original = call.error or error
    if isinstance(original, _NEEDS_VALUES) or _NEEDS_VALUES_WORDS.search(str(original)):
        return TypedNNError, (
            f"{call.label} depends on the values in a tensor (as with .item(), `if tensor:` or indexing by a mask), "
            "and summary runs without values; summarise the layers before and after it separately"
        )
    if isinstance(error, TypedNNError) and (error is not original or str(error).startswith(call.label)):
        return type(error), str(error)
    kind = kind_of(error)
    given = " and ".join(map(describe, call.inputs))
    return None if kind is None else (kind, f"{call.label} failed on {given or 'its input'}: {error}")


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Restores the random generators, and holds back the traceback that torch logs before it raises."""
    generators: list[tuple[Any, Any]] = [
        (random.setstate, random.getstate()),
        (torch.set_rng_state, torch.get_rng_state()),
    ]
    if numpy_random := sys.modules.get("numpy.random"):
        generators.append((numpy_random.set_state, numpy_random.get_state()))

    def is_no_traceback(record: logging.LogRecord) -> bool:
        return not record.exc_info

    fake_tensor.log.addFilter(is_no_traceback)
    try:
        yield
    finally:
        fake_tensor.log.removeFilter(is_no_traceback)
        for restore, state in generators:
            restore(state)
