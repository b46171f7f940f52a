"""`torch.fft` and complex views. Complex numbers have no static element type, so these rules mostly tell shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, TypeAlias

from typednn._rules.broadcasting import same_dtype
from typednn._rules.checks import require_axes, require_shape, tensors_in
from typednn._rules.op import Op, entries, input_dtype, input_shape
from typednn._rules.ops.factories import floats, placed
from typednn._rules.pointwise import broadcast_of, convert, require_floats
from typednn._rules.sizes import ANY_SIZE, Size, Undecidable, as_size, divide
from typednn._rules.values import ANY_RUN, BFLOAT16, CPU, FLOAT16, Mismatch, Run, Shape, TensorValue, has_rank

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


def _not_narrow(input: TensorValue) -> None:
    if input.device == CPU and input.dtype in (FLOAT16, BFLOAT16):
        problem = f"on the CPU a Fourier transform wants float32 or float64 but {input.label} is {input.dtype}"
        raise Mismatch("dtype", problem, input, fix=convert(input, "float"))


def _with_pair(input: TensorValue) -> Shape:
    return (*input.shape, 2)


def _without_pair(input: TensorValue) -> Shape:
    fix = "put the real and imaginary parts along a last axis of size 2"
    return require_shape("view_as_complex", input, (ANY_RUN, 2), fix=fix)[:-1]


def _of_parts(**parts: object) -> None:
    for x in tensors_in(parts.values()):
        require_floats("a complex number", x)
        if x.dtype == BFLOAT16:
            raise Mismatch(
                "dtype", f"no complex type has parts of bfloat16, as {x.label} is", x, fix=convert(x, "float")
            )
    same_dtype(*tensors_in(parts.values()))


def _frames(
    input: TensorValue, n_fft: Size, hop_length: Size | None, center: bool, onesided: object, return_complex: bool
) -> Shape:
    *batch, length = require_shape("stft", input, (ANY_SIZE,), (ANY_SIZE, ANY_SIZE), fix="fold the other axes into one")
    # Without `onesided`, a real signal gives half of the frequencies, and a complex one all.
    halved = onesided is True or (onesided is None and input.dtype is not None)
    frequencies = _halved(n_fft, None) if halved else n_fft if onesided is False else ANY_SIZE
    room = as_size(length) + (2 * divide(n_fft, 2) if center else 0) - n_fft
    frames = divide(room, divide(n_fft, 4) if hop_length is None else hop_length) + 1
    return (*(batch if has_rank(input.shape) else [ANY_RUN]), frequencies, frames, *[2] * (not return_complex))


def _transforms(names: str, last: _LastSize) -> dict[str, tuple[Op, ...]]:
    def along_one(input: TensorValue, n: object, dim: object) -> Shape:
        return _transformed(input, (n,), (dim,), last)

    def along_several(input: TensorValue, s: object, dim: object) -> Shape:
        if isinstance(s, int):
            raise Undecidable
        return _transformed(input, s, (dim,) if isinstance(dim, int) else dim, last)

    forms = {
        "": Op("input, n=None, dim=-1, norm=None", along_one, _not_narrow),
        "2": Op("input, s=None, dim=(-2, -1), norm=None", along_several, _not_narrow),
        "n": Op("input, s=None, dim=None, norm=None", along_several, _not_narrow),
    }
    return {f"fft.{name}{suffix}": (op,) for name in names.split() for suffix, op in forms.items()}


_STFT: Final = (
    "input, n_fft, hop_length=None, win_length=None, window=None, center=True, pad_mode='reflect', "
    "normalized=False, onesided=None, return_complex=None"
)
_FREQUENCIES: Final = "n, d=1, *, dtype=None, device=None, **others"

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **_transforms("fft ifft", _whole),
    **_transforms("rfft ihfft", _halved),
    **_transforms("irfft hfft", _doubled),
    **entries("fft", "fftshift ifftshift", Op("input, dim=None", input_shape, input_dtype)),
    "torch.view_as_real": (Op("input", _with_pair),),
    "torch.view_as_complex": (Op("input", _without_pair, _of_parts),),
    "torch.complex": (Op("real, imag", broadcast_of("real imag"), _of_parts),),
    "torch.polar": (Op("abs, angle", broadcast_of("abs angle"), _of_parts),),
    "torch.stft": (Op(_STFT, _frames, _not_narrow),),
    "fft.fftfreq": (Op(_FREQUENCIES, lambda n: (as_size(n),), floats, placed),),
    "fft.rfftfreq": (Op(_FREQUENCIES, lambda n: (_halved(as_size(n), None),), floats, placed),),
}
