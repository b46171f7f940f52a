"""Raises what the real kernel would, where the meta kernel lets a call through.

The real kernel is tried on a miniature of the call, in which sizes keep their order, and equal sizes stay equal.
That can break other relations between them, so a refusal is only a suspicion. It is settled by making the real call,
which costs nothing if it is refused too, since kernels check before they compute.
"""

import math
import re
import warnings
from typing import Any

import torch
from torch import Tensor

from typednn.testing._dry import values
from typednn.testing._dry.calls import Call
from typednn.testing._dry.outlines import on_meta
from typednn.testing._memory import HOST

_KEPT_UP_TO = 8
_ABOUT_TYPES = re.compile(r"type|not implemented for|must be (a )?(floating|bool|int)", re.IGNORECASE)
# These are given sizes that are products or sums of others, and torch checks those before it calls them.
_RELATED_SIZES = ("group_norm", "upsample", "attention", "rnn", "_thnn_", "backward", "_grouped_mm")
# The argument that holds indices, and the dimension of the first argument that they index if no `dim` is given.
_INDEXED = {
    **dict.fromkeys(("index_select", "gather", "scatter", "scatter_add", "scatter_reduce"), ("index", 0)),
    **dict.fromkeys(("index_add", "index_copy"), ("index", 0)),
    **dict.fromkeys(("embedding", "_embedding_bag", "_embedding_bag_forward_only"), ("indices", 0)),
    "nll_loss_forward": ("target", -1),
    "nll_loss2d_forward": ("target", 1),
}


def check_sizes_and_types(call: Call) -> None:
    if not call.read and not call.written:
        return
    if any(word in call.op.name for word in _RELATED_SIZES):
        return
    small = _miniature(call)
    if small is None:
        return
    try:
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[], device_type="cpu"):
            small.compute()
        return
    except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
        return
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        suspicion = error
    if not _ABOUT_TYPES.search(str(suspicion)):
        try:
            on_meta(small)
        except Exception:
            return  # The miniature is at fault.
    try:
        call.compute()
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        # Any other error comes of the values, which are not there.
        if re.sub(r"\d+", "", str(error)) == re.sub(r"\d+", "", str(suspicion)):
            raise


def _miniature(call: Call) -> Call | None:
    sizes = {size for tensor in call.tensors for size in tensor.shape}
    call.changed(lambda value: sizes.add(value) if type(value) is int else None)
    larger = sorted(size for size in sizes if size > _KEPT_UP_TO)
    shrunk = {size: _KEPT_UP_TO + 1 + rank for rank, size in enumerate(larger)}
    if any(math.prod(shrunk.get(size, size) for size in t.shape) > 4 * values.SMALL for t in call.tensors):
        return None

    def shrink(value: Any) -> Any:
        if isinstance(value, Tensor):
            # An expanded tensor stays one, since writing to it is refused.
            shape = [shrunk.get(size, size) for size in value.shape]
            stored = [size if step else min(size, 1) for size, step in zip(shape, value.stride(), strict=True)]
            tensor = torch.zeros(stored, dtype=value.dtype, device=HOST)
            return (tensor.fill_(0.5) if value.is_floating_point() else tensor).expand(shape)
        if isinstance(value, torch.Generator):
            return None
        return shrunk.get(value, value) if type(value) is int else value

    args, kwargs = call.changed(shrink)
    # An `out=` of the wrong size would be resized with a warning.
    outputs = [declared.name for declared in call.op.arguments if declared.is_out]
    kwargs |= {name: kwargs[name].new_empty(0) for name in outputs if isinstance(kwargs.get(name), Tensor)}
    return Call(call.op, call.run, args, kwargs)


def check_indices(call: Call) -> None:
    """Known indices are held to the size of what they index, such as token ids to the vocabulary."""
    name = call.op.name.rstrip("_")
    if name in _INDEXED:
        argument, dim = _INDEXED[name]
        table = call.args[0]
        size = table.shape[call.argument("dim") or dim] if table.dim() else 1
        is_outside = _is_outside(call.argument(argument), 0, size, call.argument("ignore_index"))
    elif name in ("index", "index_put", "_index_put_impl"):
        pairs = zip(call.args[1], call.args[0].shape, strict=False)
        is_outside = any(_is_outside(indices, -size, size) for indices, size in pairs)
    else:
        return
    if is_outside:
        call.compute()


def _is_outside(indices: Tensor | None, start: int, end: int, ignored: int | None = None) -> bool:
    if indices is None or values.guess_of(indices) is not None:
        return False
    if indices.dtype not in (torch.int64, torch.int32) or not values.can_hold(indices.shape, torch.bool):
        return False
    is_outside = (indices < start) | (indices >= end)
    return bool((is_outside if ignored is None else is_outside & (indices != ignored)).any())
