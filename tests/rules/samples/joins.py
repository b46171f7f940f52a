from tests.rules.harness import call
from tests.rules.samples.views import both, on_tensor


def cat(r):
    shape = r.shape(0, 3)
    dim = r.axis(shape)
    tensors = []
    for _ in range(r.randint(1, 3)):
        sizes = [r.randint(1, 4) if dim in (at, at - len(shape)) else size for at, size in enumerate(shape)]
        tensors.append(r.tensor((0,) if r.chance(0.1) else r.near(sizes)))
    return r.choice([call(tensors, dim), call(tuple(tensors), dim=dim), call(tensors, axis=dim), call(tensors)])


def alike(r):
    shape = r.shape()
    return call([r.tensor(r.near(shape)) for _ in range(r.randint(1, 3))])


def stack(r):
    (tensors,), _ = alike(r)
    return call(tensors, **r.maybe(dim=r.axis((*tensors[0].shape, 1))))


def sections(r, shape):
    dim = r.axis(shape)
    length = shape[dim % len(shape)] if shape else 1
    first = r.randint(0, length)
    return call(list(r.near((first, length - first), 0.2)), dim)


def split(r, shape):
    return sections(r, shape) if r.chance(0.4) else call(r.randint(0, 4), **r.maybe(dim=r.axis(shape)))


def cuts(r):
    return r.randint(0, 4) if r.chance(0.6) else [r.randint(-3, 7) for _ in range(r.randint(1, 2))]


SAMPLES = [
    (["torch.cat", "torch.concat", "torch.concatenate"], cat),
    (["torch.stack"], stack),
    ([f"torch.{kind}stack" for kind in ("h", "v", "d", "row_", "column_")], alike),
    (both("split"), on_tensor(split)),
    (both("split_with_sizes"), on_tensor(sections)),
    (both("chunk"), on_tensor(lambda r, s: call(r.randint(0, 4), **r.maybe(dim=r.axis(s))))),
    (both("unbind"), on_tensor(lambda r, s: call(**r.maybe(dim=r.axis(s))))),
    (both("tensor_split"), on_tensor(lambda r, s: call(cuts(r), **r.maybe(dim=r.axis(s))))),
    (both("hsplit vsplit dsplit"), on_tensor(lambda r, s: call(cuts(r)))),
]
