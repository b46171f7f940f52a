"""The sizes of an op's results, from its meta kernel. Layers repeat, so each answer is kept."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from typednn._torch_private import has_kernel
from typednn.testing._dry import values
from typednn.testing._dry.calls import Call, tensors_in
from typednn.testing._dry.values import Guess
from typednn.testing._fused_layers import LAYER_KERNELS
from typednn.testing._gpu_only import substitute

META = torch.device("meta")
_MOST_KEPT = 100_000


@dataclass(frozen=True, slots=True)
class Result:
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    dtype: torch.dtype
    # Which of the call's tensors it is, unless it is new.
    given: int | None


@dataclass(slots=True)
class Outline:
    # What the op returns, with a `Result` for each tensor.
    returned: Any
    # Those, and then the other tensors that it writes.
    results: list[Result]
    is_checked: bool = False

    def build(self, call: Call, guess_for: Callable[[Result], Guess | None]) -> Any:
        """What the op returns, with nothing computed."""
        made = {}
        for result in self.results:
            guess = guess_for(result)
            if result.given is None:
                made[id(result)] = values.make(result.shape, result.stride, result.dtype, guess)
                continue
            tensor = made[id(result)] = call.tensors[result.given]
            if tensor.shape != result.shape:
                reshape(tensor, result.shape, result.stride)
            if guess is not None and any(tensor is written for written in call.written):
                values.overwrite(tensor, guess)
        return _replace(self.returned, Result, lambda result: made[id(result)])


def reshape(tensor: Tensor, shape: Sequence[int], stride: Sequence[int]) -> None:
    """Resizes a tensor in place. If it outgrows its storage, the values are not carried over."""
    storage, offset = tensor.untyped_storage(), tensor.storage_offset()
    size = values.bytes_spanned(shape, stride, tensor.dtype)
    if offset * tensor.element_size() + size > storage.nbytes():
        storage, offset = values.untouched(size), 0
    tensor.set_(storage, offset, shape, stride)


_kept: dict[Hashable, Outline] = {}


def outline_of(call: Call) -> Outline:
    """Raises whatever the meta kernel does."""
    # A rate or a bias correction is new at each step, and decides no size.
    keeps_floats = not (call.op.is_pointwise or call.op.name.startswith(("_foreach_", "_fused_")))
    identities = [id(tensor) for tensor in call.tensors]
    key = (
        call.op,
        _key(call.args, keeps_floats),
        _key(list(call.kwargs.items()), keeps_floats) if call.kwargs else None,
        tuple(map(identities.index, identities)) if len(set(identities)) < len(identities) else None,
        torch.get_default_dtype(),
    )
    outline = _kept.get(key)
    if outline is None:
        if len(_kept) > _MOST_KEPT:
            _kept.clear()
        outline = _kept[key] = _ask_meta_kernel(call)
    return outline


def _key(items: Sequence[Any], keeps_floats: bool) -> Hashable:
    key: list[object] = []
    for item in items:
        if isinstance(item, Tensor):
            key.append((item.shape, item.stride(), item.dtype))
        elif isinstance(item, list | tuple):
            key.append(_key(item, keeps_floats))
        elif isinstance(item, torch.Generator) or (isinstance(item, float) and not keeps_floats):
            key.append(type(item))
        else:
            key.append((type(item), item))
    return tuple(key)


def on_meta(call: Call) -> tuple[list[Tensor], Any]:
    """The call's tensors as they are afterwards, and the result."""

    def change(value: Any) -> Any:
        if isinstance(value, Tensor):
            return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=META)
        return None if isinstance(value, torch.Generator) else value

    args, kwargs = call.changed(change)
    given = tensors_in([*args, *kwargs.values()])
    if call.op.takes_device:
        kwargs |= {"device": META} | ({"pin_memory": False} if kwargs.get("pin_memory") else {})
    op = call.op.overload
    if (instead := substitute(op)) and (op.name() in LAYER_KERNELS or not has_kernel(op.name(), "Meta")):
        return given, instead(*args, **kwargs)
    for position, declared in enumerate(call.op.arguments[: len(args)]):
        # A number that torch wrapped in a tensor arrives unwrapped, and may need the op's scalar form.
        if isinstance(declared.type, torch.TensorType) and isinstance(args[position], int | float | complex):
            op = call.op.overload.overloadpacket
    return given, op(*args, **kwargs)


def _ask_meta_kernel(call: Call) -> Outline:
    given, returned = on_meta(call)
    results: dict[int, Result] = {}

    def describe(tensor: Tensor) -> Result:
        if tensor.layout != torch.strided:
            raise NotImplementedError(f"{call.op.name} gives a {tensor.layout} tensor")
        index = next((index for index, other in enumerate(given) if other is tensor), None)
        if index is not None and not any(call.tensors[index] is written for written in call.written):
            index = None  # A meta kernel may hand back its input where the real one copies it.
        return results.setdefault(id(tensor), Result(tuple(tensor.shape), tensor.stride(), tensor.dtype, index))

    described = _replace(returned, Tensor, describe)
    for tensor, meta in zip(call.tensors, given, strict=True):
        if any(tensor is written for written in call.written):
            describe(meta)
        if meta.shape != tensor.shape and call.op.name != "resize_" and any(tensor is read for read in call.read):
            raise RuntimeError("the meta kernel has resized an input, which the real one refuses to")
    return Outline(described, list(results.values()))


def _replace(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, list | tuple):
        items = [_replace(item, kind, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value
