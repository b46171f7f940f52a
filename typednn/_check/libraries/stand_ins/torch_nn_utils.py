"""`torch.nn.utils`, and the functions of `torch.nn.init`, which give back the tensor that they fill."""

from typing import Any

from typednn._check.libraries.primitives import rename_weight

MODULES = ("torch.nn.utils", "torch.nn.utils.parametrizations", "torch.nn.init")


def weight_norm(module: Any, name: Any = "weight", *others: object, **settings: object) -> Any:
    rename_weight(module, name, name + "_v")
    return module


def spectral_norm(module: Any, name: Any = "weight", *others: object, **settings: object) -> Any:
    rename_weight(module, name, name + "_orig")
    return module


def remove_weight_norm(module: Any, name: Any = "weight") -> Any:
    rename_weight(module, name, None)
    return module


remove_spectral_norm = remove_weight_norm


def orthogonal(module: Any, *others: object, **settings: object) -> Any:
    return module


def uniform_(tensor: Any, *others: object, **settings: object) -> Any:
    return tensor


normal_ = trunc_normal_ = constant_ = ones_ = zeros_ = eye_ = dirac_ = orthogonal_ = sparse_ = uniform_
xavier_uniform_ = xavier_normal_ = kaiming_uniform_ = kaiming_normal_ = uniform_


def skip_init(module_cls: Any, *arguments: object, device: object = "cpu", **keywords: object) -> Any:
    return module_cls(*arguments, device=device, **keywords)


def vector_to_parameters(vec: Any, parameters: Any) -> None:
    for parameter in parameters:
        parameter.data = vec.new_empty(parameter.shape)
