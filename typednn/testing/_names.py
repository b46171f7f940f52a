"""torch has room for one outside back end, so its indices are shared out: `sim:0` is Sim, `sim:1` is `cuda:0`."""

import functools
import re

import torch


@functools.cache  # Spelling out `device.type` is slow, and every op asks.
def is_simulated(device: torch.device) -> bool:
    return device.type == "sim"


def is_gpu(device: torch.device) -> bool:
    """Whether a device of the back end passes for a GPU."""
    return bool(device.index) and is_simulated(device)


def behind_gpu(index: int) -> torch.device:
    return torch.device("sim", index + 1)


@functools.cache
def as_shown(device: torch.device) -> torch.device:
    """The device that the program knows this one as."""
    return torch.device("cuda", device.index - 1) if is_gpu(device) else device


def in_cuda_words(text: str) -> str:
    """Renames the devices in what torch wrote."""
    text = re.sub(r"\bsim:([1-9]\d*)", lambda found: f"cuda:{int(found[1]) - 1}", text)
    text = re.sub(r"\b(torch\.|with |have |got |type '?)sim\b(?!:)", r"\1cuda", text)
    return re.sub(r"(Autograd|Sparse|SparseCsr)?(PrivateUse1|\bsim(?=[A-Z]))", r"\1CUDA", text)


def tensor_type_name(tensor: torch.Tensor) -> str:
    """What `tensor.type()` gives, such as "torch.cuda.FloatTensor"."""
    name = torch.empty(0, dtype=tensor.dtype, device="cpu").type()
    place = "" if tensor.is_cpu else f"{as_shown(tensor.device).type}."
    return name.replace("torch.", f"torch.{place}sparse." if tensor.is_sparse else f"torch.{place}")
