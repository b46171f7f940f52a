"""diffusers. Its models are unknown, but their parts and methods, such as `encode`, leave tensors on their device."""

from typing import Any

from typednn._check.libraries.primitives import keeping_devices, unreadable_call


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    return keeping_devices(unreadable_call(*arguments, **keywords))
