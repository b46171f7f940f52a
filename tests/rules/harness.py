"""Holds a typing rule to real torch: the same result, and an error exactly where torch raises.

A file in `samples` has `SAMPLES`, a list of `(names, draw)`. `draw` takes a `Random` and returns
`call(*args, **kwargs)` with real tensors, valid or not. It may also have `STRICTER`, from a pattern in the message
of a mismatch to the reason why that is an error though torch lets it through.
"""

import copy
import random
import re
import warnings
from dataclasses import replace
from functools import reduce

import torch

from tests.rules.vague import vague_parts
from typednn._rules import values
from typednn._rules.op import ANY_KEYWORD
from typednn._rules.sizes import ANY_SIZE, UNKNOWN, Unknown, evaluate, symbol, symbols_in
from typednn._rules.table import evaluate as evaluate_op
from typednn._rules.values import ANY_RUN, Many, Mismatch, Named, Run, TensorValue, parse_device
from typednn.testing import Sim

NAMESPACES = {
    "torch": torch,
    "Tensor": torch.Tensor,
    "Size": torch.Size,
    "F": torch.nn.functional,
    "linalg": torch.linalg,
    "fft": torch.fft,
    "special": torch.special,
    "rnn": torch.nn.utils.rnn,
}
DTYPES = {getattr(torch, dtype.name): dtype for dtype in values.CASTS}
FLOATS = [dtype for dtype in DTYPES if dtype.is_floating_point]
# A type variable for each element type, so that equal types stay equal.
VARIABLES = {dtype: values.DTypeValue(f"E{dtype}", None, dtype.name) for dtype in values.CASTS}
NARROW = {torch.float16, torch.bfloat16, torch.float32}
# What one back end or release lacks, another may have; and no type tells of values.
NOT_A_MATTER_OF_TYPE = re.compile(
    r"not implemented for|[Uu]nsupported dtype|ZeroDivision|singular|positive-definite|cuFFT only supports"
    r"|is now removed|hardtanh on an unsigned type|logcumsumexp\(\): input dtype|target size, expected 1 but"
)
# These take positions to cut at. Like the bounds of a slice, symbolic ones are assumed to be in range.
CUTS = ("tensor_split", "hsplit", "vsplit", "dsplit")


def call(*args, **kwargs):
    return args, kwargs


class Random(random.Random):
    """Draws arguments. Within one sample most tensors share a device and an element type."""

    def begin(self):
        self.device = self.choice(["cpu", "cpu", Sim()])
        self.dtype = self.choice([torch.float32] * 6 + list(DTYPES))

    def chance(self, probability):
        return self.random() < probability

    def shape(self, low=0, high=3):
        return tuple(self.choice([1, 2, 2, 3, 3, 4, 5, 6]) for _ in range(self.randint(low, high)))

    def near(self, shape, probability=0.15):
        """The shape, or now and then one with a size changed, added or dropped."""
        shape = list(shape)
        if self.chance(probability):
            at = self.randrange(len(shape) + 1)
            shape[at : at + self.randint(0, 1)] = self.choice([[], [1], [self.randint(2, 7)], [self.randint(2, 7)]])
        return tuple(shape)

    def axis(self, shape):
        """An axis of the shape, or now and then one too far."""
        rank = max(len(shape), 1)
        return self.choice([rank, -rank - 1]) if self.chance(0.08) else self.randrange(-rank, rank)

    def tensor(self, shape=None, dtype=None, device=None, fill=None):
        """Values are in (0, 1), or 1 for integers, unless `fill` gives one. The usual dtype and device are likely."""
        shape = self.shape() if shape is None else shape
        dtype = self.choice(list(DTYPES)) if self.chance(0.08) else dtype or self.dtype
        device = device or (self.choice(["cpu", Sim()]) if self.chance(0.1) else self.device)
        if fill is None and dtype.is_floating_point:
            generator = torch.Generator().manual_seed(self.getrandbits(32))
            return (torch.rand(shape, generator=generator) * 0.8 + 0.1).to(device, dtype)
        return torch.full(shape, 1 if fill is None else fill).to(device, dtype)

    def floats(self, shape=None):
        return self.tensor(shape, self.dtype if self.dtype.is_floating_point else torch.float32)

    def indices(self, shape=None):
        return self.tensor(shape, torch.int64, fill=0)

    def maybe(self, **options):
        """A random choice of these keyword arguments."""
        return {name: value for name, value in options.items() if self.chance(0.5)}


def to_value(real):
    if isinstance(real, torch.Tensor):
        return TensorValue(parse_device(real.device.type), DTYPES.get(real.dtype), tuple(real.shape))
    if isinstance(real, list | tuple):
        return (values.Listed if isinstance(real, list) else tuple)(map(to_value, real))
    if isinstance(real, torch.dtype):
        return DTYPES.get(real, UNKNOWN)
    if isinstance(real, torch.device):
        return parse_device(str(real))
    if isinstance(real, str):
        return str.__str__(real)
    return real if real is None or real is ... or isinstance(real, int | float | slice) else UNKNOWN


def blurred_tensor(x, rng, symbols):
    shape = [symbols.get(size, size) if not rng.chance(0.2) else ANY_SIZE for size in x.shape]
    if rng.chance(0.25):
        start = rng.randint(0, len(shape))
        shape[start : rng.randint(start, len(shape))] = [ANY_RUN]
    dtype = x.dtype
    if dtype and dtype.kind == "float" and rng.chance(0.4):
        dtype = values.FLOATING if rng.chance(0.7) else VARIABLES[dtype]
    # A tensor of unknown rank on the CPU is taken not to be a scalar.
    device = None if rng.chance(0.2) or (not x.shape and shape) else x.device
    return TensorValue(device, None if rng.chance(0.2) else dtype, tuple(shape))


def blurred_sequence(items, rng, symbols):
    if items and all(isinstance(item, TensorValue) for item in items) and rng.chance(0.15):
        item = reduce(values.shared_tensor, items)
        return Many(item if values.has_rank(item.shape) else replace(item, device=None))
    # An empty `list[int]` would make a tensor of floats, which no code that builds indices expects.
    if items and all(type(item) is int for item in items) and rng.chance(0.2):
        # A `list[int]`, a `list[Any]`, or a display with a starred item.
        cut = rng.randint(0, len(items))
        return rng.choice([type(items)(values.ANY_SHAPE), Many(UNKNOWN), type(items)((*items[:cut], ANY_RUN))])
    return type(items)(blurred(item, rng, symbols) for item in items)


def blurred(value, rng, symbols):
    """The value as a checker might see it. Sizes other than 1 may become symbols, the same for equal sizes."""
    if rng.chance(0.05):
        return UNKNOWN
    if isinstance(value, TensorValue):
        return blurred_tensor(value, rng, symbols)
    if isinstance(value, tuple):
        return blurred_sequence(value, rng, symbols)
    if isinstance(value, slice):
        return slice(*(blurred(part, rng, {}) for part in (value.start, value.stop, value.step)))
    if isinstance(value, int | float | str) and rng.chance(0.12):
        return Unknown(type(value).__name__)
    return symbols.get(value, value) if type(value) is int and rng.chance(0.5) else value


def check_answer(result, real, sizes):
    """The same for a result that holds no tensor."""
    if isinstance(result, Unknown):
        assert result.kind in ("any", type(real).__name__), f"torch gives {real!r}"
    elif isinstance(result, Many):
        for item in real:
            check_answer(result.item, item, sizes)
    elif isinstance(real, torch.Size):
        check_shape(result, real, sizes)
    elif not isinstance(result, TensorValue):
        truth = to_value(real)
        vague = [values.FLOATING] * (real in FLOATS) + [values.CUDA] * (str(real).startswith("cuda"))
        assert evaluate(result, sizes) in (truth, VARIABLES.get(truth), *vague), f"torch gives {real!r}"


def check_shape(result, real, sizes):
    shape = [size if isinstance(size, Run) else evaluate(size, sizes) for size in result]
    if ANY_RUN in shape:
        at = shape.index(ANY_RUN)
        shape[at : at + 1] = [ANY_SIZE] * (len(real) - len(shape) + 1)
    assert len(shape) == len(real), f"torch gives {real}"
    assert all(isinstance(a, Unknown) or a == b for a, b in zip(shape, real, strict=True)), f"torch gives {real}"


def check_true(result, real, sizes):
    """Fails if the rule's result says anything false of the real one."""
    if not tensors_in(real):
        return check_answer(result, real, sizes)
    if not isinstance(real, torch.Tensor):
        assert not isinstance(result, TensorValue), "one tensor, but torch gives several"
        parts = [result.item] * len(real) if isinstance(result, Many) else result
        assert len(parts) == len(real), f"{len(parts)} results, but torch gives {len(real)}"
        for field, item in zip(result.fields, real, strict=True) if isinstance(result, Named) else ():
            assert getattr(real, field) is item
        for part, item in zip(parts, real, strict=True):
            check_true(part, item, sizes)
        return
    assert isinstance(result, TensorValue), "several results, but torch gives one tensor"
    truth = to_value(real)
    assert result.device in (None, truth.device), f"torch gives {truth}"
    dtypes = (None, truth.dtype, VARIABLES.get(truth.dtype), values.FLOATING if real.is_floating_point() else None)
    assert result.dtype in dtypes, f"torch gives {real.dtype}"
    check_shape(result.shape, real.shape, sizes)


def check_exact(name, result, real):
    """Fails if the rule, which was told everything, does not know all of the result."""
    if not tensors_in(real):
        read = name.endswith(("item", "tolist"))
        assert read or not isinstance(result, Unknown), "lost the answer"
        return
    excused = vague_parts(name)
    assert "shape" in excused or len(tensors_in(result)) == len(tensors_in(real)), "lost the number of results"
    for told, truth in zip(tensors_in(result), tensors_in(to_value(real)), strict=False):
        if "size" in excused and told.shape.count(ANY_SIZE) == 1:
            told = replace(told, shape=truth.shape)
        for part in {"device", "dtype", "shape"} - excused:
            assert getattr(told, part) == getattr(truth, part), (
                f"lost the {part}: {describe(told)} for {describe(truth)}"
            )
        assert "rank" in excused or values.has_rank(told.shape), "lost the rank"


def tensors_in(value):
    if isinstance(value, torch.Tensor | TensorValue):
        return [value]
    return [tensor for item in value for tensor in tensors_in(item)] if isinstance(value, tuple | list) else []


def run_torch(name, args, kwargs):
    namespace, _, short = name.partition(".")
    target = getattr(NAMESPACES[namespace], short)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            # In-place ops must not change what the rule is shown.
            args, kwargs = copy.deepcopy((args, kwargs))
            return (target(*args, **kwargs) if callable(target) else target.__get__(*args)), None
        except (RuntimeError, IndexError, ValueError, TypeError, AssertionError) as error:
            return None, error


def run_rule(name, args, kwargs):
    try:
        return *evaluate_op(name, args, kwargs), None
    except Mismatch as mismatch:
        assert "\n" not in str(mismatch) and "; " in str(mismatch), f"a message needs a fix after '; ': {mismatch}"
        return None, False, mismatch


def check_sample(name, args, kwargs, rng, stricter):
    """Returns whether torch and the rule accepted the call."""
    real, error = run_torch(name, args, kwargs)
    shown, named = to_value(args), {key: to_value(value) for key, value in kwargs.items()}
    result, whole, mismatch = run_rule(name, shown, named)
    if error is not None:
        # Autocast lets 16 and 32 bits meet, so the rules do too.
        dtypes = {tensor.dtype for tensor in tensors_in([*args, *kwargs.values()])}
        excused = len(dtypes & NARROW) > 1 or NOT_A_MATTER_OF_TYPE.search(f"{type(error).__name__} {error}")
        assert mismatch is not None or excused, f"no mismatch, but torch raises {error!r}"
        return False
    if mismatch is not None:
        assert any(re.search(pattern, str(mismatch)) for pattern in stricter), f"false alarm: {mismatch}"
        return False
    assert whole or not tensors_in(real), "no form of the op takes these arguments"
    check_true(result, real, {})
    for _ in range(3):
        check_blurred(name, shown, named, real, rng)
    check_exact(name, result, real)
    return True


def check_blurred(name, args, kwargs, real, rng):
    """Knowing less must never give an error or a false result. Only a symbol may clash with a literal."""
    symbols = {size: symbol(f"S{size}") for size in range(2, 13)} if rng.chance(0.3) else {}
    sizes = {item: size for size, formula in symbols.items() for item in symbols_in(formula)}
    # What is starred in a call of `view` is taken for sizes, not for a dtype.
    may_be_starred = len(args) > 1 and (name != "Tensor.view" or isinstance(args[1], int | tuple))
    args = [blurred(value, rng, {} if at and name.endswith(CUTS) else symbols) for at, value in enumerate(args)]
    kwargs = {key: blurred(value, rng, symbols) for key, value in kwargs.items()}
    if may_be_starred and rng.chance(0.05):
        args[rng.randrange(1, len(args)) :] = [ANY_RUN]
    if rng.chance(0.05):
        kwargs = {ANY_KEYWORD: None}
    try:
        result, whole, mismatch = run_rule(name, args, kwargs)
        assert mismatch is None or (symbols and mismatch.part == "shape"), f"false alarm: {mismatch}"
        for part in [] if mismatch else [real] if whole else tensors_in(real):
            check_true(result, part, sizes)
    except Exception as error:
        error.add_note(f"seen as {describe(args)} {describe(kwargs)}")
        raise


def describe(value):
    if isinstance(value, torch.Tensor):
        return f"<{value.device.type} {str(value.dtype)[6:]} {tuple(value.shape)}>"
    if isinstance(value, TensorValue):
        return f"<{value.device} {value.dtype} {values.show(value.shape)}>"
    if isinstance(value, dict):
        return " ".join(f"{key}={describe(item)}" for key, item in value.items())
    return f"[{', '.join(map(describe, value))}]" if isinstance(value, tuple | list) else repr(value)


def check_op(name, draw, stricter, rounds):
    rng = Random(name)
    accepted = 0
    for _ in range(rounds):
        rng.begin()
        args, kwargs = draw(rng)
        try:
            accepted += check_sample(name, args, kwargs, rng, stricter)
        except Exception as error:
            error.add_note(f"{name} {describe(args)} {describe(kwargs)}")
            raise
    assert accepted, "torch accepted no sample"
