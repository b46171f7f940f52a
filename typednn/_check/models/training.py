"""The parts of torch that pass values along or call the user's code: files, checkpoints and workers."""

import copy
from typing import Any

import torch

from typednn._check.models.modes import no_grad as no_grad
from typednn._check.models.primitives import given, is_known, unknown

_saved: dict[object, Any] = {}


def save(obj: object, f: object, *others: object, **settings: object) -> None:
    if is_known(f):
        _saved[f] = copy.deepcopy(obj)
    else:
        _saved.clear()


def load(f: object, map_location: Any = None, *others: object, **settings: object) -> Any:
    """Only what this run saved is known."""
    return _placed(copy.deepcopy(_saved[f]), map_location) if is_known(f) and f in _saved else unknown()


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


def spawn(fn: Any, args: Any = (), *others: object, **settings: object) -> None:
    fn(given("rank", "int"), *args)


def Variable(data: Any, *others: object, **settings: object) -> Any:
    return data
