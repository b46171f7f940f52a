from tests.rules.harness import call
from typednn._rules.ops.queries import OPS


def size(rng):
    x = rng.tensor()
    return rng.choice([call(x), call(x, rng.axis(x.shape)), call(x, dim=rng.axis(x.shape))])


def indexed(rng):
    shape = rng.tensor().shape
    bounds = (rng.choice([None, rng.randint(-3, 3)]) for _ in range(2))
    return call(shape, rng.choice([rng.axis(shape), slice(*bounds)]))


WITH_ARGUMENTS = [
    (["Tensor.size"], size),
    (["Size.__getitem__"], indexed),
    (["Tensor.item"], lambda rng: call(rng.tensor(rng.near(rng.choice([(), (1,), (1, 1)]), 0.5)))),
]
ALONE = sorted(OPS.keys() - {name for names, _ in WITH_ARGUMENTS for name in names})
SAMPLES = [*WITH_ARGUMENTS, (ALONE, lambda rng: call(rng.tensor()))]
