"""The comparisons that many rules make, with their messages."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from typednn._rules.fixes import Append, Fix, move_beside, move_layer
from typednn._rules.shapes import meet, with_ends
from typednn._rules.sizes import ANY_SIZE, Size, Unknown
from typednn._rules.values import (
    ANY_RUN,
    ANY_SHAPE,
    CASTS,
    CPU,
    FLOATING,
    INT32,
    INT64,
    DeviceValue,
    DTypeValue,
    Many,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    has_rank,
    show,
)


def tensors_in(values: Iterable[object]) -> Iterator[TensorValue]:
    for value in values:
        if type(value) is TensorValue:
            yield value
        elif type(value) is int or value is None:
            continue
        elif isinstance(value, tuple):
            yield from tensors_in(value)
        elif type(value) is Many:
            yield from tensors_in([value.item])


def possible_tensors(values: Collection[object]) -> list[TensorValue]:
    """The tensors among the values, and one of which nothing is known if any other value may be a tensor."""
    for value in values:
        if type(value) is Run or (type(value) is Unknown and value.kind == "any"):
            return [*tensors_in(values), TensorValue()]
    return [*tensors_in(values)]


def require_host(who: str, data: Iterable[object]) -> None:
    """For what is turned into NumPy arrays."""
    for x in tensors_in(data):
        if x.device is not None and x.device != CPU:
            fix = "call .cpu() on it first" if x.title else Append(x.source, ".cpu()", "use")
            raise Mismatch("device", f"{who} wants data on cpu but {x.label} is on {x.device}", x, fix=fix)


def one_device(tensors: Iterable[TensorValue]) -> DeviceValue | None:
    """The device that all are on. The first whose device is known sets it, and the others are to be moved."""
    anchor: TensorValue | None = None
    for x in tensors:
        if x.device is None:
            continue
        if anchor is None or anchor.device is None:
            anchor = x
        elif anchor.device.differs_from(x.device):
            # Of two tensors, it is the one on the CPU that was left behind. A layer (it has a title) stays put.
            stays, moves = (x, anchor) if anchor.device == CPU and not anchor.title else (anchor, x)
            raise Mismatch(
                "device",
                f"{stays.label} is on {stays.device} but {moves.label} is on {moves.device}",
                fix=move_beside(moves.source, stays.source),
            )
    return anchor.device if anchor else None


def layer_device(layer: TensorValue, inputs: Iterable[TensorValue], weights: str = "") -> DeviceValue | None:
    """As `one_device`, for a layer and its inputs. A stock layer has no `device`, so its `weights` are asked."""
    given = list(inputs)
    for x in given if layer.device == CPU else ():
        if x.device is not None and x.device.differs_from(CPU):
            problem = f"{layer.label} is on cpu but {x.label} is on {x.device}"
            raise Mismatch("device", problem, fix=move_layer(layer.source, x.source))
    return one_device([layer.named(f"next({layer.source}.{weights}())", layer.label) if weights else layer, *given])


def elementwise_device(tensors: Iterable[TensorValue]) -> DeviceValue | None:
    """As `one_device`, but a scalar on the CPU may join tensors on any device."""
    given = list(tensors)
    device = one_device(x for x in given if x.device != CPU or x.shape != ())
    if device not in (None, CPU):
        return device
    # Beside a tensor whose device is unknown, only one that is surely no scalar says that it is the CPU.
    on_cpu = [x for x in given if x.device == CPU]
    certain = len(on_cpu) == len(given) or any(x.shape not in ((), ANY_SHAPE) for x in on_cpu)
    return CPU if on_cpu and certain else None


def require_dtype(who: str, x: TensorValue, want: DTypeValue | None) -> None:
    """Raises unless `x` has elements that `want` accepts. `who` is the layer or function that wants them."""
    if want is not None and x.dtype is not None and not want.accepts(x.dtype):
        method = "float" if want == FLOATING else CASTS.get(want)
        fix = Append(x.source, f".{method}()") if method and not x.title else f"convert it to {want}"
        raise Mismatch("dtype", f"{who} wants {want} but {x.label} is {x.dtype}", fix=fix)


def require_shape(who: str, x: TensorValue, *wanted: Shape, fix: Fix = "") -> Shape:
    """All that is known of the shape of `x`, given that it is one of the `wanted`."""
    possible = [shape for want in wanted if (shape := meet(want, x.shape)) is not None]
    if not possible:
        raise Mismatch(
            "shape",
            f"{who} wants shape {' or '.join(map(show, wanted))} but {x.label} has shape {show(x.shape)}",
            fix=fix or "change one to match the other",
        )
    return possible[0] if len(possible) == 1 else x.shape


def require_divides(who: str, name: str, divisor: Size, **sizes: Size) -> None:
    for size_name, size in sizes.items():
        if isinstance(size, int) and isinstance(divisor, int) and (divisor < 1 or size % divisor):
            raise Mismatch(
                "shape",
                f"{who} has {name}={divisor}, which does not divide {size_name}={size}",
                fix="change one of them",
            )


def require_axes(who: str, x: TensorValue, leading: int = 0, trailing: int = 0) -> Shape:
    """The shape of a tensor that must have at least so many axes, with those axes written out."""
    shape = with_ends(x.shape, leading, trailing)
    if shape is None:
        raise Mismatch(
            "shape",
            f"{who} wants {leading + trailing} or more axes but {x.label} has shape {show(x.shape)}",
            fix="add the missing ones with unsqueeze",
        )
    return shape


def require_channels_first(who: str, x: TensorValue, channels: Size, axes: int, fix: str = "") -> Shape:
    """The shape of an input that is `(channels, *spatial)`, with or without a batch axis."""
    one = (channels, *[ANY_SIZE] * axes)
    fix = fix or f"give it a channel axis and {axes} after that, and at most a batch axis before"
    if not has_rank(x.shape):
        return require_shape(who, x, (ANY_RUN, *one), fix=fix)
    return require_shape(who, x, one if x.rank == len(one) else (ANY_SIZE, *one), fix=fix)


def require_index(who: str, index: TensorValue, int32: bool = True) -> None:
    if index.dtype is not None and index.dtype.kind is not None and not (int32 and index.dtype == INT32):
        require_dtype(who, index, INT64)
