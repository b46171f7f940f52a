"""`torch.fft`. Complex numbers have no static element type, so these rules mostly tell shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, TypeAlias

from typednn._rules.checks import require_axes
from typednn._rules.op import Op, entries, input_dtype, input_shape
from typednn._rules.ops.factories import floats, placed
from typednn._rules.sizes import ANY_SIZE, Size, Undecidable, as_size, divide
from typednn._rules.values import Run, Shape, TensorValue, has_rank

# The size of the last transformed axis, from its size in the input and the length asked for, if any.
_LastSize: TypeAlias = Callable[[Size, Size | None], Size]


def _whole(size: Size, length: Size | None) -> Size:
    return size if length is None else length


def _halved(size: Size, length: Size | None) -> Size:
    return divide(_whole(size, length), 2) + 1


def _doubled(size: Size, length: Size | None) -> Size:
    return 2 * (size - 1) if length is None else length


def _transformed(input: TensorValue, lengths: object, dims: object, last: _LastSize) -> Shape:
    if dims is None and (lengths is None or (isinstance(lengths, tuple) and has_rank(lengths))):
        dims = tuple(range(-len(lengths or input.sizes), 0))
    if not isinstance(dims, tuple) or not dims or not all(isinstance(dim, int) for dim in dims):
        return (ANY_SIZE,) * input.rank
    who = f"a transform along {'axis' if len(dims) == 1 else 'axes'} {', '.join(map(str, dims))}"
    if min(dims) < 0 <= max(dims):
        require_axes(who, input, max(max(dims) + 1, -min(dims)))
        shape: list[Size | Run] = list(input.sizes)
    else:
        shape = list(require_axes(who, input, max(max(dims) + 1, 0), max(-min(dims), 0)))
    listed = isinstance(lengths, tuple) and has_rank(lengths) and len(lengths) == len(dims)
    for at, dim in enumerate(dims):
        length = lengths[at] if listed and isinstance(lengths, tuple) else None if lengths is None else ANY_SIZE
        resize = last if at == len(dims) - 1 else _whole
        shape[dim] = resize(as_size(shape[dim]), None if length is None or length == -1 else as_size(length))
    return tuple(shape)


def _transforms(names: str, last: _LastSize) -> dict[str, tuple[Op, ...]]:
    def along_one(input: TensorValue, n: object, dim: object) -> Shape:
        return _transformed(input, (n,), (dim,), last)

    def along_several(input: TensorValue, s: object, dim: object) -> Shape:
        if isinstance(s, int):
            raise Undecidable
        return _transformed(input, s, (dim,) if isinstance(dim, int) else dim, last)

    forms = {
        "": Op("input, n=None, dim=-1, norm=None", along_one),
        "2": Op("input, s=None, dim=(-2, -1), norm=None", along_several),
        "n": Op("input, s=None, dim=None, norm=None", along_several),
    }
    return {f"fft.{name}{suffix}": (op,) for name in names.split() for suffix, op in forms.items()}


_FREQUENCIES: Final = "n, d=1, *, dtype=None, device=None, **others"

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **_transforms("fft ifft", _whole),
    **_transforms("rfft ihfft", _halved),
    **_transforms("irfft hfft", _doubled),
    **entries("fft", "fftshift ifftshift", Op("input, dim=None", input_shape, input_dtype)),
    "fft.fftfreq": (Op(_FREQUENCIES, lambda n: (as_size(n),), floats, placed),),
    "fft.rfftfreq": (Op(_FREQUENCIES, lambda n: (_halved(as_size(n), None),), floats, placed),),
}
