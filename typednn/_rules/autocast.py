"""Whether 16-bit and 32-bit floats may meet. Unless a checker says what it knows, autocast may be on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from typednn._rules.values import DTypeValue, autocast_dtype


@contextmanager
def exact_dtypes(cast_to: DTypeValue | None) -> Iterator[None]:
    """Inside, autocast is off (None), casts to this element type, or may do either (`FLOATING`)."""
    token = autocast_dtype.set(cast_to)
    try:
        yield
    finally:
        autocast_dtype.reset(token)
