import numpy
import torch

from tests.rules.harness import DTYPES, call


def in_torch(names):
    return [f"torch.{name}" for name in names.split()]


def options(rng, dtypes=(torch.float64, torch.float32)):
    return rng.maybe(dtype=rng.choice(dtypes), device=rng.device)


def size(rng):
    return (2, -1) if rng.chance(0.1) else rng.shape()


def sizes(rng, *before):
    shape = size(rng)
    forms = [call(*before, shape), call(*before, list(shape)), call(*before, size=shape)]
    args, kwargs = rng.choice([*forms, call(*before, *shape)] if shape else forms)
    return args, kwargs | options(rng)


def number(rng):
    return rng.choice([2, 0.5, True])


def count(rng):
    return -1 if rng.chance(0.1) else rng.randint(0, 5)


def data(rng):
    def nested(shape):
        return [nested(shape[1:]) for _ in range(shape[0])] if shape else number(rng)

    return rng.tensor() if rng.chance(0.2) else [] if rng.chance(0.1) else nested(rng.shape(0, 2))


def from_data(rng):
    return call(data(rng), **options(rng, list(DTYPES)))


def randint(rng):
    bounds = rng.choice([(5,), (1, 5)])
    named = rng.choice([{"high": 5}, {"low": 1, "high": 5}])
    args, kwargs = rng.choice([call(*bounds, size(rng)), call(*bounds, size=size(rng)), call(**named, size=size(rng))])
    return args, kwargs | options(rng)


def arange(rng):
    start, end, step = rng.choice([(0, 7, 2), (1, 7, 3), (5, -1, -2), (3, 3, 1), (0, 2.5, 1), (0, 3, 0.5), (4, 1, 1)])
    forms = [call(end if end > 0 else 1), call(start, end, step), call(start=start, end=end, step=step)]
    args, kwargs = rng.choice([*forms, call(start, end=end, step=step), call(end=4), call(1, 4)])
    return args, kwargs | options(rng)


def like(*args, **kwargs):
    return lambda rng: call(rng.floats(), *args, **kwargs, **options(rng))


def triangle(rng):
    return call(
        rng.randint(0, 4), rng.randint(0, 4), **rng.maybe(offset=rng.randint(-3, 3)), **options(rng, [torch.int32])
    )


def strided(rng):
    shape = rng.shape()
    return call(shape, (1,) * len(shape), **options(rng))


def new_strided(rng):
    args, kwargs = strided(rng)
    return (rng.tensor(), *args), kwargs


SAMPLES = [
    (in_torch("zeros ones empty rand randn"), sizes),
    (["Tensor.new_zeros", "Tensor.new_ones", "Tensor.new_empty"], lambda rng: sizes(rng, rng.tensor())),
    (in_torch("zeros_like ones_like empty_like rand_like randn_like"), like()),
    (in_torch("full"), lambda rng: call(size(rng), fill_value=number(rng), **options(rng))),
    (in_torch("full_like"), like(fill_value=2)),
    (["Tensor.new_full"], lambda rng: call(rng.tensor(), size(rng), fill_value=1, **options(rng))),
    (["Tensor.new_tensor"], lambda rng: call(rng.floats(), data(rng), **options(rng))),
    (in_torch("tensor as_tensor asarray"), from_data),
    (in_torch("scalar_tensor"), lambda rng: call(number(rng), **options(rng))),
    (in_torch("from_numpy"), lambda rng: call(numpy.zeros(rng.shape()))),
    (in_torch("randint"), randint),
    (in_torch("randint_like"), like(2)),
    (in_torch("randint_like"), like(low=0, high=2)),
    (in_torch("randperm"), lambda rng: call(n=count(rng), **options(rng))),
    (in_torch("arange"), arange),
    (in_torch("linspace logspace"), lambda rng: call(0, 1, steps=count(rng), **options(rng))),
    (in_torch("eye"), lambda rng: call(count(rng), **rng.maybe(m=count(rng)), **options(rng))),
    (
        in_torch("bartlett_window blackman_window hamming_window hann_window kaiser_window"),
        lambda rng: call(count(rng), **rng.maybe(periodic=False), **options(rng)),
    ),
    (in_torch("tril_indices triu_indices"), triangle),
    (in_torch("empty_strided"), strided),
    (["Tensor.new_empty_strided"], new_strided),
]
