"""The memory that CUDA's kernels take from torch's allocator while they run, beside that of their results.

Each function is given a call's arguments and returns sizes in bytes. Whatever is under a few per cent of the call's
own tensors is left out.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from typednn import _torch_private as private
from typednn.testing._allocator import MIB, Allocator, Block

Workspace = Callable[..., list[int]]

_FLOAT32 = 4
# With fewer elements than this, working out the workspace would take longer than the op.
_NEGLIGIBLE = 1 << 16
# On an A100. Each thread that multiplies matrices has one for good, and a backward pass has a thread of its own.
_CUBLAS = 8 * MIB + 128 * 1024
_USE_CUBLAS = {"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "_addmm_activation"}
# How many blocks of 128 threads the GPU runs at once. This is the recorded one's; a larger GPU splits sums further.
_BLOCKS_AT_ONCE = 64 * 16

_cublas_blocks: dict[tuple[Allocator, bool], Block] = {}


def _copies(*tensors: Tensor) -> list[int]:
    """For a kernel that wants them contiguous."""
    return [tensor.nbytes for tensor in tensors if not tensor.is_contiguous()]


def _dense_copies(*tensors: Tensor) -> list[int]:
    """For one that also takes the channels last."""
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    return _copies(
        *(x for x in tensors if not x.is_contiguous(memory_format=layouts.get(x.dim(), torch.contiguous_format)))
    )


def _product(*args: Any) -> list[int]:
    """cuBLAS takes a matrix by rows or by columns, and any other is copied."""
    matrices = [value for value in args if isinstance(value, Tensor)][-2:]
    return [x.nbytes for x in matrices if x.dim() > 1 and not _suits_cublas(*x.shape[-2:], *x.stride()[-2:])]


def _suits_cublas(rows: int, columns: int, row_step: int, column_step: int) -> bool:
    return (column_step == 1 and row_step >= columns) or (row_step == 1 and column_step >= rows)


def _reduction(x: Tensor, dims: Sequence[int] | None = None, *args: Any) -> list[int]:
    """A long sum down columns is split between blocks, and each thread of each block gets room for its part."""
    if not dims or x.numel() < MIB:
        return []
    reduced = {dim % x.dim() for dim in dims}
    fastest = min((dim for dim in range(x.dim()) if x.shape[dim] > 1), key=x.stride)
    if fastest in reduced:
        return []
    length = math.prod(x.shape[dim] for dim in reduced)
    outputs = x.numel() // length
    together = math.gcd(x.shape[fastest], 4) if x.stride(fastest) == 1 else 1
    across = min(1 << (outputs // together).bit_length() - 1, 32)
    per_thread = -(-length // (512 // together // across))
    groups, at_once = -(-outputs // (together * across)), _BLOCKS_AT_ONCE * together // 4
    if per_thread < 256 or groups > at_once:
        return []
    blocks = max(min(-(-at_once // groups), -(-per_thread // 16)), -(-per_thread // 256))
    return [max(x.element_size(), _FLOAT32) * outputs * blocks * across * together] if blocks > 1 else []


def _embedding_backward(gradient: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool) -> list[int]:
    """Many indices are sorted, and then summed in runs of ten."""
    count = indices.numel()
    if count <= 3072 and not by_frequency:
        return _copies(gradient)
    sums = (count // 10 + min(count, rows)) * gradient.shape[-1] * max(gradient.element_size(), _FLOAT32)
    return [*_copies(gradient), 6 * indices.nbytes, sums]


def _flash_backward(gradient: Tensor, query: Tensor, key: Tensor, value: Tensor, *args: Any) -> list[int]:
    batch, heads, length, width = query.shape
    rows = batch * heads * -(-length // 128) * 128
    for_each_head = [key.nbytes * heads // key.shape[1]] * 2 if key.shape[1] != heads else []
    sums = [rows * _FLOAT32, rows * -(-width // 32) * 32 * _FLOAT32]
    return [*_copies(gradient.transpose(1, 2), args[0].transpose(1, 2)), *sums, *for_each_head]


def _efficient_backward(gradient: Tensor, query: Tensor, *args: Any) -> list[int]:
    batch, heads, length, width = query.shape
    rows = batch * heads * -(-length // 64) * 64
    return [*_copies(gradient.transpose(1, 2)), rows * _FLOAT32, rows * -(-width // 64) * 64 * _FLOAT32]


def _without_cudnn(x: Tensor, weight: Tensor, result: Tensor, made: int, *args: Any) -> list[int]:
    """One sample at a time is unfolded into a matrix. `made` is the size of what the op returns."""
    stride, padding, _, is_transposed, _, groups = args
    if groups == x.shape[1] > 1 and not is_transposed:
        return _copies(x)  # A kernel of its own takes each channel alone.
    sizes = _copies(x)
    if groups > 1:
        return [*sizes, made]  # The groups' results, before they are joined.
    if math.prod(weight.shape[2:]) == 1 and set(stride) == {1} and not any(padding):
        return sizes
    places = math.prod((x if is_transposed else result).shape[2:])
    return [*sizes, math.prod(weight.shape[1:]) * places * x.element_size()]


def _convolution(result: Tensor, x: Tensor, weight: Tensor, bias: object, *args: Any) -> list[int]:
    """cuDNN's workspace depends on the algorithm that it picks, and is left out."""
    return [] if torch.backends.cudnn.enabled else _without_cudnn(x, weight, result, result.nbytes, *args)


def _convolution_backward(gradient: Tensor, x: Tensor, weight: Tensor, bias_sizes: object, *args: Any) -> list[int]:
    if torch.backends.cudnn.enabled:
        return _dense_copies(gradient)
    return [*_copies(gradient), *_without_cudnn(x, weight, gradient, x.nbytes * args[-1][0], *args[:-1])]


def _first_copied(count: int, copies: Workspace = _copies) -> Workspace:
    return lambda *args: copies(*args[:count])


def _loss(x: Tensor, target: Tensor, *args: Any) -> list[int]:
    """The losses of all elements, before they are averaged."""
    return [x.nbytes]


_WORKSPACES: dict[str, Workspace] = {
    **dict.fromkeys(_USE_CUBLAS, _product),
    **dict.fromkeys(("sum", "mean", "amax", "amin", "nansum"), _reduction),
    **dict.fromkeys(("_softmax", "_log_softmax", "native_layer_norm", "_fused_rms_norm"), _first_copied(1)),
    **dict.fromkeys(("nll_loss2d_forward", "cumsum", "topk"), _first_copied(1)),
    **dict.fromkeys(("_log_softmax_backward_data", "native_layer_norm_backward"), _first_copied(2)),
    **dict.fromkeys(("max_pool2d_with_indices", "avg_pool2d"), _first_copied(1, _dense_copies)),
    **dict.fromkeys(("mse_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy"), _loss),
    "_fused_rms_norm_backward": _first_copied(2),
    "_softmax_backward_data": lambda gradient, *args: [gradient.nbytes, *_copies(gradient)],
    # The keys and their positions are sorted from one buffer into another.
    "sort": lambda x, *args: [x.nbytes, 2 * x.numel() * 8] if x.dim() and max(x.shape) > 4096 else [],
    "multinomial": lambda x, *args: [x.nbytes],
    "embedding_dense_backward": _embedding_backward,
    "convolution_backward": _convolution_backward,
    "_scaled_dot_product_flash_attention_backward": _flash_backward,
    "_scaled_dot_product_efficient_attention_backward": _efficient_backward,
}


def workspace_of(name: str) -> Callable[[Allocator, Any, Sequence[Any]], None] | None:
    """For an op that has a workspace, a function of an allocator, the result and the arguments, that counts it."""
    if name != "convolution" and name not in _WORKSPACES:
        return None
    uses_cublas, is_convolution = name in _USE_CUBLAS, name.startswith("convolution")
    main = 1 if "add" in name else 0  # `addmm` and its kin start with a bias.

    def count(allocator: Allocator, result: Any, args: Sequence[Any]) -> None:
        if uses_cublas or (is_convolution and not torch.backends.cudnn.enabled):
            owner = allocator, private.backward_pass_id() >= 0
            if owner not in _cublas_blocks:
                _cublas_blocks[owner] = allocator.allocate(_CUBLAS, is_workspace=True)
        if args[main].numel() < _NEGLIGIBLE or any(isinstance(value, Tensor) and value.is_sparse for value in args):
            return
        sizes = _convolution(result, *args) if name == "convolution" else _WORKSPACES[name](*args)
        blocks: list[Block] = []
        try:
            blocks.extend(allocator.allocate(size, is_workspace=True) for size in sizes if size)
        finally:
            for block in blocks:
                allocator.release(block)

    return count
