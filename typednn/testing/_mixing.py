"""Which mixes of devices CUDA refuses, and in what words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from typednn._rules.cuda import HOST_SCALARS, SCALARS_FROM_ANYWHERE
from typednn._torch_private import OpOverload, schema_of
from typednn.testing._advice import with_advice
from typednn.testing._declarations import declaration
from typednn.testing._names import as_shown, tensor_type_name

_SAME_DEVICE = "Expected all tensors to be on the same device"
_SAME_RULE_AS = {"_index_put_impl": "index_put", "_unsafe_index_put": "index_put", "_unsafe_index": "index"}
_HOST_TENSORS = {"indices": ("index", "index_put"), "input_lengths": ("_ctc_loss",), "target_lengths": ("_ctc_loss",)}


class Operand(NamedTuple):
    name: str
    position: int
    is_written: bool
    tensor: torch.Tensor

    @property
    def device(self) -> torch.device:
        return as_shown(self.tensor.device)


def check_mix(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Raises unless CUDA lets the op's tensors, which are on several devices, meet."""
    operands = list(_operands(op, args, kwargs))
    name = op.overloadpacket.__name__
    name = name if name.startswith("__") else name.rstrip("_")
    name = _SAME_RULE_AS.get(name, name)
    bound = [operand for operand in operands if not _may_stay_on_host(name, operand)]
    if name in ("masked_fill", "where") and all(operand.tensor.is_cpu for operand in bound):
        bound = [
            operand
            for operand in operands
            if name == "masked_fill" or operand.tensor.dim() or not operand.tensor.is_cpu
        ]
    if name == "index_put" and operands[0].is_written:
        # A write brings its indices from any device.
        bound = [operand for operand in bound if operand.name != "indices"]
    elif name == "index_put":
        bound.sort(key=lambda operand: operand.name == "indices")
    other = next((operand for operand in bound if operand.device != bound[0].device), None)
    if other is not None:
        raise with_advice(RuntimeError(_words(op, name, bound[0], other)), [operand.tensor for operand in bound])


def _operands(op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[Operand]:
    """In the order that CUDA checks them, which starts with `out=`."""
    for position, argument in sorted(enumerate(schema_of(op).arguments), key=lambda pair: not pair[1].is_out):
        value = args[position] if position < len(args) else kwargs.get(argument.name)
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, torch.Tensor):
                yield Operand(argument.name, position, argument.is_write, item)


def _may_stay_on_host(name: str, operand: Operand) -> bool:
    if name == "bernoulli" and operand.position == 1:
        return True  # It is copied to wherever the other is.
    if operand.tensor.dim() == 0 and operand.position in SCALARS_FROM_ANYWHERE.get(name, ()):
        return True
    if operand.name == "lr" and name.startswith("_fused_") and operand.tensor.is_cpu:
        return True
    if not operand.tensor.is_cpu or operand.is_written:
        return False
    if operand.tensor.dim() == 0 and operand.position in HOST_SCALARS.get(name, ()):
        return True
    return name in _HOST_TENSORS.get(operand.name, ())


def _words(op: OpOverload, name: str, first: Operand, other: Operand) -> str:
    if name in ("index", "index_put") and other.name == "indices":
        return f"indices should be either on cpu or on the same device as the indexed tensor ({first.device})"
    if name == "masked_fill" and other.name == "mask":
        return (
            "expected self and mask to be on the same device, "
            f"but got mask on {other.device} and self on {first.device}"
        )
    if name == "masked_fill":
        return "masked_fill_: Expected inputs to be on same device"
    found = f"{_SAME_DEVICE}, but got {other.name} is on {other.device}, different from other tensors on {first.device}"
    if name == "convolution":
        # The first line is what a GPU with cuDNN says, and the second what one without it says.
        return f"{convolution_words(first.tensor, other.name, other.tensor)}\n{found}"
    if wrapper := declaration(op).checked_by:
        return f"{found} (when checking argument in method {wrapper})"
    first, other = sorted((first, other), key=lambda operand: operand.tensor.is_cpu)
    return f"{_SAME_DEVICE}, but found at least two devices, {first.device} and {other.device}!"


def convolution_words(given: torch.Tensor, name: str, weight: torch.Tensor) -> str:
    words = f"Input type ({tensor_type_name(given)}) and {name} type ({tensor_type_name(weight)}) should be the same"
    return f"{words} or input should be a MKLDNN tensor and {name} is a dense tensor" if given.is_cpu else words
