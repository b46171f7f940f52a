from functools import partial

import torch

from tests.rules.harness import call
from tests.rules.samples.nn_activations import names

STRICTER = {"would compare every pair": "A loss of `(B, 1)` against `(B,)`: torch broadcasts them to a square."}


def reduction(rng):
    return rng.maybe(reduction=rng.choice(["none", "none", "sum", "mean"]))


def batch(rng, low=1, high=3):
    return tuple(rng.randint(2, 4) for _ in range(rng.randint(low, high)))


def like(rng, shape):
    """The shape, or now and then a wrong or a broadcast one."""
    return rng.choice([shape] * 8 + [(*shape, 1), (*shape[:-1], 7), shape[-1:]])


def scores(rng, shape):
    """Floating point of any width. Which losses take integers for scores is an accident of how each is written."""
    x = rng.floats(shape)
    return x if x.is_floating_point() else x.float()


def compared(rng, *weights):
    shape = batch(rng)
    target = scores(rng, like(rng, shape))
    target = target.long() if rng.chance(0.1) else target
    options = rng.maybe(**{name: scores(rng, like(rng, shape)) for name in weights})
    return call(scores(rng, shape), target, **options, **reduction(rng))


def old_settings(rng):
    args, kwargs = compared(rng)
    return call(*args, **kwargs, **rng.maybe(size_average=rng.chance(0.5), reduce=rng.chance(0.5)))


def gaussian(rng):
    args, kwargs = compared(rng)
    return call(*args, rng.choice([0.5, torch.ones_like(args[0])]), **kwargs)


def classified(rng, low=1, high=4, probabilities=False):
    shape = batch(rng, low, high)
    at = min(len(shape) - 1, 1)
    if probabilities and rng.chance(0.4):
        target = rng.floats(like(rng, shape))
    else:
        target = rng.indices(rng.near((*shape[:at], *shape[at + 1 :])))
    weight = rng.maybe(weight=rng.floats((shape[at] + rng.chance(0.15),)))
    return call(rng.floats(shape), target, **weight, **reduction(rng))


def several_labels(rng):
    shape = batch(rng)
    return call(rng.floats(shape), rng.indices(like(rng, shape)), **reduction(rng))


def three(rng):
    shape = batch(rng)
    return call(*(scores(rng, like(rng, shape)) for _ in range(3)), **reduction(rng))


def pairs(rng):
    shape = batch(rng, 2, 2)
    return call(scores(rng, shape), scores(rng, like(rng, shape)), rng.floats(like(rng, shape[:1])), **reduction(rng))


def ctc(rng):
    lengths = (rng.tensor((2 + rng.chance(0.1),), torch.int64, rng.choice(["cpu", None])) for _ in range(2))
    targets = torch.ones(2 + rng.chance(0.1), 2, dtype=torch.int64, device=rng.choice(["cpu", rng.device]))
    return call(rng.floats(rng.choice([(5, 2, 3)] * 8 + [(2, 5, 3), (5,)])), targets, *lengths, **reduction(rng))


SAMPLES = [
    (names("F", "mse_loss l1_loss huber_loss binary_cross_entropy"), lambda rng: compared(rng, "weight")),
    (
        names("F", "smooth_l1_loss kl_div poisson_nll_loss hinge_embedding_loss soft_margin_loss"),
        old_settings,
    ),
    (["F.multilabel_soft_margin_loss"], lambda rng: compared(rng, "weight")),
    (["F.binary_cross_entropy_with_logits"], lambda rng: compared(rng, "weight", "pos_weight")),
    (["F.gaussian_nll_loss"], gaussian),
    (["F.cross_entropy"], partial(classified, probabilities=True)),
    (["F.nll_loss"], classified),
    (["F.multi_margin_loss"], partial(classified, low=2, high=3)),
    (["F.multilabel_margin_loss"], several_labels),
    (names("F", "margin_ranking_loss triplet_margin_loss triplet_margin_with_distance_loss"), three),
    (["F.cosine_embedding_loss"], pairs),
    (["F.ctc_loss"], ctc),
]
