"""A copy of a model and its inputs whose tensors have a device, type and shape, but no values."""

from functools import partial
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from typednn._moves.copy_tensors import TensorCopier
from typednn._moves.copying import Copier
from typednn._moves.lineage import Holder
from typednn._moves.placement import Place
from typednn._torch_private import BatchNormBase, fake_tensor


class StandIns(Copier):
    """Makes the copies. Whatever a forward pass does to them leaves the originals as they are."""

    def __init__(self, mode: fake_tensor.FakeTensorMode) -> None:
        super().__init__(None, None)
        self._fakes = self.tensors = _Fakes(mode)

    def of_model(self, model: torch.nn.Module) -> torch.nn.Module:
        copy: torch.nn.Module = self._of(model)
        for module in copy.modules():
            # These two look at values only to pick a way of computing, which makes no difference to shapes.
            if isinstance(module, BatchNormBase) and module.momentum is None:
                module.momentum = 0.1
            if isinstance(module, torch.nn.TransformerEncoder):
                module.use_nested_tensor = False
        return copy

    def of_inputs(self, inputs: Any, home: torch.device) -> Any:
        """Meta says nothing about where things will be, so with it on either side an input counts as at `home`."""
        self._fakes.home = home
        return self._of(inputs)

    def watch(self, name: str, holders: list[Holder]) -> None:
        """A stand-in is never trained."""

    def _of(self, value: Any) -> Any:
        with self.completing():
            return self.member(value, Place(moves=False, owners=()))


class _Fakes(TensorCopier):
    def __init__(self, mode: fake_tensor.FakeTensorMode) -> None:
        super().__init__(None, None)
        self.mode = mode
        self.home: torch.device | None = None

    def leaves(self, tensors: list[tuple[torch.Tensor, bool]]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        return [(tensor, self._fake(tensor)) for tensor, _ in tensors]

    def _fake(self, tensor: torch.Tensor) -> torch.Tensor:
        if is_lazy(tensor):
            lazy = self._unmaterialised(tensor, moves=False)
            vars(lazy)["materialize"] = partial(_materialize, lazy)
            return lazy
        device = tensor.device
        if self.home is not None and "meta" in (device.type, self.home.type):
            device = self.home
        if tensor.layout != torch.strided or tensor.is_nested:
            return self.mode.from_tensor(tensor)
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        # A single number keeps its value, so that a forward can branch on a flag or a step count.
        keeps_value = tensor.dim() == 0 and not is_parameter and "meta" not in (device.type, tensor.device.type)
        value = tensor.item() if keeps_value else None
        with self.mode:
            if value is None:
                fake = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
            else:
                fake = torch.tensor(value, dtype=tensor.dtype).to(device)
            if is_parameter:
                return torch.nn.Parameter(fake, tensor.requires_grad)
            return fake.requires_grad_(tensor.requires_grad and tensor.is_leaf)


def _materialize(lazy: Any, *args: Any, **kwargs: Any) -> None:
    # A lazy parameter cannot take fake data. The real memory that it reserves is never written to.
    with fake_tensor.unset_fake_temporarily():
        type(lazy).materialize(lazy, *args, **kwargs)
