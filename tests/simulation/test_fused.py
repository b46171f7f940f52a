"""The kernels that only CUDA has give the CPU's values and gradients, and the allocator keeps torch's books."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend

import typednn.testing  # noqa: F401
from typednn.testing._allocator import MIB, Allocator
from typednn.testing._fused_attention import attend

FLASH, EFFICIENT, MATH = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH


def assert_alike(on_cpu, on_sim, *shapes):
    def results(function, device):
        torch.manual_seed(0)
        given = [torch.randn(shape).to(device).requires_grad_() for shape in shapes]
        result = function(*given)
        return [x.cpu() for x in (result, *torch.autograd.grad(result.sin().sum(), given))]

    torch.testing.assert_close(results(on_sim, "sim"), results(on_cpu, "cpu"), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize(
    ("backend", "keys", "mask", "is_causal"),
    [
        (FLASH, (2, 2, 5, 12), None, True),
        (EFFICIENT, (2, 4, 7, 12), None, True),
        (EFFICIENT, (2, 4, 7, 12), "learnt", False),
        (EFFICIENT, (2, 4, 7, 12), "with an empty row", False),
        (MATH, (2, 2, 7, 12), "with an empty row", False),
    ],
)
def test_attention(backend, keys, mask, is_causal, dropout):
    def through(attention):
        def run(query, key, value, bias=None):
            if mask == "with an empty row":
                bias = torch.ones(5, 7, dtype=torch.bool, device=query.device).tril(-1)
            return attention(query, key, value, bias, dropout, is_causal, enable_gqa=keys[1] != 4)

        return run

    shapes = [(2, 4, 5, 12), keys, keys, *([(4, 5, 7)] if mask == "learnt" else [])]
    ours = through(lambda *args, **options: attend(backend, *args, **options))
    assert_alike(through(F.scaled_dot_product_attention), ours, *shapes)


def test_attention_drops_the_same_weights_after_its_state_was_offloaded():
    def offloaded(*parts):
        with torch.autograd.graph.save_on_cpu():
            return attend(EFFICIENT, *parts, None, 0.3, False)

    assert_alike(lambda *parts: F.scaled_dot_product_attention(*parts, dropout_p=0.3), offloaded, *[(2, 4, 5, 8)] * 3)


def test_rms_norm():
    def norm(x, weight):
        return F.rms_norm(x, (3, 4), weight)

    assert_alike(norm, norm, (2, 3, 4), (3, 4))


def test_recurrent_cells():
    def fused(cell):
        return lambda x, h, *w: cell(x @ w[0].T, h @ w[1].T, h, *w[2:])

    lstm, gru = fused(torch.ops.aten._thnn_fused_lstm_cell), fused(torch.ops.aten._thnn_fused_gru_cell)
    assert_alike(
        lambda x, h, *w: sum(torch.lstm_cell(x, (h, h), *w)),
        lambda *args: sum(lstm(*args)[:2]),
        *[(2, 3), (2, 4), (16, 3), (16, 4), (16,), (16,)],
    )
    assert_alike(torch.gru_cell, lambda *args: gru(*args)[0], (2, 3), (2, 4), (12, 3), (12, 4), (12,), (12,))


def test_the_allocator_splits_joins_and_gives_back_its_cache_before_it_runs_out():
    allocator = Allocator(0)
    allocator.capacity = 42 * MIB
    tiny, first, second = (allocator.allocate(size) for size in (1, 4 * MIB, 15 * MIB))
    # A remainder of 1 MiB is too small to split off.
    assert (tiny.size, first.size, second.size, allocator.reserved.current) == (512, 4 * MIB, 16 * MIB, 22 * MIB)
    allocator.release(first)
    with pytest.raises(torch.OutOfMemoryError, match=r"Tried to allocate 22\.00 MiB"):
        allocator.allocate(21 * MIB)
    allocator.release(second)
    allocator.allocate(40 * MIB)
    statistics = allocator.statistics()
    assert (statistics["num_ooms"], statistics["num_alloc_retries"], statistics["num_device_free"]) == (1, 2, 1)
    assert statistics["allocation"]["all"] == {"current": 2, "peak": 3, "allocated": 4, "freed": 2}
