"""Mistakes that no rule sees in the operands: a broadcast by accident, a mixed list, a bare "cuda", a kept graph."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import cache
from typing import Final

from typednn._check.machine import Machine
from typednn._check.project.nodes import walk
from typednn._check.report.mismatches import Labels, suspect
from typednn._check.values.hidden import Hidden
from typednn._check.values.objects import CONSTANTS, Keywords, Opaque, Seq, Tensor, samples
from typednn._rules.patterns import pattern
from typednn._rules.sizes import Unknown
from typednn._rules.structs import replace
from typednn._rules.values import CPU, TensorValue, has_rank, named_device, show

# Once a script has used one of these, the current GPU may be any.
_CHOOSERS: Final = frozenset(
    {"torch.cuda.set_device", "torch.cuda.device", "torch.cuda.device_of", "torch.cuda.stream"}
    | {"torch.accelerator.set_device_index", "torch.accelerator.device_index", "torch.nn.DataParallel"}
    | {"accelerate.PartialState"}
)
_DIFFERENTIABLE: Final = pattern(
    r"__r?(add|sub|mul|truediv|matmul)__|\w*(relu|elu|silu|softmax|pool\dd)|tanh|sigmoid|view|reshape|flatten|mean|sum"
)
_MAY_CUT_GRAPHS: Final = pattern(r"requires_grad|set_grad_enabled|freeze|detach_\(")


@cache
def keeps_graph(op: str) -> bool:
    return _DIFFERENTIABLE.fullmatch(op.rpartition(".")[2]) is not None


def check_copy(m: Machine, copied: Sequence[object]) -> None:
    """`copy.deepcopy` refuses a tensor that is part of a graph. What weights are frozen is not followed."""
    kept = next((x for x in copied if type(x) is Tensor and x.has_graph), None)
    if kept and m.script and not m.expects_error():
        sources = [source for source in (m.script, *m.modules) if source not in m.models]
        if not any(_MAY_CUT_GRAPHS.search(source.text) for source in sources):
            message = "deepcopy meets a tensor that was computed from weights; keep it with .detach()"
            suspect(m, "copied-graph", message, kept.made)


def is_column(value: object) -> bool:
    return type(value) is Tensor and len(shape := value.value.shape) == 2 and shape[1] == 1 and has_rank(shape)


def pass_on(operand: Tensor, result: Tensor) -> None:
    before, after = operand.value.shape, result.value.shape
    if after == before:
        result.has_spare_axis, result.is_per_sample = operand.has_spare_axis, operand.is_per_sample
    else:
        result.is_per_sample = operand.has_spare_axis and after == before[:1]


def check_broadcast(m: Machine, operands: Sequence[Tensor], result: object) -> None:
    """A column whose last axis a layer or `gather` has left meets a vector of its length.

    One that `keepdim` has left counts too, if the program has taken that axis from the vector.
    """
    column, vector = operands if is_column(operands[0]) else reversed(operands)
    if not column.has_spare_axis and not (column.is_per_sample and vector.is_per_sample):
        return
    if type(result) is not TensorValue or not is_column(column) or len(vector.value.shape) != 1:
        return
    length, other = column.value.shape[0], vector.value.shape[0]
    is_square = result.shape == (length, length) and not isinstance(length, Unknown)
    if length == other and length != 1 and is_square and not m.expects_error():
        labels = Labels(m)
        left, right = labels(column), labels(vector)
        message = (
            f"{left.label} has shape {show(left.shape)} and {right.label} has shape {show(right.shape)}, which "
            f"broadcast to {show((length, length))}; pass {left.source}.squeeze(-1)"
        )
        suspect(m, "accidental-broadcast", message, column.made, operands)


def with_current_gpu(
    m: Machine, name: str, arguments: Sequence[object], keywords: Keywords
) -> tuple[Sequence[object], Keywords]:
    """A bare "cuda" is the first GPU, unless the script has chosen another. That matters once it names a second."""
    is_move = name.endswith((".to", ".cuda"))
    if not (is_move or name == "torch.device" or "device" in keywords):
        return arguments, keywords
    given = [*arguments[is_move : 2 if is_move or name == "torch.device" else 0], keywords.get("device")]
    if m.frame.is_users:
        _note_choice_of_gpu(m, name, given + list(arguments[1:2]))
    if any(map(_is_other_gpu, given)) or (name == "torch.device" and any(map(_is_other_gpu, arguments[1:2]))):
        m.run.has_other_gpu = True
    elif m.run.has_other_gpu and m.frame.is_users and name != "torch.device" and not _has_chosen(m):
        if name.endswith(".cuda") and len(arguments) == 1 and "device" not in keywords:
            return (*arguments, 0), keywords
        if keywords.get("device") == "cuda":
            return arguments, {**keywords, "device": "cuda:0"}
        if is_move and given[0] == "cuda":
            return (arguments[0], "cuda:0", *arguments[2:]), keywords
    return arguments, keywords


def _has_chosen(m: Machine) -> bool:
    return m.gpu_choice.by_framework is not None or not _CHOOSERS.isdisjoint(m.externals)


def _note_choice_of_gpu(m: Machine, name: str, given: Sequence[object]) -> None:
    """A script that both picks a GPU by number and spells one out is worth a try with the second."""
    node = m.place.node
    if type(node) is not ast.Call:
        return
    written = [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg == "device")]
    words = [part.value for part in written if type(part) is ast.Constant]
    if "cuda:0" in words or (words == [0] and name.endswith((".cuda", ".to"))):
        m.gpu_choice.is_spelt_out = m.gpu_choice.names_first = True
    elif (name.endswith(".cuda") and not written) or ("cuda" in words and len(written) == 1):
        m.gpu_choice.is_spelt_out = True
    elif any(type(x) is Opaque and (x.kind == "int" or x.prefix.startswith("cuda")) for x in given):
        m.gpu_choice.by_rank = m.place
    elif any(x == "cuda:0" or (type(x) is int and x == 0) for x in given):
        names = {getattr(part, "attr", getattr(part, "id", "")) for each in written for part in walk(each)}
        m.gpu_choice.options |= names & m.options.keys()


def _is_other_gpu(value: object) -> bool:
    index = value if type(value) is int else device.index if (device := named_device(value)) else None
    return type(index) is int and index > 0


def is_from_unread_model(m: Machine, device: Opaque) -> bool:
    """Whether it is the device of what a package gave that is not read, and that was handed nothing from the CPU.

    A script that takes the trouble to follow that device expects it to be a GPU.
    """
    part = device
    while part.parent:
        if Hidden.PLACE in m.members(part) or not all(type(x) in CONSTANTS and x != "cpu" for x in m.items(part.how)):
            return False
        part = part.parent
    is_loading = any(frame.function and frame.function.name == "DataLoader._batch" for frame in m.run.frames)
    is_tested = any(test in m.run.path.answers for test in device.derived.values())
    return part.is_lasting and not (part.harmless or part.free or is_loading or is_tested)


def with_other_rounds(m: Machine, items: object) -> object:
    """A list of tensors with what another round of its loop, which took the other branch, would have added."""
    others = m.members(items).get(Hidden.OTHER_ROUND) if type(items) is Seq else None
    if type(items) is not Seq or not others:
        return items
    own = [item for item in samples(items.items) if type(item) is Tensor and item.value.device]
    other = others.get(own[-1].value.device != CPU) if own else None
    if type(other) is not Tensor:
        return items
    return Seq((own[-1], replace(other, value=replace(own[-1].value, device=other.value.device))))
