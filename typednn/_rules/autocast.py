"""Whether 16-bit and 32-bit floats may meet. Unless a checker says what it knows, autocast may be on."""

from __future__ import annotations

from typednn._rules.values import DTypeValue, autocast_dtype


class exact_dtypes:
    """Inside, autocast is off (None), casts to this element type, or may do either (`FLOATING`)."""

    __slots__ = ("_cast_to", "_token")

    def __init__(self, cast_to: DTypeValue | None) -> None:
        self._cast_to = cast_to

    def __enter__(self) -> None:
        self._token = autocast_dtype.set(self._cast_to)

    def __exit__(self, *_: object) -> None:
        autocast_dtype.reset(self._token)
