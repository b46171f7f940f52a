"""Stock `torch.nn` modules without parameters: the losses, and layers that leave their input's type as it is.

A loss class is not generic, so what its constructor was given travels as hidden notes on its type.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Final

from mypy.nodes import TypeInfo
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import Instance, Type, get_proper_type

from typednn._rules.sizes import UNKNOWN
from typednn._rules.values import Mismatch, TensorValue, named, named_device
from typednn.mypy import _names as names
from typednn.mypy import _read as read
from typednn.mypy import _write as write
from typednn.mypy._features.ops import typed_result
from typednn.mypy._site import Call
from typednn.mypy._source import MOVES
from typednn.mypy._transform import NOTE, with_weights_anywhere

LOSSES: Final = {
    "L1Loss": "l1_loss",
    "MSELoss": "mse_loss",
    "SmoothL1Loss": "smooth_l1_loss",
    "HuberLoss": "huber_loss",
    "CrossEntropyLoss": "cross_entropy",
    "NLLLoss": "nll_loss",
    "PoissonNLLLoss": "poisson_nll_loss",
    "GaussianNLLLoss": "gaussian_nll_loss",
    "KLDivLoss": "kl_div",
    "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "HingeEmbeddingLoss": "hinge_embedding_loss",
    "MultiLabelMarginLoss": "multilabel_margin_loss",
    "SoftMarginLoss": "soft_margin_loss",
    "MultiLabelSoftMarginLoss": "multilabel_soft_margin_loss",
    "CosineEmbeddingLoss": "cosine_embedding_loss",
    "MarginRankingLoss": "margin_ranking_loss",
    "MultiMarginLoss": "multi_margin_loss",
    "TripletMarginLoss": "triplet_margin_loss",
    "CTCLoss": "ctc_loss",
}
_SETTINGS: Final = ("weight", "pos_weight", "reduction", "size_average", "reduce")
_CASTS: Final = ("float", "double", "half", "bfloat16", "type")
_KNOWN: Final = f"{NOTE}constructed"
_UNCHANGING: Final = frozenset(
    {
        "ReLU",
        "ReLU6",
        "LeakyReLU",
        "ELU",
        "SELU",
        "CELU",
        "GELU",
        "SiLU",
        "Mish",
        "Hardswish",
        "Hardsigmoid",
        "Hardtanh",
        "Softplus",
        "Hardshrink",
        "Softshrink",
        "Softmin",
        "RReLU",
        "Threshold",
        "Softmax",
        "LogSoftmax",
        "LogSigmoid",
        "Identity",
        "Dropout",
        "Dropout1d",
        "Dropout2d",
        "Dropout3d",
        "AlphaDropout",
    }
)


def _is_loss(fullname: str) -> bool:
    module, _, name = fullname.rpartition(".")
    return module == "torch.nn.modules.loss" and name in LOSSES


def function_hook(fullname: str) -> Callable[[FunctionContext], Type] | None:
    return _construct if _is_loss(fullname) else None


def method_hook(info: TypeInfo, method: str) -> Callable[[MethodContext], Type] | None:
    if _is_loss(info.fullname):
        if method in ("__call__", "forward"):
            return partial(_loss, method)
        return partial(_converted, method) if method in (*MOVES, *_CASTS) else None
    return _unchanged if method == "__call__" and keeps_type(info) else None


def keeps_type(info: TypeInfo) -> bool:
    return info.name in _UNCHANGING and info.module_name.startswith("torch.nn.modules.")


def _unchanged(ctx: MethodContext) -> Type:
    types = [typ for group in ctx.arg_types for typ in group]
    typed = len(types) == 1 and names.class_name(types[0]) == names.TENSOR
    return types[0] if typed else ctx.default_return_type


def _construct(ctx: FunctionContext) -> Type:
    call, loss = Call(ctx), get_proper_type(ctx.default_return_type)
    if not call.is_active or not isinstance(loss, Instance) or call.is_partial:
        return loss
    if any(argument.kind.is_star() for argument in call.arguments):
        return loss
    loss = loss.copy_with_extra_attr(_KNOWN, write.literal(True))
    for name in _SETTINGS:
        if (argument := call.argument(name)) is not None:
            value = call.value(argument)
            known = write.tensor_type(value) if isinstance(value, TensorValue) else write.setting_type(value)
            loss = loss.copy_with_extra_attr(NOTE + name, known)
    return loss


def _converted(method: str, ctx: MethodContext) -> Type:
    """The class weights go with the loss, to a device or element type that is not followed."""
    call, loss = Call(ctx), get_proper_type(ctx.type)
    if not isinstance(loss, Instance) or loss.extra_attrs is None:
        return call.default
    moved = with_weights_anywhere(loss) if method in MOVES else loss
    if method in _CASTS or (
        method == "to" and any(named_device(call.value(given)) is None for given in call.arguments)
    ):
        moved = _with_weights_of_any_dtype(moved)
    if moved != loss and (receiver := call.receiver_expression(method)) is not None:
        call.retype(receiver, moved)
    return moved


def _with_weights_of_any_dtype(loss: Type) -> Type:
    proper = get_proper_type(loss)
    assert isinstance(proper, Instance) and proper.extra_attrs is not None
    for name, note in proper.extra_attrs.attrs.items():
        if (weight := read.tensor_of(note)) is not None:
            proper = proper.copy_with_extra_attr(name, write.tensor_type(replace(weight, dtype=None)))
    return proper


def _require_moved(loss: str, weight: object, x: object) -> None:
    """The rule would find this too, but would ask for the weight to be moved rather than the loss."""
    if isinstance(weight, TensorValue) and isinstance(x, TensorValue) and weight.shape != ():
        if weight.device and x.device and weight.device.differs_from(x.device):
            raise Mismatch(
                "device",
                f"{x.label} is on {x.device} but {weight.label} is on {weight.device}; "
                f"make the weight on that device, or call {loss}.to({x.source}.device)",
            )


def _loss(method: str, ctx: MethodContext) -> Type:
    call, loss = Call(ctx), get_proper_type(ctx.type)
    assert isinstance(loss, Instance)
    if not call.is_active:
        return call.default
    notes = loss.extra_attrs.attrs if loss.extra_attrs else {}
    source = call.receiver(method)[0].source

    def arguments() -> tuple[list[object], dict[str, object]]:
        positional, keywords = call.values()
        if _KNOWN not in notes:
            keywords["reduction"] = UNKNOWN
        for name in _SETTINGS:
            if (source.rpartition(".")[2], name) in call.source.assigned_members:
                keywords[name] = UNKNOWN
            elif (note := notes.get(NOTE + name)) is not None:
                keywords[name] = named(read.value_of(note), f"{source}.{name}")
                _require_moved(source, keywords[name], positional[0] if positional else keywords.get("input"))
        return positional, keywords

    return typed_result(call, f"F.{LOSSES[loss.type.name]}", arguments, names.instance(names.TORCH_TENSOR))
