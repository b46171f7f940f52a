"""Copies of a module's tensors, made straight on the target and sharing memory as their sources do."""

from collections import defaultdict
from typing import NamedTuple, TypeAlias

import torch
from torch.nn.parameter import Parameter, is_lazy

from typednn._devices import Device
from typednn._moves.memory import extent, overlapping_groups, storage_of
from typednn._moves.overflow import overflowing_value
from typednn._moves.placement import no_data_error
from typednn._torch_private import make_subclass, storage_address

# The address of a storage, the element type it is read as, and whether it changes device.
_Memory: TypeAlias = tuple[int, torch.dtype, bool]


class _Stretch(NamedTuple):
    """The elements `start:stop` of a storage, and a copy that lays them out in the same way."""

    start: int
    stop: int
    copy: torch.Tensor

    def view_like(self, tensor: torch.Tensor) -> torch.Tensor:
        offset = self.copy.storage_offset() + tensor.storage_offset() - self.start
        return self.copy.as_strided(tensor.shape, tensor.stride(), offset).detach()


class TensorCopier:
    """Copies tensors to one device or element type. Each comes with whether it may change device."""

    def __init__(self, device: Device | None, dtype: torch.dtype | None) -> None:
        self.device = device
        self.dtype = dtype
        self._target = None if device is None else torch.device(device)
        self._copied: dict[_Memory, list[tuple[torch.Tensor, torch.Tensor]]] = {}

    def convert(self, tensor: torch.Tensor, moves: bool) -> torch.Tensor:
        """A copy that stays in the autograd graph."""
        if moves and tensor.is_meta and self.device is not None and self.device.type != "meta":
            raise no_data_error(self.device)
        dtype = self.dtype if self.dtype is not None and tensor.is_floating_point() else None
        return tensor.to(device=self._target if moves else None, dtype=dtype, copy=True)

    def for_plain(self, tensor: torch.Tensor) -> "TensorCopier":
        """`half()` leaves a plain attribute alone, so a copy converts one only if its values fit the new type."""
        overflows = self.dtype is not None and overflowing_value(tensor, self.dtype) is not None
        return TensorCopier(self.device, None) if overflows else self

    def leaves(self, tensors: list[tuple[torch.Tensor, bool]]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each tensor with a copy of the same kind that has no gradient and no history."""
        pairs: list[tuple[torch.Tensor, torch.Tensor]] = []
        sharing: dict[_Memory, list[torch.Tensor]] = defaultdict(list)
        for tensor, moves in tensors:
            if type(tensor) is not Parameter and is_lazy(tensor):
                pairs.append((tensor, self._unmaterialised(tensor, moves)))
            elif (storage := storage_of(tensor)) is None:
                pairs.append((tensor, _like(tensor, self.convert(tensor.detach(), moves))))
            else:
                sharing[storage_address(storage), tensor.dtype, moves].append(tensor)
        for memory, group in sharing.items():
            if len(group) > 1 or memory in self._copied:
                pairs += [(tensor, _like(tensor, data)) for tensor, data in self._copy_views(group, memory)]
                continue
            tensor = group[0]
            if type(tensor) is Parameter and self.dtype is None and tensor.device == self._target:
                data = tensor.data.clone()  # Half the time of `to`, which shows in a model of small layers.
            else:
                data = self.convert(tensor.detach(), memory[2])
            self._copied[memory] = [(tensor, data)]
            pairs.append((tensor, _like(tensor, data)))
        return pairs

    def _copy_and_note(self, tensor: torch.Tensor, memory: _Memory) -> torch.Tensor:
        data = self.convert(tensor.detach(), memory[2])
        self._copied.setdefault(memory, []).append((tensor, data))
        return data

    def _copy_views(self, group: list[torch.Tensor], memory: _Memory) -> list[tuple[torch.Tensor, torch.Tensor]]:
        earlier = [
            _Stretch(*extent([source]), data.detach())
            for source, data in self._copied.get(memory, ())
            if _is_plain_view(source) and source.stride() == data.stride()
        ]
        pairs = [(tensor, self.convert(tensor.detach(), memory[2])) for tensor in group if not _is_plain_view(tensor)]
        views = dict(enumerate(filter(_is_plain_view, group)))
        for keys in overlapping_groups(views):
            run = [views[key] for key in keys]
            start, stop = extent(run)
            stretch = next((s for s in earlier if s.start <= start and stop <= s.stop), None)
            if stretch is None and len(run) == 1:
                pairs.append((run[0], self._copy_and_note(run[0], memory)))
                continue
            if stretch is None:
                whole = run[0].detach().as_strided((stop - start,), (1,), start)
                stretch = _Stretch(start, stop, self._copy_and_note(whole, memory))
            pairs += [(tensor, stretch.view_like(tensor)) for tensor in run]
        return pairs

    def _unmaterialised(self, tensor: torch.Tensor, moves: bool) -> torch.Tensor:
        empty = self.convert(tensor.data, moves)
        kind: type = type(tensor)
        copy: torch.Tensor = kind(requires_grad=tensor.requires_grad, device=empty.device, dtype=empty.dtype)
        return copy


def _is_plain_view(tensor: torch.Tensor) -> bool:
    """Whether shape, strides and offset say all there is to say about how the tensor reads its storage."""
    special = tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg()
    return not special and tensor.numel() > 0


def _like(source: torch.Tensor, data: torch.Tensor) -> torch.Tensor:
    """`data`, which nothing else holds, as the kind of tensor that `source` is."""
    if type(source) is Parameter and type(data) is torch.Tensor:
        data.__class__ = Parameter  # As torch does for a lazy parameter; it spares making a second tensor.
        data.requires_grad = source.requires_grad
        return data
    if not isinstance(source, Parameter):
        return data.requires_grad_() if source.requires_grad and source.is_leaf else data
    if type(data) is torch.Tensor and issubclass(type(source), Parameter):
        # A subclass's constructor may take other arguments, or initialise.
        subclassed: torch.Tensor = make_subclass(type(source), data, source.requires_grad)
        return subclassed
    return Parameter(data, source.requires_grad)
