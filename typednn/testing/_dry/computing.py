"""Decides, for each op on the host's tensors, whether it is computed or only outlined."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from typednn._torch_private import OpOverload, schema_of
from typednn.testing._dry import sized, stand_ins, strictness, values
from typednn.testing._dry.calls import Call, op_of, tensors_in
from typednn.testing._dry.outlines import Outline, outline_of, reshape
from typednn.testing._dry.values import SMALL, Guess, guess_of, is_float

Compute = Callable[..., Any]

# They touch no values, or see to that themselves.
_LEFT_ALONE = {
    *("_unsafe_view", "lift_fresh", "unsafe_split", "unsafe_split_with_sizes", "is_same_size", "is_set_to"),
    *("_pin_memory", "is_pinned", "_has_compatible_shallow_copy_type", "record_stream", "_has_same_storage_numel"),
}
_GATHERS = {"index", "index_select", "gather", "embedding", "take"}
_INDEXING = {"index", "_unsafe_index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index_put"}
# Reading this many known elements takes some milliseconds.
_LARGEST_READ = 1 << 26
_KERNEL_ERRORS = (RuntimeError, IndexError, ValueError)


def compute(overload: OpOverload, run: Compute, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    serve = _server_of(overload)
    if serve is None:
        return run(*args, **kwargs)
    call = Call(op_of(overload), run, args, kwargs)
    for tensor in call.tensors:
        if torch.nn.parameter.is_lazy(tensor):
            return run(*args, **kwargs)
        if tensor.layout != torch.strided or not tensor.is_cpu or tensor.is_quantized or tensor.is_nested:
            return _beside_other_layouts(call)
    return serve(call)


@functools.cache
def _server_of(overload: OpOverload) -> Callable[[Call], Any] | None:
    name = overload.overloadpacket.__name__
    if name == "resize_":
        return _resize
    is_view = overload.is_view or torch.Tag.inplace_view in overload.tags
    if is_view or name in _LEFT_ALONE or "c10d" in overload.namespace or overload.namespace == "profiler":
        return None
    if name.startswith(("_foreach_", "_amp_foreach_")) or name.startswith(("_fused_ada", "_fused_sgd")):
        return _each
    if name in ("_assert_async", "_linalg_check_errors"):
        return _assert
    returns = schema_of(overload).returns
    if returns and not any("Tensor" in str(result.type) for result in returns):
        return _read
    return _serve


def _serve(call: Call) -> Any:
    op = call.op
    guesses = [guess_of(tensor) for tensor in call.read]
    is_known = not any(guesses)
    if is_known and _is_surely_small(call):
        return _compute_known(call)
    if op.name in sized.SIZED:
        if is_known and all(tensor.numel() <= _LARGEST_READ for tensor in call.read):
            return _compute_known(call)
        return sized.SIZED[op.name](call)
    if op.name in _INDEXING and (plain := sized.without_masks(call)) is not call:
        return _serve(plain)
    try:
        outline = outline_of(call)
    except Exception:
        # The real kernel has the usual words if the call is wrong, and otherwise it is all there is.
        return _compute_known(call) if is_known else _compute_on_stand_ins(call, guesses, is_sized=True)
    if op.name.startswith(("empty", "new_empty")):
        return call.compute() if _are_small(call, outline) else outline.build(call, lambda result: None)

    is_valueless = any(guess is not None and guess.fill is not None for guess in guesses)
    if not is_valueless and _is_affordable(call, outline):
        if is_known:
            return _compute_known(call)
        try:
            return _compute_on_stand_ins(call, guesses)
        except _KERNEL_ERRORS:
            pass  # If the fault is not in the stand-ins, it is found again below.
    if not outline.is_checked:
        strictness.check_sizes_and_types(call)
        outline.is_checked = True
    strictness.check_indices(call)
    if op.name in stand_ins.CHOICES and outline.results[-1].dtype == torch.int64 and is_float(call.read[0].dtype):
        return stand_ins.choose(call, outline)
    if is_valueless and _needs_each_element(call, outline, guesses):
        try:
            return _compute_on_stand_ins(call, guesses)
        except _KERNEL_ERRORS:
            pass
    return outline.build(call, functools.partial(stand_ins.guess_for, call, guesses))


def _is_surely_small(call: Call) -> bool:
    """Spares the meta kernel for the many ops on counters and scalars."""
    if not (call.op.is_pointwise or call.op.name in stand_ins.COPIES or call.op.name in ("fill_", "zero_")):
        return False
    most = 1
    for tensor in call.tensors:
        most = max(most, tensor.numel()) if tensor.shape == call.tensors[0].shape else most * max(tensor.numel(), 1)
    return most <= values.most_computed()


def _are_small(call: Call, outline: Outline) -> bool:
    return all(tensor.numel() <= SMALL for tensor in call.read) and all(
        torch.Size(result.shape).numel() <= SMALL for result in outline.results
    )


def _is_affordable(call: Call, outline: Outline) -> bool:
    if _are_small(call, outline):
        return all(values.can_hold(result.shape, result.dtype) for result in outline.results)
    if call.op.is_heavy or (call.op.is_random and any(is_float(result.dtype) for result in outline.results)):
        return False
    if call.op.name not in _GATHERS and any(tensor.numel() > _LARGEST_READ for tensor in call.read):
        return False
    return all(values.can_hold(result.shape, result.dtype) for result in outline.results)


def _needs_each_element(call: Call, outline: Outline, guesses: list[Guess | None]) -> bool:
    """Small masks and integers are worked out from the stand-ins, so that they agree with each other."""
    if not outline.results or is_float(outline.results[0].dtype) or not _are_small(call, outline):
        return False
    return any(guess is None or guess.fill is None for guess in guesses) or not (
        call.op.is_pointwise or call.op.name in stand_ins.COPIES or call.op.name in stand_ins.REDUCTIONS
    )


def _compute_known(call: Call) -> Any:
    result = call.compute()
    for tensor in call.written:
        # A part of a storage cannot be known while the rest is not.
        if guess_of(tensor) is not None and values.is_whole(tensor):
            values.mark(tensor, None)
    for tensor in tensors_in(result):
        if tensor.layout == torch.strided:
            values.charge(tensor)
    return result


def _compute_on_stand_ins(call: Call, guesses: list[Guess | None], *, is_sized: bool = False) -> Any:
    is_open = any(guess is not None and guess.is_open for guess in guesses)
    for tensor in call.read:
        values.write_stand_ins(tensor)
    if is_open and call.op.name in stand_ins.COUNTS and call.args[0].dtype == torch.bool:
        # As many as the mask is taken to select.
        call = Call(call.op, call.run, [torch.ones_like(call.args[0]), *call.args[1:]], call.kwargs)
    result = call.compute()
    guess = Guess(None, is_open and not stand_ins.is_check_for_nan(call))
    for tensor in (*tensors_in(result), *call.written):
        if tensor.layout != torch.strided or not tensor.numel():
            continue
        before = guess_of(tensor)
        if before is None or before.fill is None or values.is_whole(tensor):
            values.mark(tensor, guess)
        if tensor.dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16) and tensor.numel() <= SMALL:
            tensor.nan_to_num_(1, torch.inf, -torch.inf)
        values.charge(tensor)
    if is_sized and torch.Tag.dynamic_output_shape in call.op.overload.tags and (made := tensors_in(result)):
        stand_ins.note_use(call.op.name, f"{made[0].numel():,} elements", made[0].numel())
    return result


def _beside_other_layouts(call: Call) -> Any:
    """Sparse tensors are computed, on whatever their parts hold."""
    result = call.compute()
    parts = [tensor._values() if tensor.is_sparse else tensor for tensor in call.read]
    if any(values.guess_anywhere(part) for part in parts):
        for tensor in (*tensors_in(result), *call.written):
            if tensor.is_cpu and (tensor.is_sparse or tensor.layout == torch.strided) and is_float(tensor.dtype):
                values.mark(tensor._values() if tensor.is_sparse else tensor, values.unknown(tensor.dtype))
    return result


def _read(call: Call) -> Any:
    """An op that gives a Python value."""
    guesses = [guess_of(tensor) for tensor in call.read]
    if not any(guesses):
        return call.compute()
    if call.op.name in ("equal", "allclose") and call.read[0].numel() > SMALL:
        answer = call.read[0].shape == call.read[1].shape and guesses[0] == guesses[1]
    else:
        for tensor in call.read:
            values.write_stand_ins(tensor)
        answer = call.compute()
    what = "item" if call.op.name == "_local_scalar_dense" else call.op.name
    stand_ins.note_use(what, repr(answer), answer if type(answer) is int else None)
    return answer


def _assert(call: Call) -> None:
    if not any(guess_of(tensor) for tensor in call.read):
        call.compute()


def _resize(call: Call) -> Tensor:
    tensor: Tensor = call.args[0]
    (result,) = outline_of(call).results
    size = values.bytes_spanned(result.shape, result.stride, result.dtype)
    storage, guess = tensor.untyped_storage(), guess_of(tensor)
    if size <= storage.nbytes() or (storage.resizable() and size <= SMALL * tensor.element_size()):
        call.compute()
        return tensor
    reshape(tensor, result.shape, result.stride)
    if guess is None and storage.nbytes():
        tensor.untyped_storage()[: storage.nbytes()].copy_(storage)
    values.mark(tensor, guess)
    return tensor


def _each(call: Call) -> Any:
    """An op on lists takes their tensors one at a time, so that the small ones keep their values."""
    count = len(call.args[0])
    lists = [value for value in (*call.args, *call.kwargs.values()) if isinstance(value, list | tuple) and value]
    if any(len(value) != count for value in lists) or all(
        tensor.numel() <= SMALL and guess_of(tensor) is None for tensor in call.tensors
    ):
        return call.compute()
    names = [declared.name for declared in call.op.arguments]

    def part(name: str, value: Any, index: int) -> Any:
        if isinstance(value, list | tuple) or name == "scalars":
            return value[index : index + 1]
        # Gradients without values are taken to be finite.
        return value.clone() if name == "found_inf" and value is not None and guess_of(call.args[0][index]) else value

    results = []
    for index in range(count):
        args = [part(name, value, index) for name, value in zip(names, call.args, strict=False)]
        kwargs = {name: part(name, value, index) for name, value in call.kwargs.items()}
        results.append(_serve(Call(call.op, call.run, args, kwargs)))
    if results[0] is None:
        return None
    if isinstance(results[0], tuple):
        return tuple([tensor for result in column for tensor in result] for column in zip(*results, strict=True))
    return [tensor for result in results for tensor in result]
