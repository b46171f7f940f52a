"""The helpers of Ultralytics with which YOLOv5 builds and trains its models."""

import math
from typing import Any

import torch

from typednn._check.libraries.primitives import forget, is_known, unknown
from typednn._check.libraries.stand_ins import tqdm

MODULES = ("ultralytics.utils", "ultralytics.utils.ops", "ultralytics.utils.torch_utils")

call_other = None
TQDM = tqdm.tqdm


def make_divisible(x: Any, divisor: Any) -> Any:
    divisor = int(divisor.max()) if isinstance(divisor, torch.Tensor) else divisor
    return divisor * math.ceil(x / divisor)


def is_parallel(model: object) -> bool:
    return isinstance(model, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel))


def initialize_weights(model: object) -> None:
    pass


def model_info(model: object, *others: object, **settings: object) -> Any:
    return unknown()


def copy_attr(a: Any, b: Any, include: Any = (), exclude: Any = ()) -> None:
    if not (is_known(include) and include):
        forget(a)
        return
    for name in include:
        if name in vars(b) and name not in exclude:
            setattr(a, name, vars(b)[name])
