"""Keeps an error in a backward pass from ending the process.

When a hook or a custom function raises, C++ unwinds with the Python error still pending, and on its way asks the
back end's guard, which is Python, for the device type. Calling Python in that state aborts. So the guard takes the
error aside, and it is raised again once the pass has stopped.
"""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import torch

from typednn._torch_private import OUTSIDE_DEVICE_TYPE, DeviceGuard

# Any call through `pythonapi` raises the error that is pending.
_raise_pending = ctypes.pythonapi.PyErr_Occurred


class _Aside(threading.local):
    error: BaseException | None = None


_aside = _Aside()


class Guard(DeviceGuard):  # type: ignore[misc]
    # A miss in an instance's dictionary would clear the pending error.
    __slots__ = ()

    def type_(self) -> object:
        try:
            _raise_pending()
        except BaseException as error:
            _aside.error = error
        return OUTSIDE_DEVICE_TYPE


def run_backward(run: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    # Autograd starts one thread per device at the first backward pass, and none for a device added later.
    with torch.autograd.set_multithreading_enabled(False):
        try:
            return run(*args, **options)
        except SystemError:
            if _aside.error is None:
                raise
    error, _aside.error = _aside.error, None
    raise error
