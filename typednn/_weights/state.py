"""A model's `state_dict` under plain names, and the ways of writing to it."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, Final

import torch
from torch.nn.parameter import is_lazy
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from typednn._errors import WeightsError
from typednn._moves.memory import overlapping_groups, span_of, without_repeats
from typednn._weights.names import plain_name

_LONGEST_SHOWN: Final = 200


class ModelState:
    """What a model would save: `tensors`, and `objects` for the entries of any other kind."""

    def __init__(self, model: torch.nn.Module) -> None:
        require_module(model)
        self.model = model
        self._state = model.state_dict(keep_vars=True)
        self.keys = {plain_name(model, key): key for key in self._state}
        if len(self.keys) != len(self._state):
            self.keys = {key: key for key in self._state}  # A wrapper's own weights clash with its module's.
        self.names = list(self.keys)
        self.versions = {plain_name(model, key): notes for key, notes in getattr(self._state, "_metadata", {}).items()}
        self.tensors: dict[str, torch.Tensor] = {}
        self.objects: dict[str, object] = {}
        for name, key in self.keys.items():
            value = self._state[key]
            if not isinstance(value, torch.Tensor) or (not is_lazy(value) and value.is_quantized):
                self.objects[name] = value
            elif hasattr(value, "device_mesh"):
                raise WeightsError(f'"{name}" is sharded across processes; use torch.distributed.checkpoint')
            else:
                self.tensors[name] = value
        self.groups = overlapping_groups(self.tensors)
        self._own_memory = {span_of(tensor).block for tensor in (*model.parameters(), *model.buffers())}

    def require_data(self, action: str) -> None:
        if lazy := [name for name, tensor in self.tensors.items() if is_lazy(tensor)]:
            raise WeightsError(f"cannot {action}: no shape yet for {quoted(lazy)}; call the lazy model once first")
        if empty := [name for name, tensor in self.tensors.items() if tensor.is_meta]:
            raise WeightsError(
                f'cannot {action}: "{empty[0]}" is on meta and has no data; '
                "load_copy(model, path, device) gives a loaded copy"
            )

    def is_live(self, name: str) -> bool:
        """Whether the entry is the model's own memory, and not something that the model works out on request."""
        tensor = self.tensors.get(name)
        return tensor is not None and not is_extra_state(name) and span_of(tensor).block in self._own_memory

    def snapshot(self, name: str) -> object:
        value = self._state[self.keys[name]]
        return value.detach().clone() if isinstance(value, torch.Tensor) else copy.deepcopy(value)

    def hand_over(self, values: Mapping[str, object]) -> None:
        """Gives the model the entries that only its own code can take in, and undoes that if it objects."""
        if not values:
            return
        before = {name: self.snapshot(name) for name in values}
        try:
            self._load(values)
        except Exception as error:
            self._load(before)
            raise WeightsError(f"{type(self.model).__name__} refused {quoted(list(values))}: {error}") from error

    def _load(self, values: Mapping[str, object]) -> None:
        entries = {self.keys[name]: value for name, value in values.items()}
        if all(map(is_extra_state, entries)):
            for key, value in entries.items():
                self.model.get_submodule(key.rpartition(".")[0]).set_extra_state(value)
        else:
            state = copy.copy(self._state)
            state.update(entries)
            self.model.load_state_dict(state, strict=False)

    def run_hooks_after_load(self) -> None:
        """As `load_state_dict` would, with children before their parents."""
        for module in reversed(list(self.model.modules())):
            for hook in module._load_state_dict_post_hooks.values():
                hook(module, torch.nn.Module().load_state_dict({}))  # That gives torch's empty lists of keys.

    def refresh_computed_weights(self) -> None:
        """Pruning and the older normalisations would show the old weight until the next call."""
        for module, name, hook in computed_weights(self.model):
            if not any(tensor.is_meta for tensor in module.parameters(recurse=False)):
                with torch.set_grad_enabled(getattr(module, name).requires_grad):
                    if isinstance(hook, SpectralNorm):
                        setattr(module, name, hook.compute_weight(module, do_power_iteration=False))
                    else:
                        hook(module, ())


def overwrite(target: Any, value: torch.Tensor) -> None:
    with torch.inference_mode(not is_lazy(target) and target.is_inference()), torch.no_grad():
        if is_lazy(target):
            target.materialize(value.shape)
        if not target.is_cpu:
            value = value.to(target.dtype)  # Not every device knows every type.
        if target.layout != torch.strided:
            target.copy_(value.to_sparse(layout=target.layout))
        else:
            without_repeats(target, target).copy_(without_repeats(value, target))


def require_module(model: object) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the first argument must be a torch.nn.Module, but got {type(model).__name__}")


def computed_weights(model: torch.nn.Module) -> Iterator[tuple[torch.nn.Module, str, Any]]:
    """Each attribute that a hook computes from other weights before every call, with its module and hook."""
    for module in model.modules():
        for hook in module._forward_pre_hooks.values():
            if isinstance(hook, BasePruningMethod):
                yield module, hook._tensor_name, hook
            elif isinstance(hook, WeightNorm | SpectralNorm):
                yield module, hook.name, hook


def is_extra_state(name: str) -> bool:
    return name.rpartition(".")[2] == "_extra_state"


def is_batch_counter(name: str) -> bool:
    """Older checkpoints have no such entry, and torch loads them all the same."""
    return name.rpartition(".")[2] == "num_batches_tracked"


def on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor's values, dense and on the CPU. They may still be the tensor's own memory."""
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    return tensor.resolve_conj().resolve_neg()


def quoted(names: list[str], most: int = 12) -> str:
    shown = ", ".join(f'"{name[:_LONGEST_SHOWN]}"' for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
