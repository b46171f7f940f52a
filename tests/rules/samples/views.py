import math

import torch

from tests.rules.harness import call


def both(names):
    return [f"{prefix}.{name}" for name in names.split() for prefix in ("torch", "Tensor")]


def on_tensor(arguments, low=0, high=4):
    """Draws a tensor, and then the other arguments from its shape."""

    def draw(r):
        shape = r.shape(low, high)
        args, kwargs = arguments(r, shape)
        return call(r.tensor(shape), *args, **kwargs)

    return draw


def regrouped(r, shape, infer=True):
    cut = r.randint(0, len(shape))
    sizes = r.sample([math.prod(shape[:cut]), *shape[cut:]], len(shape) - cut + 1)
    if infer and r.chance(0.6):
        sizes[r.randrange(len(sizes))] = -1
    return r.near(sizes, 0.3)


def spread(r, sizes):
    return call(*sizes) if sizes and r.chance(0.5) else call(sizes)


def view(r):
    if r.chance(0.2):
        x, dtype = r.tensor((*r.shape(0, 2), 8)), r.choice([torch.int32, torch.uint8, torch.float64, torch.uint8])
        return call(x, dtype) if r.chance(0.7) else call(x, dtype=dtype)
    return on_tensor(lambda r, s: spread(r, regrouped(r, s)))(r)


def unflatten(r, shape):
    dim = r.axis(shape)
    return call(dim, regrouped(r, (shape[dim % len(shape)],)))


def grown(r, shape, keep=(-1,)):
    sizes = [r.randint(1, 4) if size == 1 else r.choice([size, *keep]) for size in shape]
    return r.near((*r.shape(0, 1), *sizes), 0.3)


def order(r, shape):
    dims = [dim - r.choice([0, len(shape)]) for dim in r.sample(range(len(shape)), len(shape))]
    return r.near(dims, 0.2)


def axes(r, shape, count=2):
    return tuple(r.axis(shape) for _ in range(count))


def movedim(r, shape):
    return call(*axes(r, shape)) if r.chance(0.6) else call(axes(r, shape), axes(r, shape, r.choice([1, 2, 2, 2])))


def squeeze(r):
    shape = tuple(r.choice([1, 1, 2, 3]) for _ in range(r.randint(0, 4)))
    x = r.tensor(shape)
    return r.choice([call(x), call(x, r.axis(shape)), call(x, dim=r.axis(shape)), call(x, axes(r, shape))])


def interleave(r, shape):
    if r.chance(0.6):
        return call(r.randint(-1, 3), **r.maybe(dim=r.axis(shape)))
    return call(r.tensor(r.near(shape[:1], 0.3), torch.int64), dim=0)


def roll(r, shape):
    return r.choice([call(2), call(1, r.axis(shape)), call((1, 2), dims=axes(r, shape)), call((1, 2), 0)])


def grid(r):
    tensors = [r.tensor(r.near(r.shape(0, 1))) for _ in range(r.randint(2, 3))]
    return call(*(tensors if r.chance(0.6) else [tensors]), **r.maybe(indexing=r.choice(["ij", "xy"])))


def broadcastable(r):
    shape = r.shape()
    return call(*(r.tensor(r.near(shape[r.randint(0, 1) :], 0.3)) for _ in range(r.randint(1, 3))))


def diagonal(r, shape):
    return call(**r.maybe(offset=r.randint(-3, 3), dim1=r.axis(shape), dim2=r.axis(shape)))


ALONE = on_tensor(lambda r, s: call(), high=3)

SAMPLES = [
    (["Tensor.view"], view),
    (both("reshape"), on_tensor(lambda r, s: call(regrouped(r, s)))),
    (["Tensor.view_as", "Tensor.reshape_as"], on_tensor(lambda r, s: call(r.tensor(regrouped(r, s, infer=False))))),
    (both("flatten"), on_tensor(lambda r, s: call(**r.maybe(start_dim=r.axis(s), end_dim=r.axis(s))))),
    (both("unflatten"), on_tensor(unflatten, low=1)),
    ([*both("squeeze"), "Tensor.squeeze_"], squeeze),
    ([*both("unsqueeze"), "Tensor.unsqueeze_"], on_tensor(lambda r, s: call(r.axis((*s, 1))))),
    ([f"torch.atleast_{rank}d" for rank in (1, 2, 3)], lambda r: call(*(r.tensor() for _ in range(r.randint(1, 2))))),
    (["torch.broadcast_tensors"], broadcastable),
    (["torch.meshgrid"], grid),
    (
        [*both("transpose swapdims swapaxes"), "Tensor.transpose_", "Tensor.swapdims_", "Tensor.swapaxes_"],
        on_tensor(lambda r, s: call(*axes(r, s))),
    ),
    (both("ravel t adjoint flipud fliplr"), ALONE),
    ([f"Tensor.{name}" for name in ("t_", "T", "H", "mT", "mH", "real")], ALONE),
    (["torch.permute"], on_tensor(lambda r, s: call(dims=order(r, s)))),
    (["Tensor.permute"], on_tensor(lambda r, s: spread(r, order(r, s)))),
    (both("movedim moveaxis"), on_tensor(movedim, low=1)),
    (both("flip"), on_tensor(lambda r, s: call(axes(r, s, r.randint(1, 2))))),
    (both("roll"), on_tensor(roll, low=1)),
    (both("rot90"), on_tensor(lambda r, s: call(**r.maybe(k=r.randint(-3, 3), dims=axes(r, s))))),
    ([*both("tril triu"), "Tensor.tril_", "Tensor.triu_"], on_tensor(lambda r, s: call(**r.maybe(diagonal=1)))),
    (both("diagonal diag_embed"), on_tensor(diagonal, low=1)),
    (both("diag diagflat"), on_tensor(lambda r, s: call(r.randint(-3, 3)), high=3)),
    (["Tensor.expand"], on_tensor(lambda r, s: spread(r, grown(r, s)))),
    (both("broadcast_to"), on_tensor(lambda r, s: call(grown(r, s)))),
    (["Tensor.expand_as"], on_tensor(lambda r, s: call(r.tensor(grown(r, s, keep=()))))),
    (["Tensor.repeat"], on_tensor(lambda r, s: spread(r, r.shape(1, 4)), high=2)),
    (both("tile"), on_tensor(lambda r, s: call(r.shape(1, 3)), high=3)),
    (both("repeat_interleave"), on_tensor(interleave, low=1)),
    (both("narrow narrow_copy"), on_tensor(lambda r, s: call(r.axis(s), r.randint(-3, 2), r.randint(0, 3)))),
    (both("select"), on_tensor(lambda r, s: call(r.axis(s), r.randint(-3, 3)))),
    (["Tensor.unfold"], on_tensor(lambda r, s: call(r.axis(s), r.randint(1, 3), r.randint(0, 3)), low=1)),
]
