import torch

from tests.rules.harness import DTYPES, call
from typednn._rules.ops.conversions import OPS


def named(names):
    return [name for name in OPS if name.partition(".")[2] in names.split()]


def alone(rng):
    return call(rng.tensor())


def copy(rng):
    x = rng.tensor()
    return call(x, rng.tensor(rng.near(x.shape[rng.randint(0, 1) :], 0.4)), **rng.maybe(non_blocking=False))


def fill(rng):
    x = rng.tensor()
    return call(x, rng.tensor(rng.near((), 0.3), device=rng.choice(["cpu", x.device])) if rng.chance(0.6) else 1)


def bernoulli(rng):
    x = rng.tensor()
    return call(x, torch.full(rng.near(x.shape, 0.3), 0.5, device=x.device) if rng.chance(0.6) else 0.5)


def normal(rng):
    mean = rng.floats()
    std = torch.ones(rng.near(mean.shape, 0.3), dtype=mean.dtype, device=mean.device)
    sized = call(0.0, 1.0, size=rng.shape(), **rng.maybe(dtype=torch.float64, device=rng.device))
    return rng.choice([call(mean, std), call(mean), call(0.0, std), call(mean=mean, std=2.0), sized])


def numpy(rng):
    return call(torch.ones(rng.shape(), device=rng.device), **rng.maybe(force=True))


def to(rng):
    device, dtype = rng.choice(["cpu", rng.device, torch.device("cpu")]), rng.choice(list(DTYPES))
    forms = [
        call(device),
        call(dtype),
        call(device, dtype),
        call(rng.tensor()),
        call(**rng.maybe(device=device, dtype=dtype)),
    ]
    args, kwargs = rng.choice(forms)
    return call(rng.tensor(), *args, **kwargs, **rng.maybe(non_blocking=False))


def with_gradient(rng):
    x = rng.floats()
    x.grad = torch.zeros_like(x)
    return call(x)


SAMPLES = [
    (named("half bfloat16 float double byte int long bool char short cfloat cdouble"), alone),
    (named("clone contiguous"), lambda rng: call(rng.tensor(), **rng.maybe(memory_format=torch.contiguous_format))),
    (named("detach detach_ zero_ conj resolve_conj resolve_neg bernoulli poisson"), alone),
    (named("cauchy_ exponential_ log_normal_ normal_ uniform_"), lambda rng: call(rng.floats())),
    (named("random_ uniform_ normal_"), lambda rng: call(rng.floats(), 0, 2)),
    (named("geometric_"), lambda rng: call(rng.floats(), p=0.5)),
    (named("type"), lambda rng: call(rng.tensor(), rng.choice(list(DTYPES)))),
    (named("type_as"), lambda rng: call(rng.tensor(), rng.tensor(dtype=torch.float64, device="cpu"))),
    (named("requires_grad_"), lambda rng: call(rng.tensor(), **rng.maybe(requires_grad=rng.chance(0.5)))),
    (named("copy_"), copy),
    (named("fill_"), fill),
    (named("bernoulli_"), bernoulli),
    (
        named("multinomial"),
        lambda rng: call(rng.tensor(), num_samples=rng.randint(1, 4), **rng.maybe(replacement=True)),
    ),
    (named("normal"), normal),
    (named("numpy"), numpy),
    (named("to"), to),
    (named("cpu data"), alone),
    (named("grad"), with_gradient),
    (named("device"), lambda rng: rng.choice([call("cpu"), call("cuda:1"), call("cuda", 0), call(type="mps")])),
]
