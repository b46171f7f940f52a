"""`torch.distributions`: where samples are, their shape, and what a value must meet to be scored."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

from typednn._rules.broadcasting import broadcast, number_dtype
from typednn._rules.checks import elementwise_device, require_axes
from typednn._rules.libraries.objects import Function, LibraryValue, function
from typednn._rules.rearranging import one_run
from typednn._rules.sizes import UNKNOWN, as_size
from typednn._rules.structs import dataclass, replace
from typednn._rules.values import (
    ANY_SHAPE,
    CPU,
    FLOAT32,
    INT64,
    DeviceValue,
    DTypeValue,
    Mismatch,
    Run,
    Shape,
    TensorValue,
)


@dataclass(frozen=True)
class Distribution(LibraryValue):
    """`batch` has the parameters' device and element type, and one element for each independent draw."""

    batch: TensorValue
    event: Shape
    sample_dtype: DTypeValue | None

    def methods(self) -> Mapping[str, Function]:
        return _METHODS

    def attribute(self, name: str) -> object:
        if name in ("mean", "stddev", "variance", "probs", "logits", "loc", "scale"):
            # A categorical distribution has a mean for each draw, but a probability for each class.
            shaped = name not in ("probs", "logits")
            return TensorValue(self.batch.device, self.batch.dtype, self.shape(()) if shaped else ANY_SHAPE)
        return {"batch_shape": self.batch.shape, "event_shape": self.event}.get(name, UNKNOWN)

    def shape(self, draws: Shape) -> Shape:
        return one_run((*draws, *self.batch.shape, *self.event))


def _without_last(x: TensorValue, axes: int) -> tuple[TensorValue, Shape]:
    """The tensor without so many last axes, and those axes."""
    if not axes:
        return x, ()
    shape = require_axes("the distribution", x, trailing=axes)
    return replace(x, shape=shape[:-axes]), shape[-axes:]


def _family(signature: str, *, event_axes: tuple[int, ...] = (), picks: bool = False) -> Function:
    """`event_axes` says how many last axes of each parameter belong to one draw. With `picks`, a draw is a class."""

    def rule(validate_args: object, **parameters: object) -> Distribution:
        given = [(at, x) for at, x in enumerate(parameters.values()) if x is not None and number_dtype(x) is None]
        # Plain numbers join the first tensor, or else make scalars on the CPU.
        tensors = [(at, x if isinstance(x, TensorValue) else TensorValue()) for at, x in given]
        parts = [_without_last(x, event_axes[at] if event_axes else 0) for at, x in tensors]
        whole = [x for _, x in tensors] or [TensorValue(CPU, FLOAT32, ())]
        dtypes = {x.dtype for x in whole}
        dtype = dtypes.pop() if len(dtypes) == 1 and whole[0].dtype and whole[0].dtype.kind == "float" else None
        batch = replace(
            whole[0], device=elementwise_device(whole), dtype=dtype, shape=broadcast(*(x for x, _ in parts))
        )
        event = parts[0][1][-1:] if parts and not picks else ()
        return Distribution(batch, event, INT64 if picks else dtype)

    return function(f"{signature}, validate_args=None", rule)


def _independent(base_distribution: Distribution, reinterpreted_batch_ndims: int) -> Distribution:
    batch, event = _without_last(base_distribution.batch, reinterpreted_batch_ndims)
    return replace(base_distribution, batch=batch, event=(*event, *base_distribution.event))


def _sample(self: Distribution, sample_shape: object) -> TensorValue:
    draws = (
        tuple(s if isinstance(s, Run) else as_size(s) for s in sample_shape)
        if isinstance(sample_shape, tuple)
        else ANY_SHAPE
    )
    return TensorValue(self.batch.device, self.sample_dtype, self.shape(draws))


def _met_device(self: Distribution, x: TensorValue) -> DeviceValue | None:
    try:
        device = elementwise_device([self.batch, x])
    except Mismatch:
        problem = f"the distribution is on {self.batch.device} but {x.label} is on {x.device}"
        raise Mismatch("device", problem, fix="make both on one device") from None
    # Where a scalar on the CPU meets a tensor elsewhere, some distributions answer on the one and some on the other.
    return device if self.batch.device == x.device else None


def _log_prob(self: Distribution, value: TensorValue) -> TensorValue:
    device = _met_device(self, value)
    draws, _ = _without_last(value, len(self.event))
    dtype = self.batch.dtype if value.dtype in (self.batch.dtype, self.sample_dtype) else None
    return TensorValue(device, dtype, broadcast(self.batch, draws))


def _entropy(self: Distribution) -> TensorValue:
    return TensorValue(self.batch.device, self.batch.dtype, self.batch.shape)


def _divergence(p: Distribution, q: Distribution) -> TensorValue:
    dtype = p.batch.dtype if p.batch.dtype == q.batch.dtype else None
    return TensorValue(_met_device(p, q.batch), dtype, broadcast(p.batch, q.batch))


_METHODS: Final[dict[str, Function]] = {
    **dict.fromkeys(("sample", "rsample"), function("self, sample_shape=()", _sample)),
    "log_prob": function("self, value", _log_prob),
    "entropy": function("self", _entropy),
}
_CHANCES: Final = "probs=None, logits=None"

FUNCTIONS: Final[dict[str, Function]] = {
    **dict.fromkeys(("Normal", "LogNormal", "Laplace", "Cauchy", "Gumbel"), _family("loc, scale")),
    **dict.fromkeys(("Exponential", "Poisson"), _family("rate")),
    **dict.fromkeys(("Bernoulli", "Geometric"), _family(_CHANCES)),
    "HalfNormal": _family("scale"),
    "Uniform": _family("low, high"),
    "Beta": _family("concentration1, concentration0"),
    "Gamma": _family("concentration, rate"),
    "StudentT": _family("df, loc=0.0, scale=1.0"),
    "Dirichlet": _family("concentration", event_axes=(1,)),
    "Categorical": _family(_CHANCES, event_axes=(1, 1), picks=True),
    "OneHotCategorical": _family(_CHANCES, event_axes=(1, 1)),
    "MultivariateNormal": _family(
        "loc, covariance_matrix=None, precision_matrix=None, scale_tril=None", event_axes=(1, 2, 2, 2)
    ),
    "Independent": function("base_distribution, reinterpreted_batch_ndims, validate_args=None", _independent),
    "kl_divergence": function("p, q", _divergence),
}
