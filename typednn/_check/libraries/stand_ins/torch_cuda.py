"""`torch.cuda` and `torch.accelerator`, on a machine that has a GPU."""

import torch

from typednn._check.libraries.primitives import given

MODULES = ("torch.cuda", "torch.accelerator")


_several = given("several GPUs", "bool")


def is_available() -> bool:
    return True


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return True


def device_count() -> int:
    return 2 if _several else 1


def current_accelerator(check_available: bool = False) -> torch.device:
    return torch.device("cuda")


def current_device() -> object:
    return given("current GPU", "int")


current_device_index = current_device
