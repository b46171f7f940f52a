from functools import partial

import torch

from tests.rules.harness import call
from tests.rules.samples.nn_activations import both, names


def image(rng, axes, channels=None):
    shape = (*rng.shape(0, 1), channels or rng.randint(1, 3), *(rng.randint(2, 7) for _ in range(axes)))
    return rng.floats(rng.choice([shape[-axes:], (2, 2, *shape)]) if rng.chance(0.06) else shape)


def setting(rng, axes, *options):
    return rng.choice(options) if rng.chance(0.5) else tuple(rng.choice(options) for _ in range(axes))


def convolution(axes, is_transposed, rng):
    groups, taken, made = rng.choice([1, 1, 2]), rng.randint(1, 3), rng.randint(1, 3)
    sides = (taken * groups, made) if is_transposed else (made * groups, taken)
    weight = rng.floats((*sides, *(rng.randint(1, 3) for _ in range(axes))))
    x = image(rng, axes, taken * groups + rng.chance(0.1))
    options = rng.maybe(
        bias=rng.floats((made * groups + rng.chance(0.1),)).to(weight.dtype),
        stride=setting(rng, axes, 1, 2),
        padding=setting(rng, axes, 0, 1),
        dilation=setting(rng, axes, 1, 2),
    )
    if is_transposed and options.get("stride") == 2:
        options["output_padding"] = 1
    if not is_transposed and "stride" not in options and rng.chance(0.4):
        options["padding"] = rng.choice(["same", "valid"])
    return call(x, weight, groups=groups, **options)


def pool(axes, rng, **options):
    window = rng.maybe(stride=setting(rng, axes, 1, 2, 3), padding=setting(rng, axes, 0, 1), ceil_mode=True, **options)
    return call(image(rng, axes), setting(rng, axes, 2, 2, 3), **window)


def average_pool(axes, rng):
    args, kwargs = pool(axes, rng)
    # In three dimensions torch wants the kernel to fit before padding.
    return call(args[0], 2 if axes == 3 else args[1], **kwargs)


def adaptive(axes, rng, **options):
    return call(image(rng, axes), setting(rng, axes, 2, 3, 4), **rng.maybe(**options))


def unpool(axes, rng):
    x = image(rng, axes)
    return call(x, rng.tensor(rng.near(x.shape), torch.int64, fill=0).long(), 2, **rng.maybe(stride=3))


def over(axes):
    return [
        (both(f"conv{axes}d"), partial(convolution, axes, False)),
        (both(f"conv_transpose{axes}d"), partial(convolution, axes, True)),
        ([f"F.max_pool{axes}d"], partial(pool, axes, dilation=2, return_indices=True)),
        ([f"torch.max_pool{axes}d", f"F.max_pool{axes}d_with_indices"], partial(pool, axes, dilation=2)),
        ([f"F.avg_pool{axes}d"], partial(average_pool, axes)),
        ([f"F.lp_pool{axes}d"], lambda rng: call(image(rng, axes), 2, 2, **rng.maybe(stride=1, ceil_mode=True))),
        (names("F", f"adaptive_avg_pool{axes}d adaptive_max_pool{axes}d_with_indices"), partial(adaptive, axes)),
        ([f"F.adaptive_max_pool{axes}d"], partial(adaptive, axes, return_indices=True)),
        ([f"F.max_unpool{axes}d"], partial(unpool, axes)),
    ]


def pad(rng):
    return call(rng.tensor(), [rng.choice([0, 1, 2, 3]) for _ in range(rng.choice([2, 2, 2, 4, 4, 6, 3]))])


def interpolate(rng, axes=None, modes=True):
    axes = axes or rng.randint(1, 3)
    x = rng.floats(rng.near((2, 3, *[rng.randint(2, 5)] * axes), 0.1))
    options = {"size": setting(rng, axes, 2, 5), "scale_factor": setting(rng, axes, 2, 1.5, 2.0)}
    if rng.chance(0.9):
        del options[rng.choice(list(options))]
    if modes:
        options |= rng.maybe(mode=["linear", "bilinear", "trilinear"][axes - 1])
    return call(x, **options)


def blocks(rng):
    return rng.maybe(stride=setting(rng, 2, 1, 2), padding=setting(rng, 2, 0, 1), dilation=setting(rng, 2, 1, 2))


def fold(rng):
    options = blocks(rng)
    shape = torch.nn.functional.unfold(torch.ones(*rng.shape(1, 2), 4, 5), 2, **options).shape
    return call(rng.floats(rng.near(shape)), (4, 5), 2, **options)


def grid_sample(rng):
    axes = rng.randint(2, 3)
    x, grid = (2, *rng.shape(axes + 1, axes + 1)), (2, *rng.shape(axes, axes), axes)
    return call(rng.floats(rng.near(x)), rng.floats(rng.near(grid)), **rng.maybe(align_corners=True))


def affine_grid(rng):
    axes = rng.randint(2, 3)
    return call(rng.floats(rng.near((2, axes, axes + 1))), (2, *rng.shape(axes + 1, axes + 1)))


STRICTER = {"leaves nothing of": "A transposed convolution with an empty result: only some kernels allow it."}

SAMPLES = [
    *over(1),
    *over(2),
    *over(3),
    (names("torch", "avg_pool1d max_pool1d_with_indices"), partial(pool, 1)),
    (names("torch", "adaptive_avg_pool1d adaptive_max_pool1d"), partial(adaptive, 1)),
    (["F.pad", "torch.constant_pad_nd"], pad),
    (names("F", "interpolate upsample"), interpolate),
    (["F.upsample_nearest"], partial(interpolate, modes=False)),
    (["F.upsample_bilinear"], partial(interpolate, axes=2, modes=False)),
    (both("pixel_shuffle"), lambda rng: call(image(rng, 2, rng.choice([4, 8, 6])), 2)),
    (both("pixel_unshuffle"), lambda rng: call(rng.tensor((*rng.shape(0, 2), 4, rng.choice([2, 6, 3]))), 2)),
    (["F.unfold"], lambda rng: call(image(rng, 2), setting(rng, 2, 1, 2, 3), **blocks(rng))),
    (["F.fold"], fold),
    (["F.grid_sample"], grid_sample),
    (["F.affine_grid"], affine_grid),
]
