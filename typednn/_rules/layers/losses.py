"""The loss classes, each of which calls its function with the same settings."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any, Final

from typednn._rules.checks import require_shape
from typednn._rules.layers.description import PLACED, Layer, by_rules, through
from typednn._rules.op import input_dtype
from typednn._rules.sizes import ANY_SIZE, UNKNOWN
from typednn._rules.structs import replace
from typednn._rules.values import ANY_SHAPE, Named, TensorValue, shared_tensor

_REDUCED: Final = "size_average=None, reduce=None, reduction='mean'"
_BY_CLASS: Final = "weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean'"
_PAIRS: Final = "input1, input2, target"
_TRIPLETS: Final = "anchor, positive, negative"


def _class_weights(**settings: object) -> dict[str, TensorValue | None]:
    given = {name: settings[name] for name in ("weight", "pos_weight") if name in settings}
    return {name: x if isinstance(x, TensorValue | None) else TensorValue() for name, x in given.items()}


def _buffers(**settings: object) -> object:
    return {name: x and x.shape for name, x in _class_weights(**settings).items()}


def _placed_with_weights(**settings: object) -> object:
    weights = [x for x in _class_weights(**settings).values() if x]
    both = reduce(shared_tensor, weights) if weights else None
    return both and {"device": both.device or UNKNOWN, "dtype": both.dtype or UNKNOWN}


def _loss(function: str, constructor: str, forward: str = "input, target") -> Layer:
    gives = through(f"F.{function}")
    return Layer(constructor, gives, forward, buffers=_buffers, operands="", recorded=_placed_with_weights)


def _log_probabilities(known: Mapping[str, Any]) -> object:
    x, target = known["input"], known["target_"]
    batch = x.shape[:-1]
    if isinstance(target, TensorValue):
        batch = require_shape(known["layer"].label, target, batch, fix="give one class index per sample")
    return Named((replace(x, shape=batch), replace(x, shape=())), ("output", "loss"))


STOCK: Final = {
    "L1Loss": _loss("l1_loss", _REDUCED),
    "MSELoss": _loss("mse_loss", _REDUCED),
    "SmoothL1Loss": _loss("smooth_l1_loss", f"{_REDUCED}, beta=1.0"),
    "HuberLoss": _loss("huber_loss", "reduction='mean', delta=1.0"),
    "CrossEntropyLoss": _loss("cross_entropy", f"{_BY_CLASS}, label_smoothing=0.0"),
    "NLLLoss": _loss("nll_loss", _BY_CLASS),
    "NLLLoss2d": _loss("nll_loss", _BY_CLASS),
    "PoissonNLLLoss": _loss(
        "poisson_nll_loss",
        "log_input=True, full=False, size_average=None, eps=1e-08, reduce=None, reduction='mean'",
        "log_input, target",
    ),
    "GaussianNLLLoss": _loss("gaussian_nll_loss", "*, full=False, eps=1e-06, reduction='mean'", "input, target, var"),
    "KLDivLoss": _loss("kl_div", f"{_REDUCED}, log_target=False"),
    "BCELoss": _loss("binary_cross_entropy", f"weight=None, {_REDUCED}"),
    "BCEWithLogitsLoss": _loss("binary_cross_entropy_with_logits", f"weight=None, {_REDUCED}, pos_weight=None"),
    "HingeEmbeddingLoss": _loss("hinge_embedding_loss", f"margin=1.0, {_REDUCED}"),
    "MultiLabelMarginLoss": _loss("multilabel_margin_loss", _REDUCED),
    "SoftMarginLoss": _loss("soft_margin_loss", _REDUCED),
    "MultiLabelSoftMarginLoss": _loss("multilabel_soft_margin_loss", f"weight=None, {_REDUCED}"),
    "CosineEmbeddingLoss": _loss("cosine_embedding_loss", f"margin=0.0, {_REDUCED}", _PAIRS),
    "MarginRankingLoss": _loss("margin_ranking_loss", f"margin=0.0, {_REDUCED}", _PAIRS),
    "MultiMarginLoss": _loss("multi_margin_loss", f"p=1, margin=1.0, weight=None, {_REDUCED}"),
    "TripletMarginLoss": _loss(
        "triplet_margin_loss", f"margin=1.0, p=2.0, eps=1e-06, swap=False, {_REDUCED}", _TRIPLETS
    ),
    "TripletMarginWithDistanceLoss": _loss(
        "triplet_margin_with_distance_loss",
        "*, distance_function=None, margin=1.0, swap=False, reduction='mean'",
        _TRIPLETS,
    ),
    "CTCLoss": _loss(
        "ctc_loss",
        "blank=0, reduction='mean', zero_infinity=False",
        "log_probs, targets, input_lengths, target_lengths",
    ),
    "AdaptiveLogSoftmaxWithLoss": Layer(
        f"in_features, n_classes, cutoffs, div_value=4.0, head_bias=False, {PLACED}",
        _log_probabilities,
        "input_, target_",
        takes="[batch,] in_features",
        parameters=lambda in_features: {"head.weight": (ANY_SIZE, in_features)},
        operands="input_",
        stored=lambda: {"cutoffs": UNKNOWN},
    ),
    "LinearCrossEntropyLoss": Layer(
        f"in_features, num_classes, *, out_features=(), bias=False, {PLACED}, reduction='mean', weight=None, "
        "ignore_index=None, label_smoothing=0.0, options=None",
        by_rules(lambda reduction: () if reduction in ("mean", "sum") else ANY_SHAPE, input_dtype),
        "input, target",
        takes="[batch,] in_features",
        parameters=lambda in_features: {"linear.weight": (ANY_SIZE, in_features)},
    ),
}
OWN: Final[dict[str, Layer]] = {}
