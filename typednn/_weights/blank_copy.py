"""A copy of a model in which tensors from meta have memory but no values yet."""

from collections import Counter
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from typednn._devices import Device
from typednn._moves.copy_tensors import TensorCopier
from typednn._moves.copying import Copier
from typednn._moves.memory import is_covered, overlapping_groups, span_of
from typednn._moves.placement import Place
from typednn._moves.ways_back import close_ways_back
from typednn._torch_private import write_count
from typednn._weights.report import WeightsReport
from typednn._weights.state import ModelState, computed_weights, is_batch_counter, require_module


class _Allocator(TensorCopier):
    def __init__(self, device: Device) -> None:
        super().__init__(device, None)
        self.blanks: list[torch.Tensor] = []

    def convert(self, tensor: torch.Tensor, moves: bool) -> torch.Tensor:
        if not (moves and tensor.is_meta):
            return super().convert(tensor, moves)
        # Not empty_like, whose meta kernel imports the compiler's decompositions.
        strides = tensor.stride() if tensor.layout == torch.strided and 0 not in tensor.stride() else None
        if strides is None:
            return torch.empty(tensor.shape, dtype=tensor.dtype, layout=tensor.layout, device=self.device)
        return torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device=self.device)

    def leaves(self, tensors: list[tuple[torch.Tensor, bool]]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        pairs = super().leaves(tensors)
        self.blanks += [copy for source, copy in pairs if source.is_meta and not is_lazy(copy) and copy.numel()]
        return pairs


class BlankCopy:
    def __init__(self, model: torch.nn.Module, device: Device) -> None:
        require_module(model)
        copier = Copier(device, None)
        copier.tensors = allocator = _Allocator(device)
        with copier.completing():
            self.model: Any = copier.module_tree(model, Place(moves=True, owners=()))
        close_ways_back(copier.wiring, copier.copies)
        computed = {id(getattr(module, name)) for module, name, _ in computed_weights(self.model)}
        self._blanks = {id(tensor): tensor for tensor in allocator.blanks if id(tensor) not in computed}
        self._held = self._held_tensors()
        self._write_counts = {key: write_count(t) for key, t in self._blanks.items() if not t.is_inference()}

    def left_without_data(self, state: ModelState, report: WeightsReport) -> list[str]:
        """After loading, a line for each tensor that still has no values."""
        written = {id(state.tensors[name]): state.tensors[name] for name in report.applied if name in state.tensors}
        for name in filter(is_batch_counter, set(state.names).difference(report.applied)):
            if id(counter := state.tensors.get(name)) in self._blanks and counter is not None:
                written[id(counter)] = counter.zero_()
        tensors = self._blanks | written
        empty: list[int] = []
        for group in overlapping_groups(tensors):
            sources = [written[key] for key in group if key in written]
            empty += [key for key in group if key not in written and not is_covered(tensors[key], sources)]
        missing = {id(tensor): name for name, tensor in state.tensors.items()}
        held = self._held_tensors()
        # A load hook may have put another tensor in the place of a blank, or filled one that is not in the file.
        settled = (self._held.keys() - held.keys()) | (self._written_to() - missing.keys())
        problems = []
        for key in (key for key in empty if key not in settled):
            if key in missing:
                problems.append(f'"{missing[key]}" is missing, and has no data on meta to fall back on')
            else:
                what = f'"{held[key]}"' if key in held else f"a tensor of shape {tuple(tensors[key].shape)}"
                fix = "create it on a real device, with device=Cpu() if device == Meta() else device"
                problems.append(f"{what} has no data on meta and is not in the state_dict; {fix}")
        return problems

    def _written_to(self) -> set[int]:
        """Views of one block count their writes together, so only a blank with a block of its own can tell."""
        blocks = Counter(span_of(tensor).block for tensor in self._blanks.values())
        return {
            key
            for key, count in self._write_counts.items()
            if write_count(blank := self._blanks[key]) > count and blocks[span_of(blank).block] == 1
        }

    def _held_tensors(self) -> dict[int, str]:
        return {
            id(value): f"{path}.{name}".removeprefix(".")
            for path, module in self.model.named_modules()
            for name, value in (vars(module) | module._buffers | module._parameters).items()
            if isinstance(value, torch.Tensor)
        }
