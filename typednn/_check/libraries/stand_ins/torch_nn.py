"""`torch.nn`, but for its layers, which are in the rules, and the methods of `Module`, in `tensors/modules.py`."""

from typing import Any

import torch

from typednn._check.libraries.primitives import (
    add_global_hook,
    as_buffer,
    as_class,
    as_parameter,
    forget,
    is_known,
    module_class,
    surely,
    unknown,
)
from typednn._check.libraries.stand_ins.torch_nn_parallel import DataParallel as DataParallel

MODULES = ("torch.nn", "torch.nn.modules.*", "torch.nn.modules.module", "torch.nn.parameter")

Module = module_class()
Parameter = as_class("torch.nn.Parameter", lambda data=None, requires_grad=True: as_parameter(data))
Buffer = as_class("torch.nn.Buffer", lambda data=None, persistent=True: as_buffer(data))


def register_module_forward_pre_hook(hook: object) -> Any:
    return add_global_hook(hook, is_before=True)


def register_module_forward_hook(hook: object, **settings: object) -> Any:
    return add_global_hook(hook, is_before=False, **settings)


def consume_prefix_in_state_dict_if_present(state_dict: object, prefix: object) -> None:
    forget(state_dict)


def _ntuple(count: int, name: str = "") -> Any:
    def repeated(x: Any) -> Any:
        if surely(x, (tuple, list)):
            return tuple(x)
        return (x,) * count if surely(x, (int, float, str, type, None)) else unknown()

    return repeated


_single, _pair, _triple, _quadruple = _ntuple(1), _ntuple(2), _ntuple(3), _ntuple(4)


class _Numbered(torch.nn.Module):
    def __len__(self) -> int:
        return len(self._items())

    def __iter__(self) -> Any:
        return iter(self._items())

    def __getitem__(self, index: Any) -> Any:
        return self._of(self._items()[index]) if isinstance(index, slice) else self._items()[index]

    def __setitem__(self, index: Any, item: Any) -> None:
        self._entries()[list(self._entries())[index]] = item

    def __delitem__(self, index: Any) -> None:
        items = self._items()
        del items[index]
        self._replace(items)

    def __add__(self, other: Any) -> Any:
        return self._of([*self, *other])

    def append(self, item: Any) -> Any:
        self.add_module(str(len(self._modules)), item)
        return self

    def extend(self, items: Any) -> Any:
        for item in items:
            self.append(item)
        return self

    __iadd__ = extend

    def insert(self, index: int, item: Any) -> Any:
        self._replace([*self._items()[:index], item, *self._items()[index:]])
        return self

    def pop(self, index: Any) -> Any:
        item = self[index]
        del self[index]
        return item

    def _entries(self) -> dict[str, Any]:
        return self._modules

    def _items(self) -> list[Any]:
        return list(self._entries().values())

    def _replace(self, items: Any) -> None:
        self._modules.clear()
        self._parameters.clear()
        self.extend(items)

    def _of(self, items: Any) -> Any:
        return ModuleList(items)


class ModuleList(_Numbered):
    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if not surely(modules, None):
            self.extend(modules)


class Sequential(_Numbered):
    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if is_known(layers) and len(layers) == 1 and surely(layers[0], dict):
            for name, layer in layers[0].items():
                self.add_module(name, layer)
        else:
            for layer in layers:
                self.add_module(str(len(self._modules)), layer)

    def forward(self, input: Any) -> Any:
        layers: list[Any] = [*self._modules.values()]
        for layer in layers:
            input = layer(input)
        return input

    def _of(self, items: Any) -> Any:
        return Sequential(*items)


class _OfParameters(torch.nn.Module):
    """torch lets these hold layers too."""

    _holds_layers = False

    def _keep(self, key: str, item: Any) -> None:
        if surely(item, torch.nn.Module):
            self._holds_layers = True
            self.add_module(key, item)
        else:
            self.register_parameter(key, item)

    def _entries(self) -> dict[str, Any]:
        return self._modules if self._holds_layers else self._parameters


class ParameterList(_OfParameters, _Numbered):
    def __init__(self, values: Any = None) -> None:
        super().__init__()
        if not surely(values, None):
            self.extend(values)

    def append(self, item: Any) -> Any:
        self._keep(str(len(self._entries())), item)
        return self

    def _of(self, items: Any) -> Any:
        return ParameterList(items)


class _Named(torch.nn.Module):
    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if not surely(modules, None):
            self.update(modules)

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self.add_module(key, item)

    def __delitem__(self, key: str) -> None:
        del self._entries()[key]

    def __len__(self) -> int:
        return len(self._entries())

    def __iter__(self) -> Any:
        return iter(self._entries())

    def __contains__(self, key: str) -> bool:
        return key in self._entries()

    def keys(self) -> Any:
        return self._entries().keys()

    def values(self) -> Any:
        return self._entries().values()

    def items(self) -> Any:
        return self._entries().items()

    def pop(self, key: str) -> Any:
        return self._entries().pop(key)

    def clear(self) -> None:
        self._entries().clear()

    def update(self, items: Any) -> None:
        for key, item in dict(items._entries() if surely(items, _Named) else items).items():
            self[key] = item

    def _entries(self) -> dict[str, Any]:
        return self._modules


class ModuleDict(_Named):
    pass


class ParameterDict(_OfParameters, _Named):
    def __init__(self, parameters: Any = None) -> None:
        super().__init__(parameters)

    def __setitem__(self, key: str, item: Any) -> None:
        self._keep(key, item)
