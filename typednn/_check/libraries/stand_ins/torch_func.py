"""`torch.func`. A transformed function is handed other shapes than its callers pass, and gives others."""

from typing import Any

from typednn._check.libraries.primitives import harmless_call

MODULES = ("torch.func", "functorch")


def vmap(func: object, *others: object, **settings: object) -> Any:
    return lambda *arguments, **keywords: harmless_call("torch.func", func, *arguments, **keywords)


grad = grad_and_value = jacrev = jacfwd = hessian = vmap
