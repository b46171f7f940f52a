import torch
from torch.nn.utils.rnn import pack_padded_sequence

from tests.rules.harness import call
from tests.rules.samples.nn_activations import both


def linear(rng):
    made, taken = rng.shape(2, 2)
    x = rng.floats(rng.near((*rng.shape(0, 2), taken)))
    return call(x, rng.floats((made, taken)), **rng.maybe(bias=rng.floats((rng.choice([made] * 5 + [7]),))))


def bilinear(rng):
    batch, (made, left, right) = rng.shape(0, 2), rng.shape(3, 3)
    inputs = (rng.floats(rng.near((*batch, size))) for size in (left, right))
    return call(*inputs, rng.floats((made, left, right)), **rng.maybe(bias=rng.floats((made + rng.chance(0.1),))))


def table(rng):
    return rng.floats(rng.near((4, 3)))


def embedding_bag(rng):
    if rng.chance(0.5):
        return call(rng.indices(rng.near((2, 3))), rng.floats((4, 3)))
    indices = rng.indices((5,))
    return call(indices, rng.floats((4, 3)), indices.new_tensor([0, 0, 5]), **rng.maybe(include_last_offset=True))


def two(rng):
    shape = rng.shape(1)
    return shape, rng.floats(shape), rng.floats(rng.near(shape[rng.randrange(len(shape)) :], 0.3) or (1,))


def cosine_similarity(rng):
    shape, left, right = two(rng)
    return call(left, right, dim=rng.axis(shape))


def attention(rng):
    batch, (queries, keys, width, made) = rng.shape(0, 1), (rng.randint(2, 5) for _ in range(4))
    grouped = rng.chance(0.3)
    heads = rng.choice([4, 2, 3] if grouped else [4, 4, 4, 1, 2])
    mask = rng.near(rng.choice([(queries, keys), (*batch, 1, 1, keys), (4, queries, keys)]))
    return call(
        rng.floats((*batch, 4, queries, width)),
        rng.floats((*batch, heads, keys, width + rng.chance(0.1))),
        rng.floats((*batch, heads, keys, made)),
        **rng.maybe(attn_mask=rng.tensor(mask if len(mask) > 1 else (7, 7), rng.choice([torch.bool, torch.float32]))),
        enable_gqa=grouped,
    )


def pad_sequence(rng):
    rest = rng.shape(0, 2)
    sequences = [rng.tensor((rng.randint(1, 4), *rest)) for _ in range(rng.randint(1, 3))]
    return call(sequences if rng.chance(0.8) else rng.tensor(rng.shape(2)), **rng.maybe(batch_first=True))


def pack(rng):
    lengths = rng.tensor(rng.near((3,)), torch.int64, rng.choice(["cpu", "cpu", None]), fill=1)
    x = rng.tensor(rng.choice([(3, 2), (2, 3), (3, 3, 4), (3, 3), (3,)]))
    return call(x, lengths, enforce_sorted=False, **rng.maybe(batch_first=True))


def unpack(rng):
    packed = pack_padded_sequence(rng.tensor((3, 2, *rng.shape(0, 2))), [3, 1], enforce_sorted=False)
    return call(packed, **rng.maybe(batch_first=True, total_length=5))


STRICTER = {"packing wants shape": "Packing with a wrong number of lengths: torch drops or invents sequences."}

SAMPLES = [
    (["F.linear"], linear),
    (both("bilinear"), bilinear),
    (["F.embedding"], lambda rng: call(rng.indices(), table(rng))),
    (["torch.embedding"], lambda rng: call(table(rng), rng.indices())),
    (["F.embedding_bag"], embedding_bag),
    (["F.one_hot"], lambda rng: call(rng.indices(), **rng.maybe(num_classes=4))),
    (both("cosine_similarity"), cosine_similarity),
    (both("pairwise_distance"), lambda rng: call(*two(rng)[1:], **rng.maybe(keepdim=True))),
    (both("pdist"), lambda rng: call(table(rng))),
    (["F.scaled_dot_product_attention"], attention),
    (["rnn.pad_sequence"], pad_sequence),
    (["rnn.pack_padded_sequence"], pack),
    (["rnn.pad_packed_sequence"], unpack),
]
