"""What CUDA's error leaves out: where the stray tensor came from, and the fix."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from typednn._torch_private import tree_leaves
from typednn.testing._names import as_shown, is_simulated
from typednn.testing._origins import origin_of

Error = TypeVar("Error", bound=Exception)

_ADVICE_STARTS = "\nThe tensor on "


def has_advice(error: Exception) -> bool:
    return _ADVICE_STARTS in str(error)


def with_advice(error: Error, tensors: Sequence[torch.Tensor]) -> Error:
    """Extends the message of an error about `tensors`, if some are on a simulated device and some are not on it."""
    home = next((tensor.device for tensor in tensors if is_simulated(tensor.device)), None)
    strays = [tensor for tensor in tensors if tensor.device != home]
    if home is not None and strays:
        # A CPU scalar is seldom the one at fault.
        stray = min(strays, key=lambda tensor: tensor.dim() == 0)
        error.args = (f"{error}{_ADVICE_STARTS}{as_shown(stray.device)} {_advice(stray, as_shown(home))}",)
    return error


def _advice(stray: torch.Tensor, home: torch.device) -> str:
    origin = origin_of(stray)
    what, fix = next(_explanations(stray, home), (None, None))
    facts = [what] if what else []
    if origin and origin.made:
        facts.append(f"was made at {origin.made}")
    if origin and origin.loaded:
        facts.append(f"came out of a DataLoader at {origin.loaded}")
        fix = fix or f"move each batch there, with .to('{home}')"
    story = "\n  and ".join(facts) or f"has shape {tuple(stray.shape)}"
    return f"{story}\nFix: " + (fix or f"make it with device='{home}', or move it with .to('{home}')")


def _explanations(stray: torch.Tensor, home: torch.device) -> Iterator[tuple[str, str]]:
    """What the stray is to the modules and optimizers of the calls in progress, outermost first, and the fix."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    nearby = {id(value): value for frame in reversed(frames) for value in list(frame.f_locals.values())}.values()
    modules = [value for value in nearby if issubclass(type(value), nn.Module) and "_modules" in vars(value)]
    for optimizer in nearby:
        if issubclass(type(optimizer), torch.optim.Optimizer) and _holds(list(optimizer.state.values()), stray):
            yield (
                f"is state of the {type(optimizer).__name__} optimizer, from before the model was moved",
                "move the model before the optimizer takes a step or loads its state",
            )
    for root in modules:
        for path, module in root.named_modules(prefix=type(root).__name__):
            yield from _left_behind(path, module, stray, home)
    for root in modules:
        for name, weight in (*root.named_parameters(), *root.named_buffers()):
            if _holds(weight, stray):
                yield _never_moved(root, name, frames, home)


def _left_behind(path: str, module: nn.Module, stray: torch.Tensor, home: torch.device) -> Iterator[tuple[str, str]]:
    for name, value in vars(module).items():
        if name in ("_parameters", "_buffers", "_modules", "_flat_weights") or not _holds(value, stray):
            continue
        what = f"comes from {path}.{name}, which .to() leaves behind because it is a plain"
        if isinstance(value, torch.Tensor):
            yield f"{what} attribute", f"self.register_buffer('{name}', ..., persistent=False)"
        elif isinstance(value, list | tuple | dict):
            kinds = {nn.Module: "Module", nn.Parameter: "Parameter"}
            held = next((kinds[kind] for kind in kinds for item in tree_leaves(value) if isinstance(item, kind)), None)
            container = f"nn.{held}{'Dict' if isinstance(value, dict) else 'List'}"
            fix = f"self.{name} = {container}(...)" if held else "register each tensor with self.register_buffer(...)"
            yield f"{what} {type(value).__name__}", fix


def _never_moved(root: nn.Module, name: str, frames: Sequence[Any], home: torch.device) -> tuple[str, str]:
    kind = type(root).__name__
    callers = [frame.f_locals.get("self") for frame in frames if frame.f_code.co_name == "forward"]
    outer = next((caller for caller in callers if isinstance(caller, nn.Module) and caller is not root), None)
    if outer is not None and all(module is not outer for module in root.modules()):
        return (
            f"comes from {kind}.{name}, and that {kind} is no member of {type(outer).__name__}, so .to() missed it",
            f"make it in {type(outer).__name__}.__init__ and keep it as an attribute",
        )
    return f"comes from {kind}.{name}, which is not on {home}", f"call .to('{home}') on the {kind} before this line"


def _holds(value: object, stray: torch.Tensor) -> bool:
    """Whether the stray is one of the tensors in `value`, or was computed from one."""
    origin = origin_of(stray)
    for leaf in tree_leaves(value):
        for held in (*leaf.parameters(), *leaf.buffers()) if isinstance(leaf, nn.Module) else [leaf]:
            if isinstance(held, torch.Tensor) and (held is stray or (origin and origin_of(held) is origin)):
                return True
    return False
