"""`torch.multiprocessing`. One worker, of any rank, stands for all."""

from typing import Any

from typednn._check.libraries.primitives import given
from typednn._check.libraries.stand_ins.multiprocessing import Process as Process

MODULES = ("torch.multiprocessing",)

call_other = None


def spawn(fn: Any, args: Any = (), *others: object, **settings: object) -> None:
    fn(given("rank", "int"), *args)


start_processes = spawn
