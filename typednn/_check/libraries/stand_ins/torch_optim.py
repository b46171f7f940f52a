"""`torch.optim`. An optimizer's state is made where its parameters are, and stays there when they move."""

from collections import defaultdict
from typing import Any

import torch

from typednn._check.libraries.primitives import is_known, same_device, surely, unknown
from typednn._check.libraries.stand_ins.torch_tensor import gradients

MODULES = ("torch.optim.*",)

_FIX = "move the model before the optimizer makes or loads its state"


class Optimizer:
    def __init__(self, params: Any, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.state: dict[Any, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Any] = []
        items = list(params)
        for group in items if is_known(items) and items and surely(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def add_param_group(self, param_group: Any) -> None:
        params = param_group["params"]
        listed = [params] if surely(params, torch.Tensor) else list(params)
        tensors = [each[1] if surely(each, tuple) else each for each in listed[-1:]]
        self.param_groups.append({**self.defaults, **param_group, "params": listed})
        # The last parameter is the least likely to be frozen, and so to have no state.
        self._added(self.param_groups[-1], [x for x in tensors if surely(x, torch.Tensor)])

    def _added(self, group: Any, watched: list[Any]) -> None:
        pass

    def zero_grad(self, set_to_none: bool = True) -> None:
        pass

    def load_state_dict(self, state_dict: object) -> None:
        self.state = unknown()


class _Stateful(Optimizer):
    """It keeps a tensor for each parameter, from the first step that has gradients."""

    _slot = "exp_avg"

    def __init__(self, params: Any, lr: object = None, *others: object, **settings: object) -> None:
        self._watched: list[Any] = []
        super().__init__(params, {**settings, "lr": unknown("float")})

    def _added(self, group: Any, watched: list[Any]) -> None:
        self._watched += watched

    def _make_state(self) -> None:
        for parameter in self._watched:
            self.state[parameter][self._slot] = parameter.detach().clone()

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        for parameter in self._watched:
            if is_known(state := self.state[parameter]) and self._slot in state:
                same_device(parameter, state[self._slot], ("a parameter", "its state in the optimizer"), _FIX)
            elif is_known(gradients["exist"]) and gradients["exist"]:
                state[self._slot] = parameter.detach().clone()
        return loss

    def state_dict(self) -> dict[str, Any]:
        states = [state for state in self.state.values() if not is_known(state) or state]
        return {"state": dict(enumerate(states)), "param_groups": unknown()}

    def load_state_dict(self, state_dict: Any) -> None:
        """torch puts the loaded state where each parameter is now."""
        self.state = defaultdict(dict)
        if not (is_known(state_dict) and is_known(state_dict["state"]) and not state_dict["state"]):
            self._make_state()


class Adam(_Stateful):
    pass


class AdamW(Adam):
    pass


class Adamax(_Stateful):
    pass


class NAdam(_Stateful):
    pass


class RAdam(_Stateful):
    pass


class Adadelta(_Stateful):
    _slot = "square_avg"


class RMSprop(_Stateful):
    _slot = "square_avg"


class Rprop(_Stateful):
    _slot = "prev"


class ASGD(_Stateful):
    _slot = "ax"


class Adagrad(_Stateful):
    _slot = "sum"

    def __init__(self, params: Any, *others: object, **settings: object) -> None:
        super().__init__(params, **settings)
        self._make_state()


class SGD(_Stateful):
    _slot = "momentum_buffer"

    def __init__(self, params: Any, lr: object = None, momentum: float = 0, *others: Any, **settings: Any) -> None:
        super().__init__(params, momentum=momentum, **settings)

    def _added(self, group: Any, watched: list[Any]) -> None:
        if is_known(group["momentum"]) and group["momentum"]:
            self._watched += watched


class LBFGS(_Stateful):
    def _added(self, group: Any, watched: list[Any]) -> None:
        pass
