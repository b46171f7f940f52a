"""What copying must know about particular kinds of module and tensor."""

import copy
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any

import torch
from torch.fx import GraphModule

from typednn._errors import TypedNNError
from typednn._moves.rebind import Rebinder
from typednn._torch_private import gradient_hooks


def refuse_distributed(module: torch.nn.Module) -> None:
    """These are tied to other processes by state that a copy cannot take over."""
    name = type(module).__name__
    if isinstance(module, torch.nn.parallel.DistributedDataParallel):
        raise TypedNNError(f"a {name} cannot be copied; copy its .module, and wrap the copy if you need to")
    if hasattr(type(module), "_get_fsdp_state"):
        raise TypedNNError(f"{name} is sharded and cannot be copied; call to_device or to_dtype before fully_shard")


def empty_module(module: torch.nn.Module) -> torch.nn.Module:
    """An instance of the module's class with no attributes. No constructor runs."""
    kind = type(module)
    if isinstance(module, GraphModule):
        return kind.__new__(kind)  # Makes the class of its own that holds the generated `forward`.
    if _is_parametrized(module):
        # torch gives each such module a class of its own, and edits it when parametrizations change.
        metaclass: Any = type(kind)
        kind = metaclass(kind.__name__, kind.__bases__, dict(vars(kind)))
    return object.__new__(kind)


def needs_finishing(module: torch.nn.Module) -> bool:
    return isinstance(module, (torch.nn.RNNBase, GraphModule)) or _is_parametrized(module)


def finish_module(module: torch.nn.Module, rebind: Rebinder) -> None:
    if _is_parametrized(module):
        for name, attribute in list(vars(type(module)).items()):
            if isinstance(attribute, property):
                setattr(type(module), name, property(rebind(attribute.fget), rebind(attribute.fset)))
    if isinstance(module, torch.nn.RNNBase):
        module.flatten_parameters()  # cuDNN wants the weights in one block.
    if isinstance(module, GraphModule):
        module.graph = module.graph  # Generates `forward`.


def _is_parametrized(module: torch.nn.Module) -> bool:
    return "parametrizations" in module._modules and type(module).__name__.startswith("Parametrized")


def copy_scripted(module: torch.nn.Module, convert: Callable[[torch.Tensor], torch.Tensor]) -> list[tuple[Any, Any]]:
    """TorchScript keeps its tensors in C++, where only its own deepcopy reaches them. Gives each part's copy."""
    result = copy.deepcopy(module)
    for parameter in result.parameters():
        # That deepcopy leaves the parameters in the source's autograd graph.
        trains = parameter.requires_grad
        parameter.detach_().requires_grad_(trains).grad = None
    apply: Any = result._apply
    apply(convert)
    old, new = ([*whole.modules(), *whole.parameters(), *whole.buffers()] for whole in (module, result))
    return list(zip(old, new, strict=True))


def slots(value: object) -> dict[str, Any]:
    """The attributes that the value keeps in `__slots__`."""
    if not getattr(type(value), "__slots__", None):
        return {}
    return {
        name: getattr(value, name)
        for kind in type(value).__mro__
        for name, attribute in vars(kind).items()
        if isinstance(attribute, MemberDescriptorType) and hasattr(value, name)
    }


def steps_on_device(group: dict[str, Any]) -> bool:
    return bool(group.get("capturable") or group.get("fused"))


def is_host_counter(name: str, value: object, group: dict[str, Any]) -> bool:
    """Whether torch's optimizers read this part of their state on the CPU, wherever the parameter is."""
    is_counter = name in ("step", "mu_product") and isinstance(value, torch.Tensor) and value.is_cpu
    return is_counter and not steps_on_device(group)


def added_attributes(tensor: torch.Tensor) -> dict[str, Any]:
    """The attributes set on a tensor, less those that a tensor subclass keeps its workings in."""
    is_subclass = type(tensor) not in (torch.Tensor, torch.nn.Parameter) and not torch.nn.parameter.is_lazy(tensor)
    workings = {"_is_param", *vars(tensor.detach())} if is_subclass else set()
    return {name: value for name, value in vars(tensor).items() if name not in workings}


def copy_tensor_hooks(result: Any, source: Any, rebind: Rebinder) -> None:
    if result.requires_grad:
        before, after = gradient_hooks(source)
        for hook in (before or {}).values():
            result.register_hook(rebind(hook))
        for hook in (after or {}).values():
            result.register_post_accumulate_grad_hook(rebind(hook))
