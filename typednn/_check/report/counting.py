"""What was known at each tensor operation that a path reaches."""

from __future__ import annotations

from collections.abc import Sequence

from typednn._check.machine import Machine
from typednn._check.report import findings
from typednn._check.values.objects import Opaque, Tensor
from typednn._rules.layers import Built
from typednn._rules.sizes import Unknown
from typednn._rules.values import CPU, FLOATING, Run, TensorValue

_ALL_PARTS = findings.DEVICES | findings.DTYPES | findings.SHAPES


def _known(tensor: TensorValue) -> int:
    bits = findings.DEVICES if tensor.device else 0
    if tensor.dtype and tensor.dtype is not FLOATING:
        bits |= findings.DTYPES
    for size in tensor.shape:
        if type(size) is Unknown or type(size) is Run:
            return bits
    return bits | findings.SHAPES


def count(m: Machine, operands: Sequence[Tensor], result: object, arguments: Sequence[object] = ()) -> None:
    """A factory has no operands, and is judged by its `result`. That is None after a mismatch."""
    m.run.operations += 1
    tensors = [operand.value for operand in operands]
    if not tensors and type(result) is TensorValue:
        tensors = [result]
    if not tensors and result is not None:
        # Building a layer is no operation, and neither is NumPy's work.
        bits = findings.NO_OP if type(result) is Built or not isinstance(result, Unknown) else 0
    else:
        parts, checked = _ALL_PARTS, findings.CHECKED
        for tensor in tensors:
            parts &= (known := _known(tensor))
            if not known:
                checked = 0
        if operands and type(result) is TensorValue and _has_unknown(arguments):
            # An unknown beside a tensor may be another tensor, or the device that it is moved to.
            parts &= _known(result) if len(arguments) > 2 or not _is_operator(m) else 0
        bits = findings.REACHED | parts | checked
        if m.script:
            on_gpu = any(tensor.device and tensor.device.key != CPU.key for tensor in tensors)
            bits |= findings.BY_SCRIPT | (findings.BY_SCRIPT_ON_GPU if on_gpu else 0)
    place = m.place
    m.ops[place] = m.ops.get(place, 0) | bits


def _has_unknown(arguments: Sequence[object]) -> bool:
    return Opaque in map(type, arguments) and any(type(x) is Opaque and x.kind == "any" for x in arguments)


def _is_operator(m: Machine) -> bool:
    return hasattr(m.place.node, "op")


def count_unknown(m: Machine) -> None:
    """A tensor is handed to something of which nothing is known."""
    place = m.place
    m.ops[place] = m.ops.get(place, 0) | findings.REACHED
