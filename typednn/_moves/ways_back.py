"""Keeps a copy from computing with its source's weights, through a callable that could not be pointed at the copy."""

import dis
import weakref
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import islice
from types import CodeType, FrameType, FunctionType, MethodType, TracebackType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from typednn._errors import TypedNNError
from typednn._moves.rebind import behind
from typednn._moves.references import is_service, reachable, referents
from typednn._torch_private import tree_leaves

# How many objects to look at for a way from a copy back to its source.
_SEARCHED = 100_000
_CALL_HOOKS = frozenset({"_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"})
_ADVICE = "make it a method or a module, or have it reach them through self or its arguments"


def close_ways_back(wiring: list[tuple[torch.nn.Module, str]], copies: dict[int, Any]) -> None:
    """Refuses an attribute of a copy that still leads to a layer or weight of its source.

    A hook often has the whole program in reach and only logs, and a copied part may call back to the model around it.
    Those are refused only when they use such a weight.
    """
    harmless: dict[int, Any] = {id(module): module for module, _ in wiring}
    for module, name in wiring:
        member: Any = vars(module).get(name)
        seen = _Seen(harmless)
        found = list(islice(reachable([member], _wired_to, seen), _SEARCHED))
        sources = [value for value in found if _is_source(value, copies)]
        if not sources:
            harmless.update(seen)
            continue
        where = f"{type(module).__name__}.{name}"
        weights = [weight for source in sources for weight in _weights(source)]
        outside = [value for value in found if issubclass(type(value), torch.nn.Module) and id(value) not in copies]
        around = {id(part) for outer in outside for part in (*outer.modules(), *outer.parameters())}
        is_through_owner = around.issuperset(map(id, sources))
        if name in _CALL_HOOKS:
            member.update({key: Guarded(hook, weights, f"a hook in {where}") for key, hook in member.items()})
        elif is_through_owner and type(member) in (weakref.ref, *weakref.ProxyTypes):
            continue  # It only names the owner, which was not copied.
        elif is_through_owner and type(member) in (FunctionType, MethodType, partial, Guarded):
            vars(module)[name] = Guarded(member, weights, where)
        else:
            raise TypedNNError(f"in a copy, {where} would still use and train the source's weights; {_ADVICE}")


class _Seen(dict[int, Any]):
    """What one search has met, on top of what earlier ones found harmless."""

    def __init__(self, harmless: dict[int, Any]) -> None:
        self._harmless = harmless

    def __contains__(self, key: object) -> bool:
        return key in self._harmless or super().__contains__(key)


class Guarded:
    """A callable that raises if it computes with one of `weights`. Pickles name it."""

    def __init__(self, function: Callable[..., Any], weights: list[torch.Tensor], where: str) -> None:
        self.function, self.weights, self.where = function, weights, where

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with _Refusing(self):
            return self.function(*args, **kwargs)


class _Refusing(TorchFunctionMode):
    def __init__(self, guarded: Guarded) -> None:
        self._where, self._keys = guarded.where, set(map(id, guarded.weights))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Asking for a shape or a device does no harm.
        is_question = getattr(func, "__name__", None) in ("__get__", "size", "dim", "numel")
        uses_source = not self._keys.isdisjoint(map(id, tree_leaves((args, kwargs))))
        if uses_source and (not is_question or isinstance(func(*args, **(kwargs or {})), torch.Tensor)):
            raise TypedNNError(f"in this copy, {self._where} uses the source's weights, not the copy's; {_ADVICE}")
        return func(*args, **(kwargs or {}))


def _is_source(value: Any, copies: dict[int, Any]) -> bool:
    return issubclass(type(value), torch.nn.Module | torch.nn.Parameter) and copies.get(id(value), value) is not value


def _weights(source: torch.nn.Module | torch.Tensor) -> list[torch.Tensor]:
    return [source] if isinstance(source, torch.Tensor) else [*source.parameters(False), *source.buffers(False)]


def _wired_to(value: Any) -> list[Any]:
    kind = type(value)
    if kind is FunctionType:
        named = [value.__globals__[name] for name in _global_names(value.__code__) if name in value.__globals__]
        # Other functions of its module are not followed, or the whole program would be searched.
        named = [item for item in named if type(item) is not FunctionType]
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value), *named]
    if kind is Guarded:
        return [value.function]
    if issubclass(kind, weakref.ref):
        return [value()]
    if kind in weakref.ProxyTypes:
        return [behind(value)]
    if issubclass(kind, torch.nn.Module):
        return [*value.children(), *value.parameters(recurse=False)]
    is_working = kind in (FrameType, TracebackType) or issubclass(kind, torch.Tensor | torch.optim.Optimizer)
    return [] if is_working or is_service(value) else referents(value)


@lru_cache(1024)
def _global_names(code: CodeType) -> frozenset[str]:
    """Not `co_names`, which has the names of attributes too."""
    codes = reachable([code], lambda outer: [value for value in outer.co_consts if type(value) is CodeType], {})
    return frozenset(op.argval for inner in codes for op in dis.get_instructions(inner) if op.opname == "LOAD_GLOBAL")
