"""What a GPU refuses or converts beyond the rule of an op, which speaks for every device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

from typednn._rules import cuda
from typednn._rules.checks import one_device, tensors_in
from typednn._rules.libraries.objects import Generator
from typednn._rules.pointwise import convert, overflows_float16
from typednn._rules.structs import replace
from typednn._rules.values import (
    BFLOAT16,
    CPU,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATING,
    NARROW,
    DTypeValue,
    Mismatch,
    TensorValue,
    autocast_dtype,
)

# No device has these in 16 bits, and only the CPU's autocast widens their input.
_DECOMPOSITIONS: Final = frozenset(
    {"inv", "inverse", "pinv", "pinverse", "cholesky", "det", "logdet", "slogdet", "solve", "svd", "eigh", "qr"}
)


def as_on_gpu(name: str, arguments: Mapping[str, object], result: object) -> object:
    """The result of the op `name` on a GPU. Raises `Mismatch` where only the CPU would go on."""
    short = cuda.SYNONYMS.get(short := name.rpartition(".")[2], short)
    if short.rstrip("_") in cuda.NO_HOST_SCALARS:
        one_device(tensors_in(arguments.values()))
    for x in tensors_in(arguments.values()) if short in cuda.HOST_ONLY else ():
        if x.device is not None and x.device.key in ("cuda", "sim"):
            raise Mismatch(
                "device",
                f"{short} wants a tensor on cpu but {x.label} is on {x.device}",
                x,
                fix="call it before the move",
            )
    if isinstance(result, TensorValue) and result.dtype == FLOAT64 and result.device and result.device.key == "mps":
        raise Mismatch("dtype", "mps has no float64", fix="use float32 there")
    first = result[0] if isinstance(result, tuple) and result else result
    is_gpu = isinstance(first, TensorValue) and first.device is not None and first.device.key in ("cuda", "sim")
    generator = arguments.get("generator")
    if isinstance(generator, Generator) and generator.device == CPU and is_gpu:
        problem = f"{short} draws on a GPU but its generator is on cpu"
        raise Mismatch("device", problem, fix="make it with torch.Generator(device=...), or draw on the CPU and move")
    if is_gpu and cuda.NO_INTEGERS.fullmatch(short):
        x, *others = tensors_in([*arguments.values(), first])
        if (
            x.dtype is not None
            and x.dtype.kind == "int"
            and (short != "inner" or all(y.shape for y in (x, *others[:1])))
        ):
            problem = f"on a GPU {short} wants floating point but {x.label} is {x.dtype}"
            raise Mismatch("dtype", problem, x, fix=convert(x, "float"))
    cast = autocast_dtype.get()
    if is_gpu:
        _require_kernel(short, arguments, may_be_cast=isinstance(cast, DTypeValue))
        _require_32_bits(short, arguments)
        if short in ("full", "full_like", "new_full") and isinstance(result, TensorValue) and result.dtype == FLOAT16:
            if overflows_float16(value := arguments.get("fill_value")):
                raise Mismatch("dtype", f"float16 cannot hold {value:g}", fix="take the limit from torch.finfo(dtype)")
    if not isinstance(cast, DTypeValue) or not isinstance(result, TensorValue):
        return result
    is_certain = is_gpu and cast != FLOATING
    if short in cuda.AUTOCAST_REFUSES and is_certain:
        raise Mismatch(
            "dtype",
            f"autocast refuses {short}",
            fix=f"drop the sigmoid and use BCEWithLogitsLoss or {short}_with_logits",
        )
    if result.dtype not in NARROW or arguments.get("dtype") is not None:
        return result
    if short in cuda.AUTOCAST_TO_16_BITS:
        wanted = cast
    elif short in cuda.AUTOCAST_TO_32_BITS or short in cuda.AUTOCAST_RESULT_32_BITS:
        wanted = FLOAT32
    elif short in cuda.AUTOCAST_TO_WIDEST and not name.endswith("_"):
        dtypes = {x.dtype for x in tensors_in(arguments.values()) if x.dtype is None or x.dtype.kind == "float"}
        wanted = FLOAT32 if FLOAT32 in dtypes else result.dtype if len(dtypes) == 1 else FLOATING
    else:
        wanted = result.dtype if short not in cuda.MADE_OF_AUTOCAST_OPS else FLOATING
    if wanted == result.dtype or (result.device == CPU and cast != FLOATING):
        return result
    return replace(result, dtype=wanted if is_certain else FLOATING)


def _require_32_bits(name: str, arguments: Mapping[str, object]) -> None:
    if name in _DECOMPOSITIONS and (x := next(tensors_in(arguments.values()), None)) and x.dtype in (FLOAT16, BFLOAT16):
        raise Mismatch("dtype", f"{name} takes no {x.dtype}, which {x.label} is", x, fix=convert(x, "float"))


def _require_kernel(name: str, arguments: Mapping[str, object], *, may_be_cast: bool) -> None:
    op = name.rstrip("_")
    if op == "interpolate" and isinstance(mode := arguments.get("mode"), str):
        op = f"upsample_{mode}2d"
    if op not in cuda.MISSING_KERNELS or not (tensors := list(tensors_in(arguments.values()))):
        return
    x = tensors[0]
    if may_be_cast and x.dtype in NARROW:
        return
    # A second argument of a wider type decides the kernel.
    if str(x.dtype) in cuda.MISSING_KERNELS[op][1] and all(y.dtype == x.dtype for y in tensors[1:2]):
        raise Mismatch("dtype", f"on a GPU {name} takes no {x.dtype}, which {x.label} is", x, fix=convert(x, "float"))
