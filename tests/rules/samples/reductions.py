import torch

from tests.rules.harness import call
from typednn._rules.ops.reductions import OPS


def named(names):
    return [name for name in OPS if name.partition(".")[2].rstrip("_") in names.split()]


def axes(rng, x):
    return [rng.axis(x.shape) for _ in range(rng.randint(1, 2))] if rng.chance(0.4) else rng.axis(x.shape)


def one_axis(rng, x):
    return rng.axis(x.shape)


def over(pick, *args, whole=True, keeps=True, **options):
    """Draws `op(x, *args, dim, keepdim)`, where `whole` says that the op also works without `dim`."""

    def draw(rng):
        x = rng.tensor(rng.shape(0, 4))
        settings = rng.maybe(**{name: rng.choice(choices) for name, choices in options.items()})
        if whole and rng.chance(0.25):
            return call(x, *args, **settings)
        settings |= rng.maybe(keepdim=rng.chance(0.7)) if keeps else {}
        dim = pick(rng, x)
        return call(x, *args, dim, **settings) if rng.chance(0.5) else call(x, *args, dim=dim, **settings)

    return draw


def scan(**options):
    return over(one_axis, whole=False, keeps=False, **options)


def all_kept(rng):
    return call(rng.floats(), dim=None, keepdim=True)


def bounds(rng):
    x = rng.tensor()
    return call(x, **rng.maybe(dim=rng.axis(x.shape), keepdim=True))


def pair(rng):
    x = rng.tensor()
    y = rng.tensor(rng.near(x.shape[rng.randint(0, 1) :], 0.3))
    return call(x, y) if rng.chance(0.7) else call(x, other=y)


def ranked(rng):
    x = rng.tensor()
    return call(x, rng.randint(0, 3), **rng.maybe(dim=rng.axis(x.shape)))


def quantile(rng):
    x = torch.ones(rng.shape(), dtype=rng.choice([torch.float32, torch.float64, torch.int64]), device=rng.device)
    q = torch.full((3,), 0.5, dtype=x.dtype, device=x.device) if rng.chance(0.5) else 0.5
    return call(x, q, **rng.maybe(dim=rng.axis(x.shape), keepdim=True))


WIDE = [torch.float64]
SAMPLES = [
    (named("sum nansum"), over(axes, dtype=[torch.float64, torch.float32])),
    (named("mean nanmean"), over(axes, dtype=WIDE)),
    (named("prod"), over(one_axis, dtype=WIDE)),
    (named("amax amin any all"), over(axes)),
    (named("argmax argmin max min median nanmedian mode"), over(one_axis)),
    (named("sum mean argmax std norm"), all_kept),
    (named("max min"), pair),
    (named("aminmax"), bounds),
    (named("count_nonzero"), over(axes, keeps=False)),
    (named("logsumexp"), over(axes, whole=False)),
    (named("std var std_mean var_mean"), over(axes, correction=[0])),
    (named("std var std_mean var_mean"), over(axes, unbiased=[False])),
    (named("std var"), lambda rng: call(rng.tensor(), False)),
    (named("norm"), over(axes, 2, dtype=WIDE)),
    (named("quantile nanquantile"), quantile),
    (named("topk kthvalue"), ranked),
    (named("kthvalue"), over(one_axis, 1)),
    (named("sort argsort"), over(one_axis, keeps=False, descending=[True])),
    (named("msort"), lambda rng: call(rng.tensor())),
    (["torch.cumsum", "Tensor.cumsum", "torch.cumprod", "Tensor.cumprod"], scan(dtype=WIDE)),
    (["Tensor.cumsum_", "Tensor.cumprod_", *named("cummax cummin logcumsumexp")], scan()),
    (named("softmax log_softmax"), scan(dtype=WIDE)),
]
