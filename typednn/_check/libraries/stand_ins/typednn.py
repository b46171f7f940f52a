"""typednn's own devices, `Module` and combinators. Its layers are in the rules."""

import copy
from typing import Any

import torch

from typednn._check.libraries.primitives import (
    arguments_of,
    declared,
    is_known,
    pin,
    size_named,
    summed,
    surely,
    unknown,
)
from typednn._check.libraries.stand_ins import torch_nn, typing
from typednn._check.libraries.stand_ins.torch_tensor import TensorHint

MODULES = ("typednn", "typednn.testing")
IS_NEVER_THE_PROJECTS = True


class _Device:
    """Calling a device class gives torch's device."""

    kind = ""

    def __new__(cls, index: Any = None) -> Any:
        numbered = is_known(index) and index is not None
        return torch.device(f"{cls.kind}:{index}" if numbered else cls.kind)

    def __class_getitem__(cls, index: object) -> Any:
        return cls


class Cpu(_Device):
    kind = "cpu"


class Cuda(_Device):
    kind = "cuda"


class Mps(_Device):
    kind = "mps"


class Meta(_Device):
    kind = "meta"


class Sim(_Device):
    kind = "sim"


F16, BF16, F32, F64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
I32, I64, U8, Boolean = torch.int32, torch.int64, torch.uint8, torch.bool


class _Hint(TensorHint):
    """`Float[D, B, W]` and its kin."""

    def __init__(self, dtype: Any, device: Any = None, sizes: Any = None) -> None:
        self._dtype, self._device, self._sizes = dtype, device, sizes

    def __getitem__(self, given: Any) -> Any:
        parts: Any = given if surely(given, tuple) else (given,)
        # An alias that takes parameters of its own is not followed.
        return _Hint(self._dtype, parts[0], parts[1:]) if surely(self._device, None) else unknown()

    def _example(self, is_trial: bool) -> Any:
        """In a trial, a type variable is a size of its own, or the GPU."""
        kind = self._device.kind if surely(self._device, type) and issubclass(self._device, _Device) else None
        device = kind or ("cuda" if is_trial else None)
        sizes = [...] if surely(self._sizes, None) else [_size(size, is_trial) for size in self._sizes]
        return declared(device, self._dtype, sizes)


def _size(size: Any, is_trial: bool) -> Any:
    if surely(size, typing.Literal):
        value = size.__args__[0] if len(size.__args__) == 1 else None
        return value if surely(value, int) else size_named(value, "name") if is_trial and surely(value, str) else None
    if surely(size, typing.TypeVarTuple) or size is ...:
        return ...
    if surely(size, typing.TypeVar):
        return size_named(size.__name__, "variable") if is_trial else None
    return None if is_known(size) else ...


class _Tensor(_Hint):
    """`Tensor[D, F32, tuple[B, W]]`."""

    # For `isinstance`.
    stands_for = "torch.Tensor"

    def __getitem__(self, given: Any) -> Any:
        parts: Any = given if surely(given, tuple) else (given,)
        dtype = parts[1] if len(parts) > 1 and surely(parts[1], torch.dtype) else None
        return _Hint(dtype, parts[0], arguments_of(parts[2]) if len(parts) > 2 else None)


class Dim:
    def __init__(self, size: Any) -> None:
        self._size = size

    def __class_getitem__(cls, size: object) -> Any:
        return cls(size)

    def _example(self, is_trial: bool) -> Any:
        size = _size(self._size, is_trial=False)
        return size if surely(size, int) else None


Tensor, Float, Float32, Double, Half = _Tensor(None), _Hint("floating"), _Hint(F32), _Hint(F64), _Hint(F16)
BFloat16, Long, Int, Byte, Bool = _Hint(BF16), _Hint(I64), _Hint(I32), _Hint(U8), _Hint(Boolean)


def choose_device(name: Any = None) -> torch.device:
    return torch.device("cuda" if name is None else name)


def to_device(value: Any, device: Any) -> Any:
    if surely(value, (torch.Tensor, torch.nn.Module)):
        return copy.deepcopy(value).to(device)
    if is_known(value) and type(value) in (list, tuple):
        return type(value)([to_device(item, device) for item in value])
    if is_known(value) and type(value) is dict:
        return {key: to_device(item, device) for key, item in value.items()}
    return unknown()


def load_copy(model: Any, path: object, device: Any, *others: object, **settings: object) -> Any:
    return to_device(model, device)


def checked(target: Any) -> Any:
    return target


class Pinned:
    def __new__(cls, member: Any) -> Any:
        if surely(member, torch.nn.Module):
            pin(member)
            return member
        return unknown()


class Module(torch.nn.Module):
    moves_plain_members = True

    def __init__(self, device: Any = None) -> None:
        super().__init__()
        # It moves as the module does, and so tells where that is.
        self._marker = torch.empty(0, device=device)

    def __class_getitem__(cls, arguments: object) -> Any:
        return cls

    @property
    def device(self) -> Any:
        first = next(iter(self.parameters()), self._marker)
        return first.device

    @device.setter
    def device(self, device: Any) -> None:
        self._marker = torch.empty(0, device=device)

    def to_device(self, device: Any) -> Any:
        return copy.deepcopy(self).to(device)

    def to_dtype(self, dtype: Any) -> Any:
        return copy.deepcopy(self).to(dtype)


def _layer(part: Any) -> Any:
    return Sequential(*part) if surely(part, tuple) else part


class _Holder(Module):
    """A tuple given for a layer stands for its `Sequential`."""

    def add_module(self, name: str, module: Any) -> None:
        super().add_module(name, _layer(module))


class Sequential(torch_nn.Sequential, _Holder):
    pass


class ModuleList(torch_nn.ModuleList, _Holder):
    pass


class ModuleDict(torch_nn.ModuleDict, _Holder):
    pass


class Repeated(Sequential):
    def __init__(self, make_layer: Any, n: int) -> None:
        super().__init__(*[make_layer() for _ in range(n)])


class SplitInto(Sequential):
    def forward(self, input: Any) -> Any:
        return tuple([layer(input) for layer in self])


class AddInto(Sequential):
    def forward(self, input: Any) -> Any:
        return summed("AddInto", [layer(term) for layer, term in zip(self, input, strict=True)])


class Residual(Module):
    def __init__(self, f: Any) -> None:
        super().__init__()
        self.f = _layer(f)

    def forward(self, input: Any) -> Any:
        return summed("Residual", [input, self.f(input)])


class GeneralizedResidual(Module):
    def __init__(self, f: Any, r: Any) -> None:
        super().__init__()
        self.f, self.r = _layer(f), _layer(r)

    def forward(self, input: Any) -> Any:
        return summed("GeneralizedResidual", [self.r(input), self.f(input)])
