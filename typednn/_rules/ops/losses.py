"""The loss functions, which also type the loss classes of `torch.nn`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from typednn._rules.broadcasting import broadcast, number_dtype, promoted, require_broadcasts_to, same_dtype
from typednn._rules.checks import require_axes, require_dtype, require_index, require_shape, tensors_in
from typednn._rules.fixes import Append
from typednn._rules.op import Op, Rule, common_device, input_device, renamed, run_rule, scalars_allowed
from typednn._rules.ops.nn_parts import floats_alike, floats_kept, require_optional
from typednn._rules.shapes import meet
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Undecidable
from typednn._rules.structs import replace
from typednn._rules.values import (
    ANY_RUN,
    FLOATING,
    INT64,
    UINT8,
    DTypeValue,
    Mismatch,
    Shape,
    TensorValue,
    has_rank,
    show,
)

_WHO: Final = "the loss"


def _loss(signature: str, each: Callable[..., Shape], dtype: Rule, device: Rule = common_device) -> tuple[Op, ...]:
    """`each` checks the arguments and gives the shape of the losses before they are reduced."""

    def shape(**arguments: object) -> object:
        unreduced, reduction = run_rule(each, arguments), arguments["reduction"]
        size_average, reduce = arguments.get("size_average"), arguments.get("reduce")
        if size_average is not None or reduce is not None:
            # The old settings take precedence, and where they are unknown they may be None.
            known = isinstance(size_average, bool | None) and isinstance(reduce, bool | None)
            reduction = "none" if reduce is False else "sum" if known else None
        return unreduced if reduction == "none" else () if isinstance(reduction, str) else None

    return (Op(signature, shape, dtype, device),)


def _refuse_column(left: TensorValue, right: TensorValue) -> None:
    """A column against a row broadcasts to a square, which torch allows and nobody means."""
    for column, row in ((left, right), (right, left)):
        if row.shape and column.shape[-1:] == (1,) and row.shape[-1] != 1 and len(column.shape) == len(row.shape) + 1:
            # A column of one number makes a single pair.
            if (
                column.shape[-2] != 1
                and ANY_RUN not in (*column.shape, *row.shape)
                and meet(column.shape[:-1], row.shape) is not None
            ):
                both = f"{left.label} has shape {show(left.shape)} but {right.label} has shape {show(right.shape)}"
                fix = Append(column.source, ".squeeze(-1)")
                raise Mismatch("shape", f"{both}, so the loss would compare every pair", column, row, fix=fix)


def compared(input: TensorValue, target: TensorValue, weight: object = None) -> Shape:
    _refuse_column(input, target)
    require_optional(_WHO, weight, input.shape, "give one weight per element")
    return broadcast(input, target)


def matched(input: TensorValue, target: TensorValue, weight: object = None, pos_weight: object = None) -> Shape:
    shape = require_shape(_WHO, target, input.shape, fix=f"give it the shape of {input.source}")
    for factor in tensors_in([weight, pos_weight]):
        require_broadcasts_to(factor, replace(input, shape=shape))
    return shape


def stretched(input: TensorValue, target: TensorValue) -> Shape:
    _refuse_column(input, target)
    require_broadcasts_to(target, input)
    return input.shape


def labelled(input: TensorValue, target: TensorValue, weight: object) -> Shape:
    shape = compared(input, target)
    shape = broadcast(TensorValue(shape=shape, title=input.label), *tensors_in([weight]))
    if not shape or not has_rank(shape[-1:]) or weight == UNKNOWN:
        raise Undecidable
    return shape[:-1]


def _classes(input: TensorValue, weight: object) -> Shape:
    """The shape of `input` without its class axis."""
    require_axes(_WHO, input, 1)
    if not has_rank(input.shape[:2]):
        raise Undecidable
    at = min(len(input.shape) - 1, 1)
    require_optional(_WHO, weight, (input.shape[at],), f"give one weight per class, on axis {at} of {input.source}")
    return (*input.shape[:at], *input.shape[at + 1 :])


def indexed(input: TensorValue, target: TensorValue, weight: object = None) -> Shape:
    batch = _classes(input, weight)
    if not batch:
        # torch also takes the one label of a single sample as a vector.
        require_shape(_WHO, target, (), (1,), fix="give the input a batch axis")
        return ()
    who = f"the loss takes axis 1 of {input.label}, which has shape {show(input.shape)}, for the classes, so it"
    last = len(batch) > 1 and meet(input.shape[:-1], target.shape) is not None
    fix = Append(input.source, ".movedim(-1, 1)") if last else "give one class index per sample"
    return require_shape(who, target, batch, fix=fix)


def _takes_indices(input: TensorValue, target: TensorValue) -> bool:
    """Whether the target of a cross entropy is meant as class indices rather than probabilities."""
    if has_rank(input.shape) and has_rank(target.shape) and input.rank != target.rank:
        return True
    if target.dtype and target.dtype.kind:
        return target.dtype.kind != "float"
    if input.rank == target.rank == 1:
        raise Undecidable
    return False


def entropies(input: TensorValue, target: TensorValue, weight: object) -> Shape:
    batch = _classes(input, weight)
    if _takes_indices(input, target):
        return indexed(input, target, weight)
    fix = f"give one probability per class, or class indices as {target.source}.long()"
    require_shape(_WHO, target, input.shape, fix=fix)
    return batch


def indexed_dtype(input: TensorValue, target: TensorValue, weight: object = None) -> DTypeValue | None:
    require_dtype(_WHO, input, FLOATING)
    # Only the kernels for one label per sample take bytes.
    if target.dtype and target.dtype.kind and (target.dtype != UINT8 or (has_rank(input.shape) and input.rank > 2)):
        require_dtype(f"{_WHO}, for class indices,", target, INT64)
    same_dtype(input, *tensors_in([weight]))
    return input.dtype


def entropy_dtype(input: TensorValue, target: TensorValue, weight: object) -> DTypeValue | None:
    require_dtype(_WHO, input, FLOATING)
    if _takes_indices(input, target):
        return indexed_dtype(input, target, weight)
    return None if weight == UNKNOWN else promoted(input, target, *tensors_in([weight]))


def widest(default_dtype: DTypeValue, **arguments: object) -> DTypeValue | None:
    """The element type of a loss that is ordinary arithmetic on floating point."""
    operands = [arguments[name] for name in _OPERANDS if arguments.get(name) is not None]
    tensors = list(tensors_in(operands))
    if len(tensors) + sum(number_dtype(x) is not None for x in operands) < len(operands):
        return None
    dtype = promoted(*tensors, default_dtype=default_dtype)
    return dtype if all(x.dtype and x.dtype.kind == "float" for x in tensors[:1]) else None


def logits_dtype(input: TensorValue, target: TensorValue) -> DTypeValue | None:
    require_dtype(_WHO, input, FLOATING)
    require_dtype(_WHO, target, FLOATING)
    return target.dtype if input.dtype == target.dtype else None


def divergence_dtype(input: TensorValue, target: TensorValue) -> DTypeValue | None:
    for x in (input, target):
        if x.dtype and x.dtype.kind == "int":
            require_dtype(_WHO, x, FLOATING)
    return promoted(input, target) if input.dtype and input.dtype.kind == "float" else None


def agreed_dtype(input: TensorValue, target: TensorValue) -> DTypeValue | None:
    """Back ends differ on which of two element types wins."""
    return hinge_dtype(input) if input.dtype == target.dtype != FLOATING else None


def hinge_dtype(input: TensorValue) -> DTypeValue | None:
    return input.dtype if input.dtype and input.dtype.kind == "float" else None


def labels_dtype(input: TensorValue, target: TensorValue) -> DTypeValue | None:
    require_index(_WHO, target, int32=False)
    return floats_kept(input)


def margin_dtype(input: TensorValue, target: TensorValue, weight: object) -> DTypeValue | None:
    labels_dtype(input, target)
    return indexed_dtype(input, target, weight)


def probabilities_dtype(input: TensorValue, target: TensorValue) -> DTypeValue | None:
    return floats_alike(input=input, target=target)


def margins(input: TensorValue, target: TensorValue) -> Shape:
    require_shape(_WHO, input, (ANY_SIZE, ANY_SIZE), (ANY_SIZE,), (), fix="give one row of scores per sample")
    shape = matched(input, target)
    return TensorValue(shape=shape).sizes[:-1]


def class_margins(input: TensorValue, target: TensorValue, weight: object) -> Shape:
    if input.rank < 2:
        raise Undecidable
    require_shape(_WHO, input, (ANY_SIZE, ANY_SIZE), fix="give one row of scores per sample")
    return indexed(input, target, weight)


def ranked(input1: TensorValue, input2: TensorValue, target: TensorValue) -> Shape:
    for x in (input2, target):
        if has_rank(input1.shape):
            require_shape(_WHO, x, (ANY_SIZE,) * input1.rank, fix=f"give it as many axes as {input1.source}")
    return broadcast(input1, input2, target)


def embedded_pairs(input1: TensorValue, input2: TensorValue, target: TensorValue) -> Shape:
    require_shape(_WHO, target, (ANY_SIZE,), (), fix="give one label per pair")
    for x in (input1, input2):
        require_shape(_WHO, x, (ANY_SIZE,) * (target.rank + 1), fix="give one vector per label")
    pairs = TensorValue(shape=broadcast(input1, input2)[:-1], title=f"the batch of {input1.label}")
    return broadcast(pairs, target)


def triplets(
    anchor: TensorValue, positive: TensorValue, negative: TensorValue, distance_function: object = None
) -> Shape:
    if distance_function is not None:
        raise Undecidable
    return TensorValue(shape=ranked(anchor, positive, negative)).sizes[:-1]


def aligned(log_probs: TensorValue, targets: object, input_lengths: object, target_lengths: object) -> Shape:
    fix = "put time first, then the batch, then the classes"
    require_shape(_WHO, log_probs, (ANY_SIZE,) * 3, (ANY_SIZE,) * 2, fix=fix)
    batch = log_probs.sizes[1:-1]
    if batch and isinstance(targets, TensorValue) and len(targets.shape) == 2 and has_rank(targets.shape):
        require_shape(
            _WHO, targets, (*batch, ANY_SIZE), fix=f"give one row per sample, on axis 1 of {log_probs.source}"
        )
    for lengths in (input_lengths, target_lengths):
        if batch and isinstance(lengths, TensorValue) and len(lengths.shape) == 1:
            require_shape(_WHO, lengths, batch, fix=f"give one length per sample, on axis 1 of {log_probs.source}")
    return batch


def aligned_dtype(log_probs: TensorValue, input_lengths: object, target_lengths: object) -> DTypeValue | None:
    for lengths in tensors_in([input_lengths, target_lengths]):
        if lengths.dtype and lengths.dtype.kind in ("float", "bool"):
            require_dtype(_WHO, lengths, INT64)
    return floats_kept(log_probs)


_OPERANDS: Final = (
    "input",
    "input1",
    "input2",
    "anchor",
    "positive",
    "negative",
    "target",
    "weight",
    "var",
    "distance_function",
)
_REDUCED: Final = "size_average=None, reduce=None, reduction='mean'"
_BY_CLASS: Final = "input, target, weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean'"


def _arithmetic(signature: str, each: Callable[..., Shape] = compared) -> tuple[Op, ...]:
    return _loss(signature, each, widest, scalars_allowed)


OPS: Final[dict[str, tuple[Op, ...]]] = {
    "F.mse_loss": _arithmetic(f"input, target, {_REDUCED}, weight=None"),
    "F.l1_loss": _arithmetic(f"input, target, {_REDUCED}, weight=None"),
    "F.smooth_l1_loss": _arithmetic(f"input, target, {_REDUCED}, beta=1"),
    "F.huber_loss": _loss(
        "input, target, reduction='mean', delta=1, weight=None", compared, agreed_dtype, scalars_allowed
    ),
    "F.kl_div": _loss(f"input, target, {_REDUCED}, log_target=False", compared, divergence_dtype, scalars_allowed),
    "F.poisson_nll_loss": _arithmetic(
        "input, target, log_input=True, full=False, size_average=None, eps=0, reduce=None, reduction='mean'"
    ),
    "F.gaussian_nll_loss": _arithmetic("input, target, var, full=False, eps=0, reduction='mean'"),
    "F.hinge_embedding_loss": _loss(f"input, target, margin=1, {_REDUCED}", compared, hinge_dtype, scalars_allowed),
    "F.soft_margin_loss": _loss(f"input, target, {_REDUCED}", stretched, floats_kept, scalars_allowed),
    "F.multilabel_soft_margin_loss": _arithmetic(f"input, target, weight=None, {_REDUCED}", labelled),
    "F.margin_ranking_loss": _arithmetic(f"input1, input2, target, margin=0, {_REDUCED}", ranked),
    "F.cosine_embedding_loss": _loss(
        f"input1, input2, target, margin=0, {_REDUCED}",
        embedded_pairs,
        lambda input1, input2, default_dtype: widest(default_dtype, input1=input1, input2=input2),
        scalars_allowed,
    ),
    "F.triplet_margin_loss": _arithmetic(
        f"anchor, positive, negative, margin=1, p=2, eps=0, swap=False, {_REDUCED}", triplets
    ),
    "F.triplet_margin_with_distance_loss": _arithmetic(
        "anchor, positive, negative, *, distance_function=None, margin=1, swap=False, reduction='mean'", triplets
    ),
    "F.binary_cross_entropy": _loss(
        f"input, target, weight=None, {_REDUCED}", matched, probabilities_dtype, scalars_allowed
    ),
    "F.binary_cross_entropy_with_logits": _loss(
        f"input, target, weight=None, {_REDUCED}, pos_weight=None", matched, logits_dtype, scalars_allowed
    ),
    "F.cross_entropy": _loss(f"{_BY_CLASS}, label_smoothing=0", entropies, entropy_dtype),
    "F.nll_loss": _loss(_BY_CLASS, indexed, indexed_dtype),
    "F.multi_margin_loss": _loss(f"input, target, p=1, margin=1, weight=None, {_REDUCED}", class_margins, margin_dtype),
    "F.multilabel_margin_loss": _loss(f"input, target, {_REDUCED}", margins, labels_dtype),
    "F.ctc_loss": _loss(
        "log_probs, targets, input_lengths, target_lengths, blank=0, reduction='mean', zero_infinity=False",
        aligned,
        aligned_dtype,
        # torch moves the targets and lengths to where it needs them.
        renamed(input_device, input="log_probs"),
    ),
}
