"""`torch.nn.utils`, and the functions of `torch.nn.init`, which give back the tensor that they fill."""

from typing import Any

MODULES = ("torch.nn.utils", "torch.nn.utils.parametrizations", "torch.nn.init")


def weight_norm(module: Any, *others: object, **settings: object) -> Any:
    return module


spectral_norm = remove_weight_norm = remove_spectral_norm = orthogonal = weight_norm


def uniform_(tensor: Any, *others: object, **settings: object) -> Any:
    return tensor


normal_ = trunc_normal_ = constant_ = ones_ = zeros_ = eye_ = dirac_ = orthogonal_ = sparse_ = uniform_
xavier_uniform_ = xavier_normal_ = kaiming_uniform_ = kaiming_normal_ = uniform_


def skip_init(module_cls: Any, *arguments: object, device: object = "cpu", **keywords: object) -> Any:
    return module_cls(*arguments, device=device, **keywords)


def vector_to_parameters(vec: Any, parameters: Any) -> None:
    for parameter in parameters:
        parameter.data = vec.new_empty(parameter.shape)
