import torch

from tests.rules.harness import call


def both(name):
    return [f"torch.{name}", f"Tensor.{name}"]


def isin(rng):
    x = torch.ones(rng.shape(1, 3), device=rng.device)
    return call(x, 1 if rng.chance(0.3) else torch.ones(3, device=rng.device), **rng.maybe(invert=True))


def diff(rng):
    x = rng.tensor()
    return call(x, **rng.maybe(n=rng.randint(0, 3), dim=rng.axis(x.shape), prepend=x))


def dist(rng):
    x, y = (torch.ones(rng.near((2, 3), 0.3), dtype=rng.choice([torch.float32, torch.float64])) for _ in range(2))
    return call(x.to(rng.device), y.to(rng.choice([rng.device, "cpu"])), **rng.maybe(p=1))


def renorm(rng):
    x = rng.tensor()
    return call(x, 2, dim=rng.axis(x.shape), maxnorm=1)


SAMPLES = [
    (both("histc"), lambda rng: call(rng.floats(), **rng.maybe(bins=4))),
    (["torch.isin"], isin),
    (both("diff"), diff),
    (both("dist"), dist),
    ([*both("renorm"), "Tensor.renorm_"], renorm),
]
