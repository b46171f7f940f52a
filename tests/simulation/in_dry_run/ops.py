"""Ops on tensors without values give the sizes and the errors that they give with values."""

import copy
import gc
import os
import re

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_map_only

from tests.rules.cuda_verdicts import mixed, sample, samples_by_name
from tests.rules.harness import describe, run_torch, tensors_in
from typednn.testing._dry import stand_ins, values
from typednn.testing._memory import view_on_host

ROUNDS = int(os.environ.get("DRY_ROUNDS", 2))
SIZED_BY_VALUES = re.compile("nonzero|unique|argwhere|where|masked_select|bincount")


def large(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda").to(dtype)


def without_values(tensor):
    if tensor.is_floating_point() and tensor.layout == torch.strided and tensor.numel():
        with torch._C.DisableTorchFunction():
            values.mark(view_on_host(tensor), values.unknown(tensor.dtype))
    return tensor


def outcome(name, call):
    result, error = run_torch(name, *call)
    return error if error is not None else [(x.shape, x.dtype, x.device) for x in tensors_in(result)]


def test_sampled_calls_end_alike_with_values_and_without():
    differences, refused = [], 0
    for name, draws in samples_by_name().items():
        for number in range(0 if SIZED_BY_VALUES.search(name) else ROUNDS):
            call = mixed(sample(name, draws, number), "gpu", "cuda")
            real = outcome(name, call)
            dry = outcome(name, tree_map_only(torch.Tensor, without_values, copy.deepcopy(call)))
            refused += isinstance(real, Exception)
            if isinstance(real, Exception) and isinstance(dry, Exception):
                continue
            if real != dry and not re.search("between 0 and 1|linalg|probability", f"{real} {dry}"):
                differences.append(f"{name} {describe(call[0])} {describe(call[1])}: {real!r:.150} but {dry!r:.150}")
    assert not differences, "\n".join(differences)
    assert refused > 50


def put_rows(x):
    x[torch.arange(100, device="cuda")] = large(101, 2048)


MISTAKES = {
    "same dtype": lambda x: x @ large(2048, 512, dtype=torch.float16),
    "cannot be multiplied \\(1024x2048 and 2047x512": lambda x: x @ large(2047, 512),
    "same device": lambda x: x + torch.randn(1024, 2048),
    "should be the same": lambda x: F.conv2d(x.cpu().view(8, 4, 256, 256), large(4, 4, 3, 3)),
    "not implemented for 'Long'": lambda x: x.long().softmax(-1),
    "can't be cast": lambda x: x.long().add_(x),
    "shape mismatch": put_rows,
    "index out of range": lambda x: F.embedding(torch.tensor([5, 1024], device="cuda"), x),
    "Target 2048 is out of bounds": lambda x: F.cross_entropy(x, torch.full([1024], 2048, device="cuda")),
    "mask \\[1000\\]": lambda x: x[large(1000) > 0],
    "match the broadcast shape": lambda x: (x[0] > 0).logical_or_(x > 0),
    "single memory location": lambda x: x[:1].expand(1024, -1).add_(1),
    "same scalar type": lambda x: x.index_add(0, torch.arange(1024, device="cuda"), x.half()),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_mistakes_with_large_tensors_raise_the_real_kernels_words(words):
    with pytest.raises((RuntimeError, IndexError), match=words):
        MISTAKES[words](large(1024, 2048))


def test_a_terabyte_costs_nothing():
    layer = torch.nn.Linear(1 << 18, 1 << 18)
    gc.collect()
    before = torch.cuda.memory_allocated()
    twin = copy.deepcopy(layer).half().cuda()
    assert torch.cuda.memory_allocated() - before == 2 * (1 << 36) + 2 * (1 << 18)
    layer(torch.ones(2, 1 << 18)).sum().backward()
    assert layer.weight.grad.shape == twin.weight.shape


def test_thousands_of_small_weights_are_not_all_computed():
    experts = [torch.ones(512, 512).add_(1) for _ in range(1000)]
    assert [values.guess_of(expert) is None for expert in (experts[0], experts[-1])] == [True, False]


def test_a_lazy_layer():
    assert torch.nn.LazyLinear(1024).cuda()(large(1024, 1024)).shape == (1024, 1024)


def test_small_things_stay_true_beside_large_ones():
    mask = torch.ones(4, 2048, dtype=torch.long, device="cuda")
    mask[0, -5:] = 0
    causal = torch.ones(2048, 2048, dtype=torch.bool, device="cuda").tril()
    tally = torch.zeros(2, device="cuda")
    tally[0] += large(1024, 1024).sum()
    tally[1] += 7
    weight = torch.nn.Parameter(large(1024, 1024))
    optimizer = torch.optim.Adam([weight], fused=True)
    for _ in range(2):
        weight.sum().backward()
        optimizer.step()
    before = stand_ins.uses.counts.total()
    assert (mask.cumsum(1)[0, -1].item(), causal.sum().item()) == (2043, 2048 * 2049 // 2)
    assert large(4, 2048, 512)[mask.bool()].shape == (8187, 512)
    assert optimizer.state[weight]["step"].item() == 2
    assert stand_ins.uses.counts.total() == before
    assert tally.tolist() == [1, 7]


@pytest.mark.parametrize("rows", [4, 1024], ids=["small", "large"])
def test_stand_ins(rows):
    x = large(1024, 1024)[:rows]
    count = x.numel()
    assert (x.mean().item(), x[0, :2].tolist(), x.cpu().numpy()[1, 1]) == (1, [1, 1], 1)
    assert not (x.isnan().any() or x.isinf().any() or (x != x).any() or x.isnan().float().sum() or (x < 0).any())
    assert x.isfinite().all() and not len(x.isnan().nonzero())
    assert not torch.logical_or(x.isnan(), x.isinf()).any()
    assert torch.distributions.Categorical(x.softmax(-1)).sample().shape == (rows,)
    mask = x < 0
    assert len(x[mask]) == len(mask.nonzero()) == len(x.unique()) == len(x.masked_select(mask)) == mask.sum() == count
    x[mask] = x[mask] * 2


def test_probabilities_add_up():
    gathered = torch.cat([large(1 << 17, 4).softmax(-1).cpu() for _ in range(2)])
    assert set(gathered.numpy().sum(1)) == {1}


def test_a_router_spreads_its_tokens_and_the_shares_add_up():
    chosen = (large(4096, 512) @ large(512, 8)).topk(2).indices
    assert [len(torch.where(chosen == expert)[0]) for expert in range(8)] == [1024] * 8
    assert chosen.flatten().bincount().tolist() == torch.histc(chosen.float(), 8, 0, 7).tolist() == [1024] * 8
    assert chosen.unique().tolist() == list(range(8))
