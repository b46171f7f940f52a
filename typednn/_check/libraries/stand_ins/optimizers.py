"""`torch.optim`. An optimizer's state is made where its parameters are, and stays there when they move."""

from collections import defaultdict
from typing import Any

import torch

from typednn._check.libraries.stand_ins._interpreter import is_known, same_device, unknown

_FIX = "move the model before the optimizer takes a step or loads its state"


class Optimizer:
    def __init__(self, params: Any, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: dict[Any, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Any] = []
        items = list(params)
        grouped = is_known(items) and items and is_known(items[0]) and isinstance(items[0], dict)
        for group in items if grouped else [{"params": items}]:
            self.add_param_group(group)

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def add_param_group(self, param_group: Any) -> None:
        held = param_group["params"]
        listed = [held] if is_known(held) and isinstance(held, torch.Tensor) else list(held)
        self.param_groups.append({**self.defaults, **param_group, "params": listed})

    def load_state_dict(self, state_dict: object) -> None:
        self.state = unknown()


class Adam(Optimizer):
    """Stands for every optimizer that keeps a tensor for each parameter."""

    _slot = "exp_avg"

    def __init__(self, params: Any, lr: object = None, *others: object, **settings: object) -> None:
        super().__init__(params, {**settings, "lr": unknown("float")})

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        for parameter in self._watched():
            if self._slot in self.state[parameter]:
                same_device(parameter, self.state[parameter][self._slot], _FIX)
            else:
                self.state[parameter][self._slot] = torch.zeros_like(parameter)
        return loss

    def state_dict(self) -> dict[str, Any]:
        return {"state": dict(enumerate(self.state.values())), "param_groups": unknown()}

    def load_state_dict(self, state_dict: Any) -> None:
        """torch puts the loaded state where each parameter is now."""
        self.state = defaultdict(dict)
        if not (is_known(state_dict) and is_known(state_dict["state"]) and not state_dict["state"]):
            for parameter in self._watched():
                self.state[parameter][self._slot] = torch.zeros_like(parameter)

    def _watched(self) -> list[Any]:
        """The last parameter of each group: the least likely to be frozen, and so to have no state."""
        lists = [group["params"] for group in self.param_groups]
        return [held[-1] for held in lists if is_known(held) and held and is_known(held[-1])]


AdamW = Adamax = NAdam = RAdam = Adadelta = Adafactor = Adagrad = ASGD = RMSprop = Rprop = SparseAdam = Muon = Adam


class SGD(Adam):
    _slot = "momentum_buffer"

    def __init__(self, params: Any, lr: object = None, momentum: float = 0, *others: Any, **settings: Any) -> None:
        super().__init__(params, momentum=momentum, **settings)

    def _watched(self) -> list[Any]:
        return super()._watched() if is_known(self.defaults["momentum"]) and self.defaults["momentum"] else []


class LBFGS(Adam):
    def _watched(self) -> list[Any]:
        return []
