"""Notes each call of a layer during a dry run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any

import torch
from torch.nn.parameter import is_lazy
from torch.nn.utils.prune import BasePruningMethod

from typednn._devices import as_device
from typednn._diagnosis.explain import refuse_wrong_input
from typednn._diagnosis.known_layers import dtype_name, is_layer_code
from typednn._errors import TypedNNError
from typednn._moves.placement import first_tensor
from typednn._summary.op_checks import tensors_in
from typednn._summary.table import Row
from typednn._torch_private import storage_address

_MOST_OUTPUTS_SHOWN = 6
# The argument, and its position, by which each stack is told whether its mask is causal.
_CAUSAL_HINTS: tuple[tuple[type[torch.nn.Module], str, int], ...] = (
    (torch.nn.TransformerEncoder, "is_causal", 3),
    (torch.nn.TransformerDecoder, "tgt_is_causal", 6),
)


@dataclass
class Call:
    module: torch.nn.Module
    path: str
    inputs: list[torch.Tensor]
    output: str = ""
    outputs: tuple[torch.Tensor, ...] = ()
    error: Exception | None = None

    @property
    def label(self) -> str:
        kind = type(self.module).__name__
        return f"{self.path} ({kind})" if self.path else kind


class Recording:
    """Takes over the calls of a stand-in's layers, which also keeps the user's hooks from running."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.calls: list[Call] = []
        self.layers = dict(_layers(model))
        self.skipped_hooks = 0
        for path, module in model.named_modules():
            # torch's own hooks compute weights: pruning, weight and spectral norm, lazy layers.
            hooks = {key: hook for key, hook in module._forward_pre_hooks.items() if _is_torchs(hook)}
            self.skipped_hooks += len(module._forward_pre_hooks) - len(hooks) + len(module._forward_hooks)
            vars(module)["_compiled_call_impl"] = partial(self._call, module, path, hooks)

    def _call(self, module: torch.nn.Module, path: str, hooks: dict[int, Any], /, *args: Any, **kwargs: Any) -> Any:
        call = Call(module, path, list(tensors_in((args, kwargs))))
        if path in self.layers:
            self.calls.append(call)
        try:
            for key, hook in list(hooks.items()):
                if key in module._forward_pre_hooks:
                    hook(module, args, *([kwargs] if key in module._forward_pre_hooks_with_kwargs else []))
            output = _forward(module, args, kwargs)
            if is_layer_code(getattr(module.forward, "__module__", None)) and _own_weights(module):
                refuse_wrong_input(module, args, kwargs)
        except Exception as error:
            call.error = error
            raise
        call.output, call.outputs = _shapes(output), tuple(tensors_in(output))
        return output

    def failed_call(self, error: BaseException | None) -> Call | None:
        """The innermost call that led to the error. One whose error a forward caught does not count."""
        # A layer may refuse its input after its `forward` has returned.
        if isinstance(error, TypedNNError):
            for call in reversed(self.calls):
                if str(error).startswith((f"{call.label} wants", f"{call.label}:")):
                    return call
        causes = set()
        while error is not None and id(error) not in causes:
            causes.add(id(error))
            error = error.__cause__ or error.__context__
        return next((call for call in reversed(self.calls) if id(call.error) in causes), None)

    def rows(self, failed: Call | None = None) -> list[Row]:
        """A row for each call. After a complete run, also one for each layer that was never called."""
        calls = list(self.calls)
        if failed is None:
            called = {call.path for call in calls}
            calls += [
                Call(module, path, [], "not called")
                for path, module in self.layers.items()
                if path not in called and (_own_weights(module) or not module._modules)
            ]
        counted: set[int] = set()
        return [_row(call, counted, "FAILED" if call is failed else call.output) for call in calls]

    def output_bytes(self) -> int:
        """The memory of what the layers return. Views and results written in place add nothing."""
        sizes = {_memory(tensor): tensor for call in self.calls for tensor in call.outputs}
        for tensor in self.calls[0].inputs if self.calls else ():
            sizes.pop(_memory(tensor), None)
        return sum(tensor.untyped_storage().nbytes() for memory, tensor in sizes.items() if memory)


def _forward(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if "_orig_mod" in module._modules.keys():  # noqa: SIM118 (TorchScript's table is not a dict)
        return module._orig_mod(*args, **kwargs)
    # Unless told, torch's stacks read the mask to see whether it is causal.
    for stack, name, position in _CAUSAL_HINTS:
        if isinstance(module, stack) and type(module).forward is stack.forward:
            if len(args) <= position and kwargs.get(name) is None:
                kwargs = {**kwargs, name: False}
    return module.forward(*args, **kwargs)


def _layers(model: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Module]]:
    """Every module but the parametrizations, whose weights count as those of their layer."""
    return ((path, module) for path, module in model.named_modules() if "parametrizations" not in path.split("."))


def _is_torchs(hook: Any) -> bool:
    return isinstance(hook, BasePruningMethod) or str(getattr(hook, "__module__", "")).startswith("torch.nn.")


def _own_weights(module: torch.nn.Module) -> list[torch.nn.Parameter]:
    weights = list(module.parameters(recurse=False))
    for name, child in module.named_children():
        if name == "parametrizations":
            weights += child.parameters()
    return [weight for weight in weights if not is_lazy(weight)]


def _row(call: Call, counted: set[int], output: str) -> Row:
    weights = _own_weights(call.module)
    count = f"{sum(weight.numel() for weight in weights):,}" if weights else ""
    shared = sum(weight.numel() for weight in weights if id(weight) in counted)
    if shared:
        count = f"(shared) {count}" if f"{shared:,}" == count else f"({shared:,} shared) {count}"
    counted.update(map(id, weights))

    held = first_tensor(call.module)
    placed: Sequence[torch.Tensor] = weights or ([held] if held is not None else call.outputs or call.inputs)
    devices = dict.fromkeys(str(as_device(tensor.device)) for tensor in placed)
    dtypes = dict.fromkeys(dtype_name(tensor.dtype) for tensor in call.outputs or placed)
    kind = type(call.module).__name__
    return Row(call.path or "(model)", kind, ", ".join(devices), ", ".join(dtypes), output, count)


def _shapes(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return "nested" if value.is_nested else str(tuple(value.shape))
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name, None) for field in fields(value)}
    if isinstance(value, Mapping):
        return "{" + _listed([f"{key}: {_shapes(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, tuple | list):
        return "[" + _listed([_shapes(item) for item in value]) + "]"
    return "None" if value is None else type(value).__name__


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_OUTPUTS_SHOWN
    return ", ".join(items[:_MOST_OUTPUTS_SHOWN] + [f"and {more} more"] * (more > 0))


def _memory(tensor: torch.Tensor) -> int | None:
    return storage_address(tensor.untyped_storage()) if tensor.layout == torch.strided else None
