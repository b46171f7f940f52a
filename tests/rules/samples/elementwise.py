import torch

from tests.rules.harness import DTYPES, call
from typednn._rules.ops.elementwise import OPS


def named(names):
    """Every form of these ops: function, method and in place."""
    return [name for name in OPS if name.partition(".")[2].rstrip("_") in names.split()]


def shapes(rng, count):
    """Shapes that mostly broadcast, and mostly to the first."""
    full = rng.shape()
    parts = [full[rng.randint(0, len(full)) :] for _ in range(count)]
    drawn = [rng.near([1 if rng.chance(0.2) else size for size in part]) for part in parts]
    return [full, *drawn[1:]] if rng.chance(0.7) else drawn


def tensors(rng, count, dtypes=tuple(DTYPES)):
    return [rng.tensor(shape, rng.choice(dtypes) if rng.chance(0.4) else None) for shape in shapes(rng, count)]


def with_axes(operands, count):
    """Back ends differ on whether the first operands of some ops may be CPU scalars, so these are not."""
    return [torch.atleast_1d(x) for x in operands[:count]] + operands[count:]


def number(rng):
    return rng.choice([2, 0.5])


def unary(rng):
    return call(*tensors(rng, 1))


def unary_with(*args, **options):
    return lambda rng: call(*tensors(rng, 1), *args, **rng.maybe(**options))


def two_tensors(rng):
    return call(*tensors(rng, 2))


def binary(second="other", **options):
    def draw(rng):
        x, y = tensors(rng, 2)
        y = number(rng) if rng.chance(0.3) else y
        settings = rng.maybe(**{name: rng.choice(choices) for name, choices in options.items()})
        return call(x, y, **settings) if rng.chance(0.8) else call(x, **{second: y}, **settings)

    return draw


def reflected(rng):
    return call(number(rng), *tensors(rng, 1))


def integers(count):
    def draw(rng):
        rng.dtype = rng.choice([torch.int64, torch.int32, torch.uint8, torch.bool])
        return call(*tensors(rng, count))

    return draw


def bits_and_number(rng):
    rng.dtype = rng.choice([torch.int64, torch.uint8, torch.bool])
    return call(*tensors(rng, 1), rng.choice([1, True]))


def clamp(rng):
    x, low, high = tensors(rng, 3)
    low, high = (number(rng), number(rng)) if rng.chance(0.5) else (low, high)
    return rng.choice([call(x, low), call(x, low, high), call(x, max=high), call(x, min=low, max=None)])


def lerp(rng):
    x, end, weight = with_axes([rng.floats(shape) for shape in shapes(rng, 3)], 2)
    return call(x, end, weight if rng.chance(0.6) else 0.5)


def selection(rng):
    first, mask, second = shapes(rng, 3)
    x, y = (rng.tensor(shape, rng.choice(list(DTYPES))) for shape in (first, second))
    return x, rng.tensor(mask, torch.bool), y


def where(rng):
    x, mask, y = selection(rng)
    if rng.chance(0.2):
        return call(mask)
    return call(mask, *(number(rng) if rng.chance(0.3) else side for side in (x, y)))


def masked_fill(rng):
    x, mask, _ = selection(rng)
    return call(x, mask, value=rng.tensor(rng.near(())) if rng.chance(0.4) else 0)


def multigamma(rng):
    return call(rng.tensor(fill=3), 2)


def polynomial(rng):
    return call(*tensors(rng, 1), n=2) if rng.chance(0.3) else two_tensors(rng)


SAMPLES = [
    (named("round"), lambda rng: call(rng.floats(), decimals=1) if rng.chance(0.3) else unary(rng)),
    (named("logit"), unary_with(eps=0.1)),
    (named("nan_to_num"), unary_with(nan=0.0, posinf=1.0, neginf=-1.0)),
    (named("mvlgamma multigammaln"), multigamma),
    (["torch.polygamma", "special.polygamma"], lambda rng: call(1, rng.tensor())),
    (["Tensor.polygamma", "Tensor.polygamma_"], unary_with(1)),
    (named("bitwise_not"), integers(1)),
    (named("add sub subtract rsub"), binary(alpha=[2])),
    (named("mul multiply floor_divide fmod remainder true_divide copysign xlogy xlog1py zeta"), binary()),
    (named("eq ne lt le gt ge not_equal less less_equal greater greater_equal"), binary()),
    (named("div divide"), binary(rounding_mode=[None, "floor", "trunc"])),
    (named("pow float_power"), binary("exponent")),
    ([f"torch.{name}" for name in ("add", "sub", "mul", "true_divide", "floor_divide", "remainder", "pow")], reflected),
    (named("gcd lcm bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"), integers(2)),
    (named("bitwise_and bitwise_or bitwise_xor"), bits_and_number),
    (named("hypot nextafter igamma igammac gammainc gammaincc atan2 arctan2 heaviside isclose"), two_tensors),
    (named("maximum minimum fmax fmin logaddexp logaddexp2 logical_and logical_or logical_xor"), two_tensors),
    (named("clamp clip"), clamp),
    (named("clamp_min"), binary("min")),
    (named("clamp_max"), binary("max")),
    (named("lerp"), lerp),
    (named("ldexp"), lambda rng: call(*with_axes(tensors(rng, 2), 1))),
    (named("addcmul"), lambda rng: call(*with_axes(tensors(rng, 3), 2), **rng.maybe(value=2))),
    (named("addcdiv"), lambda rng: call(*tensors(rng, 3), **rng.maybe(value=2))),
    (["torch.where"], where),
    (["Tensor.where"], lambda rng: call(*selection(rng))),
    (named("masked_fill"), masked_fill),
    ([name for name in OPS if "polynomial" in name], polynomial),
]
SAMPLES.append((sorted(OPS.keys() - {name for names, _ in SAMPLES for name in names}), unary))
