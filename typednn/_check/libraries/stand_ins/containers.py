"""The modules of `torch.nn` that hold other modules."""

from typing import Any

import torch

from typednn._check.libraries.stand_ins._interpreter import is_known, unknown


class _Numbered(torch.nn.Module):
    def __len__(self) -> int:
        return len(self._items())

    def __iter__(self) -> Any:
        return iter(self._items())

    def __getitem__(self, index: Any) -> Any:
        return self._of(self._items()[index]) if isinstance(index, slice) else self._items()[index]

    def __setitem__(self, index: Any, item: Any) -> None:
        items = self._items()
        items[index] = item
        self._replace(items)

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

    def _items(self) -> list[Any]:
        return list(self._modules.values())

    def _replace(self, items: Any) -> None:
        self._modules.clear()
        self._parameters.clear()
        self.extend(items)

    def _of(self, items: Any) -> Any:
        return ModuleList(items)


class ModuleList(_Numbered):
    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if not is_known(modules) or modules is not None:
            self.extend(modules)


class Sequential(_Numbered):
    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if is_known(layers) and len(layers) == 1 and is_known(layers[0]) and isinstance(layers[0], dict):
            for name, layer in layers[0].items():
                self.add_module(name, layer)
        else:
            self.extend(layers)

    def forward(self, input: Any) -> Any:
        for layer in self._items():
            input = layer(input)
        return input

    def _of(self, items: Any) -> Any:
        return Sequential(*items)


class ParameterList(ModuleList):
    def __init__(self, values: Any = None) -> None:
        super().__init__(values)

    def append(self, item: Any) -> Any:
        self.register_parameter(str(len(self._parameters)), item)
        return self

    def _items(self) -> list[Any]:
        return list(self._parameters.values())

    def _of(self, items: Any) -> Any:
        return ParameterList(items)


class ModuleDict(torch.nn.Module):
    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if not is_known(modules) or modules is not None:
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
        for key, item in dict(items._entries() if is_known(items) and isinstance(items, ModuleDict) else items).items():
            self[key] = item

    def _entries(self) -> dict[str, Any]:
        return self._modules


class ParameterDict(ModuleDict):
    def __init__(self, parameters: Any = None) -> None:
        super().__init__(parameters)

    def __setitem__(self, key: str, item: Any) -> None:
        self.register_parameter(key, item)

    def _entries(self) -> dict[str, Any]:
        return self._parameters


class DistributedDataParallel(torch.nn.Module):
    def __init__(self, module: Any, device_ids: Any = None, *others: object, **settings: object) -> None:
        super().__init__()
        self.module = module
        self._moves_inputs = not is_known(device_ids) or device_ids is not None

    def forward(self, *inputs: Any, **keywords: Any) -> Any:
        if self._moves_inputs:
            inputs, keywords = _on_gpu(inputs), _on_gpu(keywords)
        return self.module(*inputs, **keywords)

    def no_sync(self) -> Any:
        return unknown()


class DataParallel(DistributedDataParallel):
    def __init__(self, module: Any, *others: object, **settings: object) -> None:
        # With one GPU, torch moves the module itself.
        module.cuda()
        super().__init__(module, [0])


def _on_gpu(value: Any) -> Any:
    if not is_known(value):
        return unknown()
    if isinstance(value, dict):
        return {key: _on_gpu(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return unknown() if hasattr(value, "_fields") else [_on_gpu(item) for item in value]
    return value.cuda() if isinstance(value, torch.Tensor) else value
