"""Functions that make a tensor. Their rules also get `default_device` and `default_dtype`."""

from __future__ import annotations

from functools import partial
from typing import Final

from typednn._rules.broadcasting import number_dtype
from typednn._rules.op import Op, Overload, Rule, entries, input_dtype, input_shape, renamed, run_rule
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Size, Undecidable, as_size, divide
from typednn._rules.values import (
    ANY_RUN,
    BOOL,
    CPU,
    INT64,
    DeviceValue,
    DTypeValue,
    Many,
    Mismatch,
    Run,
    Shape,
    TensorValue,
    named_device,
    shared_shape,
    show,
)

_OPTIONS: Final = "dtype=None, device=None, **others"


def sizes_given(size: object) -> Shape:
    """A shape that was passed as separate sizes or as one sequence."""
    if isinstance(size, tuple) and len(size) == 1 and (isinstance(size[0], tuple | Many) or size[0] == UNKNOWN):
        size = size[0]
    if not isinstance(size, tuple) or any(item is None or isinstance(item, tuple) for item in size):
        raise Undecidable
    return tuple(item if isinstance(item, Run) else as_size(item) for item in size)


def sized(size: object) -> Shape:
    shape = sizes_given(size)
    if any(isinstance(item, int) and item < 0 for item in shape):
        raise Mismatch("shape", f"a tensor cannot have shape {show(shape)}", fix="use sizes that are not negative")
    return shape


def placed(device: object, default_device: object) -> object:
    return default_device if device is None else named_device(device)


def placed_like(input: TensorValue, device: object) -> DeviceValue | None:
    return input.device if device is None else named_device(device)


def floats(dtype: DTypeValue | None, default_dtype: DTypeValue) -> DTypeValue:
    return dtype or default_dtype


def integers(dtype: DTypeValue | None) -> DTypeValue:
    return dtype or INT64


def typed_like(input: TensorValue, dtype: DTypeValue | None) -> DTypeValue | None:
    return dtype or input.dtype


def dtype_of_data(data: object, default_dtype: DTypeValue) -> DTypeValue | None:
    """The element type that torch gives to Python numbers."""
    if isinstance(data, TensorValue):
        return data.dtype
    if isinstance(data, Many):
        # An empty list gives the default type, but code that builds indices does not expect one.
        return dtype_of_data(data.item, default_dtype)
    if isinstance(data, tuple):
        found = [INT64 if item == ANY_RUN and len(data) == 1 else dtype_of_data(item, default_dtype) for item in data]
        ladder = [BOOL, INT64, default_dtype]
        if not all(dtype in ladder for dtype in found):
            return None
        return next((dtype for dtype in reversed(ladder) if dtype in found), default_dtype)
    return number_dtype(data, default_dtype)


def _from(*names: str) -> Rule:
    def rule(dtype: DTypeValue | None, default_dtype: DTypeValue, **arguments: object) -> DTypeValue | None:
        return dtype or dtype_of_data(tuple(arguments[name] for name in names), default_dtype)

    return rule


def data_dtype(data: object, dtype: DTypeValue | None, default_dtype: DTypeValue) -> DTypeValue | None:
    return dtype or dtype_of_data(data, default_dtype)


def _differentiable(rule: Rule) -> Rule:
    """The rule for the element type of a factory that takes `requires_grad`."""

    def checked(**arguments: object) -> object:
        dtype = run_rule(rule, arguments)
        if arguments.get("requires_grad") is True and isinstance(dtype, DTypeValue) and dtype.kind in ("int", "bool"):
            raise Mismatch("dtype", f"only floats can require gradients but this makes {dtype}", fix="make it a float")
        return dtype

    return checked


def data_shape(data: object) -> Shape:
    if isinstance(data, TensorValue):
        return data.shape
    if isinstance(data, Many):
        return (ANY_SIZE, *_item_shape(data.item))
    if not isinstance(data, tuple):
        return (ANY_RUN,) if data in (UNKNOWN, None) else ()
    if any(isinstance(item, Run) for item in data):
        return (ANY_SIZE, ANY_RUN)
    shapes = [_item_shape(item) for item in data] or [()]
    shape = shapes[0]
    for other in shapes[1:]:
        shape = shared_shape(shape, other)
    return (len(data), *shape)


def _item_shape(item: object) -> Shape:
    # Inside a list, a tensor counts as one number.
    return () if isinstance(item, TensorValue) else data_shape(item)


def data_device(data: object, device: object, default_device: object) -> object:
    if device is not None:
        return named_device(device)
    if isinstance(data, TensorValue):
        return data.device if default_device == CPU else None
    # What is wholly unknown may be a tensor, which would keep its device. `None` can only be a placeholder for one.
    return None if data in (UNKNOWN, None) else default_device


def stepped(start: object, end: object, step: object) -> Shape:
    if not isinstance(start, Size) or not isinstance(end, Size) or not isinstance(step, int) or step == 0:
        return (ANY_SIZE,)
    count = divide(end - start + step - (1 if step > 0 else -1), step)
    span = end - start
    if isinstance(span, int) and span * step < 0:
        raise Mismatch(
            "shape", f"steps of {step} from {start} never reach {end}", fix="swap the ends or the step's sign"
        )
    return (count,)


def _lengths(*lengths: object) -> Shape:
    return sized((lengths,))


def _makes(signature: str, shape: Rule, dtype: Rule = floats, device: Rule = placed) -> Op:
    return Op(f"{signature}, {'' if '*' in signature else '*, '}{_OPTIONS}", shape, _differentiable(dtype), device)


_like: Final = partial(_makes, dtype=typed_like, device=placed_like)


# Without the test, `randint(10, (3,), **options)` would suit this form too, and lose its shape.
_BETWEEN: Final = Overload(
    f"low, high, size, *, {_OPTIONS}", sized, integers, placed, when=lambda high: not isinstance(high, tuple)
)

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **{f"torch.{name}": (_makes("*size", sized),) for name in ("zeros", "ones", "empty", "rand", "randn")},
    **{f"torch.{name}_like": (_like("input", input_shape),) for name in ("zeros", "ones", "empty", "rand", "randn")},
    **{f"Tensor.new_{name}": (_like("input, *size", sized),) for name in ("zeros", "ones", "empty")},
    "torch.full": (_makes("size, fill_value", sized, _from("fill_value")),),
    "torch.full_like": (_like("input, fill_value", input_shape),),
    "Tensor.new_full": (_like("input, size, fill_value", sized),),
    "Tensor.new_tensor": (_like("input, data", data_shape),),
    "torch.randint": (_makes("high, size", sized, integers), _BETWEEN),
    "torch.randint_like": (_like("input, high", input_shape), _like("input, low, high", input_shape)),
    "torch.randperm": (_makes("n", lambda n: _lengths(n), integers),),
    "torch.arange": (
        _makes("start, end, step=1", stepped, _from("start", "end", "step")),
        _makes("end", lambda end: stepped(0, end, 1), _from("end")),
    ),
    "torch.linspace": (_makes("start, end, steps", lambda steps: _lengths(steps)),),
    "torch.logspace": (_makes("start, end, steps, base=10", lambda steps: _lengths(steps)),),
    "torch.eye": (_makes("n, m=None", lambda n, m: _lengths(n, n if m is None else m)),),
    **{
        f"torch.{name}": (
            Op("data, dtype=None, device=None, **others", data_shape, _differentiable(data_dtype), data_device),
        )
        for name in ("tensor", "as_tensor", "asarray")
    },
    "torch.scalar_tensor": (_makes("s", lambda: ()),),
    "torch.empty_strided": (_makes("size, stride", sized),),
    "Tensor.new_empty_strided": (_like("input, size, stride", sized),),
    **entries("torch", "tril_indices triu_indices", _makes("row, col, offset=0", lambda: (2, ANY_SIZE), integers)),
    **entries(
        "torch",
        "bartlett_window blackman_window hamming_window hann_window kaiser_window",
        _makes("window_length, *settings", lambda window_length: _lengths(window_length)),
    ),
    "torch.from_numpy": (
        Op("data", renamed(input_shape, input="data"), renamed(input_dtype, input="data"), lambda: CPU),
    ),
}
