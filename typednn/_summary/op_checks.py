"""Refuses what torch's real kernels refuse and the ones that only work out shapes let through."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, resolve_name

from typednn._diagnosis.known_layers import value_of
from typednn._rules.autocast import exact_dtypes
from typednn._rules.table import all_ops, evaluate, rule_name
from typednn._rules.values import FLOATING, Mismatch
from typednn._torch_private import is_any_autocast_enabled, tree_leaves


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    for leaf in tree_leaves(value):
        if isinstance(leaf, torch.Tensor):
            yield leaf
        elif hasattr(type(leaf), "__dataclass_fields__"):
            yield from tensors_in([getattr(leaf, name, None) for name in leaf.__dataclass_fields__])


class OpChecks(TorchFunctionMode):
    """Runs the rule of each op. Under any such mode, torch's attention layers also call their members, unfused."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        function = resolve_name(func) or ""
        name = function.removeprefix("torch.") if function.startswith("torch.Tensor.") else rule_name(function)
        if name in all_ops():
            positional = [value_of(value, f"argument {at}") for at, value in enumerate(args, 1)]
            try:
                with exact_dtypes(FLOATING if is_any_autocast_enabled() else None):
                    evaluate(name, positional, {key: value_of(value, key) for key, value in (kwargs or {}).items()})
            except Mismatch as mismatch:
                # Other shapes have been compared, and the rules of losses refuse some that torch broadcasts.
                if mismatch.part != "shape" or "conv" in name:
                    raise RuntimeError(f"{function} got the wrong {mismatch.part}: {mismatch}") from None
        return result
