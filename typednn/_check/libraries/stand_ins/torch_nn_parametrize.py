"""`torch.nn.utils.parametrize`."""

from typing import Any

from typednn._check.libraries.primitives import unreadable_call

MODULES = ("torch.nn.utils.parametrize",)

call_other = None


def register_parametrization(module: Any, tensor_name: Any, parametrization: object, *, unsafe: object = False) -> Any:
    unreadable_call(module, parametrization)
    if unsafe:
        # The weight may get another shape, so the layer's rule no longer holds.
        vars(module).update()
    return module
