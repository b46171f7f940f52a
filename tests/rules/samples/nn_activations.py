import torch

from tests.rules.harness import call


def names(prefix, listed):
    return [f"{prefix}.{name}" for name in listed.split()]


def both(listed):
    return names("F", listed) + names("torch", listed)


def along(rng):
    shape = rng.shape(1)
    return call(rng.floats(shape), dim=rng.axis(shape))


def softmax(rng):
    args, kwargs = along(rng)
    return call(*args, **kwargs, **rng.maybe(dtype=torch.float64))


def prelu(rng):
    shape = rng.shape(2, 4)
    return call(rng.floats(shape), rng.floats((rng.choice([1, shape[1], shape[1], 7]),)))


def channels(rng):
    shape = (*rng.shape(1, 2), *[2] * rng.randint(0, 2)) if rng.chance(0.1) else (*rng.shape(2, 3), 2)
    size = shape[min(1, len(shape) - 1)]
    x = rng.floats(shape)
    return x, lambda: rng.tensor((size + rng.chance(0.08),), x.dtype)


def batch_norm(rng):
    x, vector = channels(rng)
    return call(x, vector(), vector(), **rng.maybe(weight=vector(), bias=vector()))


def low_level_norm(rng):
    x, vector = channels(rng)
    mean, variance = (vector().to(x.dtype) for _ in range(2))
    return call(x, vector(), vector(), mean, variance, False, 0.1, 1e-5, False)


def instance_norm(rng):
    x = rng.floats((*rng.shape(2, 3), 2))
    return call(x, **rng.maybe(weight=rng.tensor((x.shape[1] + rng.chance(0.1),), x.dtype)))


def group_norm(rng):
    x = rng.floats((2, *rng.shape(1, 2), 2))
    weight = rng.tensor((x.shape[1] + rng.chance(0.1),), x.dtype)
    return call(x, rng.choice([1, 2, 3]), **rng.maybe(weight=weight))


def layer_norm(rng):
    shape = rng.shape(1, 4)
    last = rng.near(shape[-rng.randint(1, 2) :]) or (2,)
    x = rng.floats(shape)
    return call(x, last, **rng.maybe(weight=rng.tensor(rng.near(last), x.dtype)))


SAMPLES = [
    (
        names(
            "F", "elu elu_ gelu silu mish leaky_relu leaky_relu_ hardsigmoid hardswish softplus softshrink logsigmoid"
        )
        + both("selu selu_ celu celu_ rrelu rrelu_ hardshrink")
        + ["Tensor.hardshrink"]
        + names("F", "relu relu_ relu6 hardtanh hardtanh_ sigmoid tanh softsign tanhshrink"),
        lambda rng: call(rng.tensor()),
    ),
    (both("threshold threshold_"), lambda rng: call(rng.tensor(), 0, 1)),
    (names("F", "softmax softmin log_softmax"), softmax),
    (names("F", "gumbel_softmax glu normalize"), along),
    (both("prelu"), prelu),
    (
        names("F", "dropout alpha_dropout feature_alpha_dropout dropout1d dropout2d dropout3d"),
        lambda rng: call(rng.floats(rng.shape(2, 3)), 0.5, **rng.maybe(training=rng.chance(0.5))),
    ),
    (
        names("torch", "dropout dropout_ alpha_dropout alpha_dropout_ feature_dropout feature_alpha_dropout"),
        lambda rng: call(rng.floats(rng.shape(2, 3)), 0.5, rng.chance(0.5)),
    ),
    (["F.batch_norm"], batch_norm),
    (["F.instance_norm"], instance_norm),
    (names("torch", "batch_norm instance_norm"), low_level_norm),
    (both("group_norm"), group_norm),
    (both("layer_norm rms_norm"), layer_norm),
    (["F.local_response_norm"], lambda rng: call(rng.floats(rng.shape(2, 4)), 2)),
    (both("channel_shuffle"), lambda rng: call(rng.tensor(rng.shape(2, 4)), rng.choice([1, 2, 3]))),
]
