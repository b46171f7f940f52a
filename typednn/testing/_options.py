"""Applies the options of `typednn run`, in the program and in each process that it starts."""

import functools

from typednn._running.settings import inherited
from typednn.testing._allocator import Allocator


@functools.cache
def apply() -> None:
    settings = inherited()
    Allocator.capacity = settings.gpu_memory
    if settings.is_dry:
        from typednn.testing import _dry

        _dry.install(settings)
    if settings.folder is not None:
        from typednn.testing import _recording

        _recording.install(settings)
