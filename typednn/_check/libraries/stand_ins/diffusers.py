"""diffusers. Its models are unknown, but their parts and methods, such as `encode`, leave tensors on their device."""

from typing import Any

from typednn._check.libraries.primitives import keeping_devices, unreadable_call

# How the names of its autoencoders start. They move nothing that they are given.
_CODERS = ("AutoencoderKL", "AutoencoderTiny", "AutoencoderDC", "AsymmetricAutoencoderKL", "VQModel")


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    is_coder = any(part.startswith(_CODERS) for part in name.split("."))
    return keeping_devices(unreadable_call(*arguments, **keywords), ("encode", "decode") if is_coder else ())
