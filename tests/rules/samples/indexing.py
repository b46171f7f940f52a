import torch

from tests.rules.harness import call
from tests.rules.samples.views import both, on_tensor


def subscript(r, shape):
    items, at, picked = [], 0, r.shape(1, 2)
    while at < len(shape) + r.chance(0.05) and not r.chance(0.2):
        kind = r.choice(["int", "slice", "slice", "slice", "none", "dots", "list", "tensor", "mask", "flag"])
        taken = 1
        if kind == "int":
            items.append(r.randint(-2, 2))
        elif kind == "slice":
            bounds = [r.choice([None, None, 1, -1, r.randint(-7, 7)]) for _ in range(2)]
            items.append(slice(*bounds, r.choice([None] * 12 + [2, 2, 3, -1])))
        elif kind == "list":
            items.append([0] * picked[-1])
        elif kind == "tensor":
            dtype = r.choice([torch.int64] * 6 + [torch.int32, torch.float32])
            index = torch.zeros(r.near(picked[r.randint(0, 1) :]), dtype=dtype)
            items.append(index.to(r.tensor(()).device))
        elif kind == "mask" and not any(isinstance(item, torch.Tensor | list) for item in items):
            taken = r.randint(1, 2)
            mask = torch.zeros(r.near(shape[at : at + taken]) or (1,), dtype=torch.bool)
            # One pick broadcasts with any other index.
            mask.view(-1)[0] = True
            items.append(mask.to(r.tensor(()).device))
        elif kind == "dots" and not any(item is ... for item in items):
            items.append(...)
            taken = r.randint(0, max(len(shape) - at, 0))
        else:
            items.append(True if kind == "flag" and r.chance(0.3) else None)
            taken = 0
        at += taken
    return items[0] if len(items) == 1 and r.chance(0.7) else tuple(items)


def write(r):
    shape = r.shape(1, 4)
    x, index = r.tensor(shape), subscript(r, shape)
    try:
        part = tuple(x[index].shape)
    except (IndexError, RuntimeError, ValueError):
        return call(x, index, 1)
    items = index if isinstance(index, tuple) else (index,)
    masked = any(item is True or getattr(item, "dtype", None) == torch.bool for item in items)
    sizes = r.near(part[r.randint(0, 1) :], 0.3)
    # Whether a value fits a mask, or one element may be converted, depends on more than types.
    return call(x, index, 1 if masked or 0 in part or set(sizes) <= {1} else r.tensor(sizes))


def positions(r, shape):
    dtype = r.choice([torch.int64] * 8 + [torch.int32, torch.float32])
    return torch.zeros(shape, dtype=dtype).to(r.tensor(()).device)


def gather(r, shape):
    return call(r.axis(shape), positions(r, r.near([r.randint(1, size) for size in shape], 0.3)))


def scatter(*extra):
    def arguments(r, shape):
        (dim, index), _ = gather(r, shape)
        return call(dim, index, r.tensor(r.near(index.shape)), *extra)

    return on_tensor(arguments, high=3)


def scatter_value(r, shape):
    (dim, index), _ = gather(r, shape)
    return call(dim, index, 1) if r.chance(0.5) else call(dim=dim, index=index, value=1)


def along_axis(*extra):
    def arguments(r, shape):
        dim, count = r.axis(shape), r.randint(1, 3)
        sizes = [count if dim in (at, at - len(shape)) else size for at, size in enumerate(shape)]
        return call(dim, positions(r, r.near((count,)) or (1,)), r.tensor(r.near(sizes) or (1,)), *extra)

    return on_tensor(arguments, low=1, high=3)


def take_along(r, shape):
    return call(positions(r, r.near(shape, 0.3)), **r.maybe(dim=r.axis(shape)))


def mask(r, shape):
    return r.tensor(r.near(shape[r.randint(0, 1) :]), torch.bool, fill=0)


def bincount(r):
    shape = r.near(r.shape(1, 1))
    return call(r.indices(shape), **r.maybe(weights=r.floats(r.near(shape)), minlength=4))


def search(r):
    shape = r.shape(1, 3)
    return call(r.floats(shape), r.floats(r.near((*shape[:-1], 3))), **r.maybe(out_int32=True, right=True))


def bucketize(r):
    return call(r.floats(), r.floats(r.near((3,))), **r.maybe(out_int32=True, right=True))


def unique(r, shape):
    return call(**r.maybe(return_inverse=True, return_counts=True, dim=r.axis(shape)))


def writing(name):
    return [*both(name), f"Tensor.{name}_"]


SAMPLES = [
    (["Tensor.__getitem__"], on_tensor(lambda r, s: call(subscript(r, s)))),
    (["Tensor.__setitem__"], write),
    (both("gather"), on_tensor(gather)),
    (writing("scatter") + writing("scatter_add"), scatter()),
    (writing("scatter"), on_tensor(scatter_value)),
    (writing("scatter_reduce"), scatter("amax")),
    (both("index_select"), on_tensor(lambda r, s: call(r.axis(s), positions(r, r.near((3,), 0.3))), low=1)),
    (writing("index_add") + writing("index_copy"), along_axis()),
    (writing("index_reduce"), along_axis("amax")),
    (writing("index_fill"), on_tensor(lambda r, s: call(r.axis(s), positions(r, r.near((3,))), 1), low=1)),
    (both("take"), on_tensor(lambda r, s: call(positions(r, r.shape())))),
    (both("take_along_dim"), on_tensor(take_along, low=1)),
    (both("masked_select"), on_tensor(lambda r, s: call(mask(r, s)))),
    (writing("masked_scatter"), on_tensor(lambda r, s: call(mask(r, s), r.tensor()))),
    (both("nonzero"), on_tensor(lambda r, s: call(**r.maybe(as_tuple=True)))),
    (both("argwhere"), lambda r: call(r.tensor())),
    (both("bincount"), bincount),
    (["torch.searchsorted"], search),
    (["torch.bucketize"], bucketize),
    (both("unique unique_consecutive"), on_tensor(unique, low=1)),
]
