"""Warns when an optimizer is stepped on a model whose copy is the one being trained.

The sign is that the optimizer's parameters get no new gradient while those of their copy do.
"""

import gc
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import torch
from torch.compiler import is_compiling
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from typednn._errors import warn_at_caller
from typednn._moves.memory import storage_of
from typednn._torch_private import write_count

# Tensors are known by a weak reference to their storage: torch refuses to swap a tensor that has a weak
# reference itself, and an id alone may be reused.
_Identity: TypeAlias = tuple[int, weakref.ref[torch.UntypedStorage]]
_Stamp: TypeAlias = tuple[object, int] | None


@dataclass
class _Watch:
    """What one optimizer's steps have shown about the source of one copy."""

    parameters: list[torch.Tensor]
    gradients: list[_Stamp]
    has_stepped: bool = False
    source_trained: bool = False
    copy_gradients: list[_Stamp] | None = None


@dataclass
class _Copy:
    module: weakref.ref[torch.nn.Module]
    source: weakref.ref[torch.nn.Module]
    # The parameters that it descends from, each with its gradient at the time of the copy.
    origins: dict[_Identity, _Stamp]
    watches: weakref.WeakKeyDictionary[Optimizer, _Watch] = field(default_factory=weakref.WeakKeyDictionary)


_copies: dict[int, _Copy] = {}
# The optimizers that no live copy concerns, by id, so that their steps cost one lookup however many there are.
_unconcerned: dict[int, weakref.ref[Optimizer]] = {}
_warned: weakref.WeakSet[Optimizer] = weakref.WeakSet()


def watch_copy(source: torch.nn.Module, copy: torch.nn.Module, tensors: Iterable[torch.Tensor]) -> None:
    """Remembers, for as long as `copy` lives, that it was made from `source` and these tensors."""
    origins = {
        identity: _stamp(tensor.grad)
        for tensor in tensors
        if isinstance(tensor, torch.nn.Parameter) and (identity := _identity(tensor))
    }
    if earlier := _copies.get(id(source)):
        origins |= {identity: stamp for identity, stamp in earlier.origins.items() if identity[1]() is not None}
    if origins:
        _listen_to_steps()
        _unconcerned.clear()
        key, forget = id(copy), _copies.pop
        _copies[key] = _Copy(weakref.ref(copy, lambda _: forget(key, None)), weakref.ref(source), origins)


@cache
def _listen_to_steps() -> None:
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)


def _before_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if not is_compiling() and _copies and id(optimizer) not in _unconcerned and not _has_closure(args, kwargs):
        _check(optimizer)


def _after_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    # A closure makes the gradients during the step.
    if not is_compiling() and _copies and id(optimizer) not in _unconcerned and _has_closure(args, kwargs):
        _check(optimizer)


def _has_closure(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return any(map(callable, (*args[1:], *kwargs.values())))


def _check(optimizer: Optimizer) -> None:
    if optimizer in _warned:
        return
    copies = list(_copies.values())
    for copy in copies:
        module = copy.module()
        if module is not None and _is_stale(optimizer, copy, module):
            _warned.add(optimizer)
            warn_at_caller(
                f"this {type(optimizer).__name__} was built before {type(module).__name__} was copied by "
                "to_device or to_dtype, so it does not train the copy; build it after the copy, or move "
                "both: model, optimizer = to_device((model, optimizer), device)"
            )
            return
    if not any(watch.parameters for copy in copies if (watch := copy.watches.get(optimizer))):
        key, forget = id(optimizer), _unconcerned.pop
        _unconcerned[key] = weakref.ref(optimizer, lambda _: forget(key, None))


def _is_stale(optimizer: Optimizer, copy: _Copy, module: torch.nn.Module) -> bool:
    watch = copy.watches.get(optimizer)
    if watch is None:
        watch = copy.watches[optimizer] = _start_watch(optimizer, copy)
    if not watch.parameters or not _source_is_idle(watch, copy):
        watch.copy_gradients = None
        return False

    before, watch.copy_gradients = watch.copy_gradients, [_stamp(p.grad) for p in module.parameters()]
    if not _has_gradient(module.parameters()):
        return False
    # Beside a source that has trained, the copy's gradients may be left from long ago: see them change.
    if watch.source_trained and before in (None, watch.copy_gradients):
        return False
    if not _start_watch(optimizer, copy).parameters or (copy.source() is not None and _has_optimizer(module)):
        watch.parameters = []
        return False
    return True


def _start_watch(optimizer: Optimizer, copy: _Copy) -> _Watch:
    watch = _Watch([], [])
    for parameter in _parameters(optimizer):
        if parameter.requires_grad and (identity := _identity(parameter)) and identity in copy.origins:
            watch.parameters.append(parameter)
            watch.gradients.append(copy.origins[identity])
    return watch


def _source_is_idle(watch: _Watch, copy: _Copy) -> bool:
    """Whether this step has no new gradient to apply."""
    if watch.source_trained:
        return all(parameter.grad is None for parameter in watch.parameters)
    before, watch.gradients = watch.gradients, [_stamp(parameter.grad) for parameter in watch.parameters]
    had_stepped, watch.has_stepped = watch.has_stepped, True
    is_replaced = any(new and (not old or new[0] != old[0]) for old, new in zip(before, watch.gradients, strict=True))
    if not is_replaced and not _has_gradient(watch.parameters):
        return True
    if before != watch.gradients:
        watch.source_trained = True
        return False
    # A copy taken between backward and step leaves gradients that are still to be applied, once.
    return had_stepped or copy.source() is None


def _has_gradient(parameters: Iterable[torch.Tensor]) -> bool:
    """Whether any gradient is more than what `zero_grad(set_to_none=False)` leaves."""
    gradients = (parameter.grad for parameter in parameters)
    return any(g is not None and (g.layout != torch.strided or g.is_meta or g.any()) for g in gradients)


def _has_optimizer(module: torch.nn.Module) -> bool:
    """Whether some optimizer trains the module. Slow, so it is asked only once, just before warning."""
    ours = {id(parameter) for parameter in module.parameters()}
    optimizers = (value for value in gc.get_objects() if issubclass(type(value), Optimizer))
    return any(id(parameter) in ours for optimizer in optimizers for parameter in _parameters(optimizer))


def _parameters(optimizer: Optimizer) -> list[torch.Tensor]:
    return [parameter for group in getattr(optimizer, "param_groups", ()) for parameter in group["params"]]


def _identity(tensor: torch.Tensor) -> _Identity | None:
    storage = storage_of(tensor)
    return None if storage is None else (id(tensor), weakref.ref(storage))


def _stamp(gradient: torch.Tensor | None) -> _Stamp:
    """A value that differs once the gradient has been replaced or written to."""
    if gradient is None:
        return None
    identity = _identity(gradient)
    return (object(), 0) if identity is None or gradient.is_inference() else (identity, write_count(gradient))
