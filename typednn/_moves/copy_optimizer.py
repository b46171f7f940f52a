"""Copies an optimizer along with the parameters that it trains."""

from collections import OrderedDict, defaultdict
from typing import TYPE_CHECKING, Any

import torch

from typednn._moves.placement import Place

if TYPE_CHECKING:
    from typednn._moves.copying import Copier


def fill_optimizer(copier: "Copier", result: torch.optim.Optimizer, source: torch.optim.Optimizer) -> None:
    """Binds the copy to the copied parameters. Its state goes wherever each parameter went."""
    if id(source.state) not in copier.copies:  # A wrapper shares the state of the optimizer inside it.
        state = copier.note(source.state, defaultdict(dict))
        for group in source.param_groups:
            for parameter in group["params"]:
                twin = copier.copies.setdefault(id(parameter), parameter)
                for name, value in source.state.get(parameter, {}).items():
                    moves = twin.device != parameter.device and not _stays_on_cpu(name, value, group)
                    state[twin][name] = _state(copier, name, value, moves)
        others = {key: value for key, value in source.state.items() if not isinstance(key, torch.Tensor)}
        copier.fill_dict(state, others, Place(moves=True, owners=()))
    for name, value in vars(source).items():
        if name.endswith("_hooks") and isinstance(value, OrderedDict):
            copier.fill_hooks(copier.note(value, OrderedDict()), value, Place(moves=False, owners=()))
    on_device = any(map(_steps_on_device, source.param_groups))
    copier.fill_dict(vars(result), vars(source), Place(moves=on_device, owners=()))


def _state(copier: "Copier", name: str, value: Any, moves: bool) -> Any:
    if name == "step" and isinstance(value, torch.Tensor) and copier.device is None:
        return value.clone()  # A 16-bit counter would stop counting.
    return copier.member(value, Place(moves, owners=()))


def _steps_on_device(group: dict[str, Any]) -> bool:
    return bool(group.get("capturable") or group.get("fused"))


def _stays_on_cpu(name: str, value: object, group: dict[str, Any]) -> bool:
    """Whether this is a counter that torch's optimizers read on the host, wherever the parameter is."""
    is_counter = name in ("step", "mu_product") and isinstance(value, torch.Tensor) and value.is_cpu
    return is_counter and not _steps_on_device(group)
