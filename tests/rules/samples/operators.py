from tests.rules.harness import call
from typednn._rules.ops.operators import OPS

UNARY = [f"Tensor.__{name}__" for name in ("neg", "pos", "abs", "invert")]
PRODUCTS = ["Tensor.__matmul__", "Tensor.__rmatmul__"]


def operands(rng):
    x = rng.tensor()
    return call(x, rng.tensor(rng.near(x.shape[rng.randint(0, 1) :], 0.3)) if rng.chance(0.7) else rng.choice([2, 0.5]))


def matrices(rng):
    rows, columns = rng.shape(2, 2)
    return call(rng.tensor((rows, columns)), rng.tensor(rng.near((columns, rows))))


SAMPLES = [
    (UNARY, lambda rng: call(rng.tensor())),
    (PRODUCTS, matrices),
    (sorted(OPS.keys() - {*UNARY, *PRODUCTS}), operands),
]
