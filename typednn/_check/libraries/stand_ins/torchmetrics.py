"""torchmetrics. A metric is a module, whose state moves with it."""

from typing import Any

import torch

from typednn._check.libraries.primitives import (
    deep_copy,
    harmless_call,
    is_known,
    many,
    part_of,
    same_device,
    surely,
    unknown,
)

# These add to their state in place, which fails if that is on the CPU and the input is not.
_COUNTING = (
    *("Accuracy", "Precision", "Recall", "F1Score", "FBetaScore", "Specificity", "ConfusionMatrix", "JaccardIndex"),
    *("CohenKappa", "MatthewsCorrCoef", "MeanSquaredError", "MeanAbsoluteError"),
)


class Metric(torch.nn.Module):
    def __init__(self, *others: object, **settings: object) -> None:
        super().__init__()
        self._defaults: dict[str, Any] = {}
        self.register_buffer("_marker", torch.empty(0))

    def __getattr__(self, name: str) -> Any:
        return unknown()

    @property
    def device(self) -> Any:
        return self._marker.device

    def add_state(self, name: str, default: Any, *others: object, **settings: object) -> None:
        if surely(default, torch.Tensor):
            self.register_buffer(name, default)
            self._defaults[name] = (default.shape, default.dtype)
        else:
            setattr(self, name, unknown())

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        """It is moved, but not cast."""
        base: Any = torch.nn.Module
        return base._apply(self, lambda x: x.to(fn(x).device))

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        self.update(*inputs, **keywords)
        return self.compute()

    def reset(self) -> None:
        for name, (shape, dtype) in self._defaults.items():
            setattr(self, name, self._marker.new_empty(shape, dtype=dtype))

    def clone(self) -> Any:
        return deep_copy(self)

    def state_dict(self, *others: object, **settings: object) -> Any:
        return unknown()


class _Counting(Metric):
    _is_scalar = False

    def update(self, preds: Any = None, *others: object, **keywords: object) -> None:
        if is_known(self._marker.is_cpu) and self._marker.is_cpu and surely(preds, torch.Tensor):
            fix = "move the metric, or make it an attribute of the module"
            same_device(preds.new_empty(1), self._marker, ("the prediction", "the metric"), fix)

    def compute(self) -> Any:
        return self._marker.new_empty(() if self._is_scalar else unknown(), dtype=unknown("dtype"))


class _Aggregate(Metric):
    def update(self, *values: object, **keywords: object) -> None:
        pass

    def compute(self) -> Any:
        """While it is on the CPU, its state may follow what it is given."""
        is_moved = is_known(self._marker.is_cuda) and self._marker.is_cuda
        return self._marker.new_empty((), dtype=unknown("dtype")) if is_moved else unknown()


class MetricCollection(torch.nn.ModuleList):
    def __init__(self, metrics: Any, *others: Any, **settings: object) -> None:
        is_one = surely(metrics, torch.nn.Module)
        super().__init__([metrics, *others] if is_one else metrics.values() if surely(metrics, dict) else metrics)

    def __getattr__(self, name: str) -> Any:
        return part_of(self)

    def __getitem__(self, name: Any) -> Any:
        return part_of(self)

    def __iter__(self) -> Any:
        return iter(many(unknown("str")))

    def update(self: Any, *inputs: object, **keywords: object) -> Any:
        for metric in self.children():
            metric.update(*inputs, **keywords)
        return unknown()

    forward = update

    def clone(self, *others: object, **settings: object) -> Any:
        return deep_copy(self)


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    short = name.rpartition(".")[2]
    kind = short.removeprefix("Binary").removeprefix("Multiclass").removeprefix("Multilabel")
    if kind in _COUNTING and "multidim_average" not in keywords:
        metric = _Counting()
        is_plain = is_known(keywords) and "average" not in keywords and "num_outputs" not in keywords
        metric._is_scalar = is_plain and kind != "ConfusionMatrix" and is_known(arguments) and len(arguments) < 2
        return metric
    if short in ("MeanMetric", "SumMetric", "MaxMetric", "MinMetric"):
        return _Aggregate()
    return harmless_call(name, *arguments, **keywords)
