"""The parts of torch that pass values along or call the user's code: files, checkpoints and workers."""

import copy
from typing import Any

import torch

from typednn._check.libraries.stand_ins._interpreter import given, is_known, same_device, unknown
from typednn._check.libraries.stand_ins.modes import no_grad as no_grad

_saved: dict[object, Any] = {}


def save(obj: object, f: object, *others: object, **settings: object) -> None:
    if not is_known(f):
        _saved.clear()
    _saved[f] = copy.deepcopy(obj)


def load(f: object, map_location: Any = None, *others: object, **settings: object) -> Any:
    """Only what this run saved is known."""
    is_saved = f in _saved
    return _placed(copy.deepcopy(_saved[f]), map_location) if is_known(is_saved) and is_saved else unknown()


def _placed(value: Any, place: Any) -> Any:
    if place is None or not is_known(value):
        return value
    if isinstance(value, dict):
        return {key: _placed(item, place) for key, item in value.items()}
    movable = isinstance(value, (torch.Tensor, torch.nn.Module)) and isinstance(place, (str, torch.device))
    return value.to(place) if movable else unknown()


def checkpoint(
    function: Any,
    *arguments: object,
    use_reentrant: object = None,
    context_fn: object = None,
    determinism_check: object = None,
    debug: object = None,
    early_stop: object = None,
    preserve_rng_state: object = None,
    **keywords: object,
) -> Any:
    return function(*arguments, **keywords)


def checkpoint_sequential(functions: Any, segments: int, input: Any, *others: object, **settings: object) -> Any:
    for function in functions:
        input = function(input)
    return input


class _Context:
    def __getattr__(self, name: str) -> Any:
        return unknown()


class Function:
    """`torch.autograd.Function`. Only its `forward` is followed."""

    @classmethod
    def apply(cls: Any, *arguments: object, **keywords: object) -> Any:
        context = () if hasattr(cls, "setup_context") else (_Context(),)
        return cls.forward(*context, *arguments, **keywords)


def grad(outputs: Any, inputs: Any, grad_outputs: Any = None, *others: object, **settings: object) -> Any:
    if is_known(grad_outputs) and grad_outputs is not None:
        for output, weight in zip(_listed(outputs), _listed(grad_outputs), strict=False):
            same_device(output, weight, "make grad_outputs with torch.ones_like(outputs)")
    if settings.get("allow_unused") or settings.get("is_grads_batched") or not is_known(inputs):
        return unknown()
    return tuple([torch.zeros_like(x) for x in _listed(inputs)])


def _listed(tensors: Any) -> Any:
    return [tensors] if not is_known(tensors) or isinstance(tensors, torch.Tensor) else list(tensors)


def spawn(fn: Any, args: Any = (), *others: object, **settings: object) -> None:
    fn(given("rank", "int"), *args)


def Variable(data: Any, *others: object, **settings: object) -> Any:
    return data
