"""`Dim` and size arithmetic, as each kind of checker and the run time see them."""

from typing import TYPE_CHECKING, Any, Final, Generic, Protocol, TypeAlias

from typing_extensions import TypeAliasType, TypeVar

__all__ = ["Add", "Dim", "Div", "Mul", "Sub"]

MYPY: Final = False

W = TypeVar("W", covariant=True, default=Any)
A = TypeVar("A", covariant=True, default=Any)
B = TypeVar("B", covariant=True, default=Any)

if TYPE_CHECKING:
    if MYPY:
        from typednn._types.static import Integral

        class Dim(int, Integral, Protocol[W]):  # type: ignore[misc]
            """An `int` whose value is the size `W`."""

            # With these members a plain int fits, and leaves W unknown: its own `__reduce__` gives Any.
            def bit_length(self) -> int: ...
            def __reduce__(self) -> str | tuple[W, ...]: ...
            # This lets `--strict` compare any two sizes.
            def __eq__(self, other: object) -> bool: ...

    else:
        # As for `Tensor`, the first alias is for pyright and the second for Pyrefly.
        class _Dim(int, Generic[W]): ...

        Dim: TypeAlias = _Dim[W] | int
        Dim = TypeAliasType("Dim", int, type_params=(W,))

    # Nothing but the plugin can do the arithmetic, so without it these are unknown sizes.
    class Add(Any, Generic[A, B]):  # type: ignore[misc]
        """The size `A + B`."""

    class Sub(Any, Generic[A, B]):  # type: ignore[misc]
        """The size `A - B`."""

    class Mul(Any, Generic[A, B]):  # type: ignore[misc]
        """The size `A * B`."""

    class Div(Any, Generic[A, B]):  # type: ignore[misc]
        """The size `A // B`."""

else:
    from typednn._types.hints import Add, Dim, Div, Mul, Sub
