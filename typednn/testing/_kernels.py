"""Sim's kernels: each op checks CUDA's rules on mixing devices, then runs on the host's view of the data."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from typednn.testing._memory import HOST_KERNEL, aten, is_on_sim, point_at, view_on_host, view_on_sim

Kernel = Callable[..., Any]

# These touch only sizes and strides, so the host's kernel can work on the Sim tensor itself.
_VIEWS = (
    aten.as_strided.default,
    aten.view.default,
    aten._reshape_alias.default,
    aten.unfold.default,
    aten.view_as_real.default,
    aten.view_as_complex.default,
    aten.set_.source_Storage,
    aten.set_.source_Storage_storage_offset,
    aten.set_.source_Tensor,
    aten.is_set_to.default,
)

# Left alone, torch would route these to kernels that the host lacks, or that round differently or warn.
_NOT_DECOMPOSED = (
    aten.convolution.default,
    aten.convolution_backward.default,
    aten.native_group_norm.default,
    aten.native_layer_norm.default,
    aten.mse_loss.default,
    aten.smooth_l1_loss.default,
)

# The arguments that CUDA takes from the host, beside the scalars of elementwise ops.
_HOST_ARGUMENTS = {
    "index": {"indices"},
    "index_put": {"indices"},
    "_index_put_impl": {"indices"},
    "_ctc_loss": {"input_lengths", "target_lengths"},
}
_HOST_SCALAR_ARGUMENTS = {
    "index_put": {"values"},
    "_index_put_impl": {"values"},
    "fill": {"value"},
    "masked_fill": {"value"},
    "index_fill": {"value"},
    "bernoulli": {"p"},
}


def run_on_host(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    """The kernel of every op that has no other."""
    views: list[tuple[torch.Tensor, torch.Tensor]] = []

    def lower(value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor):
            if not is_on_sim(value):
                _check_may_mix(op, name, value)
                return value
            # A tensor given twice stays one tensor, so that the host knows an op that works in place.
            seen = next((host for tensor, host in views if tensor is value), None)
            views.append((value, view_on_host(value) if seen is None else seen))
            return views[-1][1]
        if isinstance(value, list | tuple):
            return [lower(item, name) for item in value]
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def lift(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            given = next((tensor for tensor, host in views if host is value), None)
            return view_on_sim(value) if given is None else given
        if isinstance(value, list | tuple):
            return type(value)(lift(item) for item in value)
        return value

    host_args = [lower(value, name) for value, name in zip(args, _argument_names(op), strict=False)]
    host_kwargs = {name: lower(value, name) for name, value in kwargs.items()}
    with torch.autocast("cpu", enabled=False) if torch.is_autocast_enabled("cpu") else contextlib.nullcontext():
        result = _form_for(op, args)(*host_args, **host_kwargs)
    for tensor, host in views:
        if host.shape != tensor.shape:
            point_at(tensor, host)
    return lift(result)


def _form_for(op: OpOverload, args: tuple[Any, ...]) -> Kernel:
    """A number that torch wrapped in a tensor arrives unwrapped, and may need the op's scalar form."""
    has_number = any(
        isinstance(value, int | float | complex) and isinstance(argument.type, torch.TensorType)
        for value, argument in zip(args, op._schema.arguments, strict=False)
    )
    family: Any = op.overloadpacket
    takes_numbers = torch._C._should_allow_numbers_as_tensors(family.__name__)
    form: Kernel = family if has_number and not takes_numbers else op
    return form


@functools.cache
def _argument_names(op: OpOverload) -> tuple[str, ...]:
    return tuple(argument.name for argument in op._schema.arguments)


def _check_may_mix(op: OpOverload, argument: str, tensor: torch.Tensor) -> None:
    name = op.overloadpacket.__name__.rstrip("_")
    if tensor.device.type == "cpu":
        if argument in _HOST_ARGUMENTS.get(name, ()):
            return
        takes_scalar = _is_elementwise(op) or argument in _HOST_SCALAR_ARGUMENTS.get(name, ())
        is_written = any(a.name == argument and a.is_write for a in op._schema.arguments)
        if tensor.dim() == 0 and takes_scalar and not is_written:
            return
    raise RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"sim:0 and {tensor.device}! (argument {argument} of {name})"
    )


@functools.cache
def _is_elementwise(op: OpOverload) -> bool:
    # Not every in-place or `out=` form carries the tag, so the whole family is asked.
    name = op.overloadpacket.__name__
    family = getattr(aten, name.rstrip("_"), op.overloadpacket)
    tagged = any(torch.Tag.pointwise in getattr(family, form).tags for form in family.overloads())
    return tagged or family is aten.floor_divide or name.startswith("_foreach_")


def _factory(op: OpOverload) -> Kernel:
    def make(*args: Any, device: torch.device, pin_memory: bool | None = None, **kwargs: Any) -> torch.Tensor:
        if device.index:
            raise RuntimeError(f"invalid device ordinal: there is no {device}, only sim:0")
        return view_on_sim(op(*args, device="cpu", **kwargs))

    return make


def _copy(source: torch.Tensor, target: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    into, out_of = (view_on_host(t) if is_on_sim(t) else t for t in (target, source))
    into.copy_(out_of)
    return target


def _to_copy(tensor: torch.Tensor, non_blocking: bool = False, **options: Any) -> Any:
    # A copy that does not block would ask for pinned memory, and Sim has none.
    return aten._to_copy.default.redispatch(HOST_KERNEL, tensor, **options)


def _resize(tensor: torch.Tensor, size: list[int], memory_format: Any = None) -> torch.Tensor:
    storage, offset = tensor.untyped_storage(), int(tensor.storage_offset())
    needed = (offset + torch.Size(size).numel()) * tensor.element_size()
    if needed > storage.nbytes():
        grown = torch.empty(needed // tensor.element_size(), dtype=tensor.dtype, device="cpu")
        old = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
        grown.view(torch.uint8)[: len(old)] = view_on_host(old)
        point_at(tensor, grown[offset:])
    aten.resize_.default.redispatch(HOST_KERNEL, tensor, size, memory_format=memory_format)
    return tensor


def _lstm_cell(
    from_input: torch.Tensor,
    from_hidden: torch.Tensor,
    cell: torch.Tensor,
    input_bias: torch.Tensor | None = None,
    hidden_bias: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    gates = _biased(from_input, input_bias) + _biased(from_hidden, hidden_bias)
    admit, keep, candidate, emit = gates.chunk(4, dim=1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, gates


def _gru_cell(
    from_input: torch.Tensor,
    from_hidden: torch.Tensor,
    hidden: torch.Tensor,
    input_bias: torch.Tensor | None = None,
    hidden_bias: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    input_reset, input_keep, input_new = _biased(from_input, input_bias).chunk(3, dim=1)
    hidden_reset, hidden_keep, hidden_new = _biased(from_hidden, hidden_bias).chunk(3, dim=1)
    candidate = (input_new + (input_reset + hidden_reset).sigmoid() * hidden_new).tanh()
    return candidate + (input_keep + hidden_keep).sigmoid() * (hidden - candidate), candidate


def _biased(gates: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return gates if bias is None else gates + bias


def _can_swap_data(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    """Lets `.data =` cross devices, so that `module.to` keeps its parameter objects as it does on CUDA."""
    return all(t.layout == torch.strided and t.device.type in ("cpu", "cuda", "sim") for t in (tensor, other))


def device_kernels() -> dict[OpOverload, Kernel]:
    """The ops that `run_on_host` does not reach or cannot serve."""
    return {
        **{op: functools.partial(op.redispatch, HOST_KERNEL) for op in _VIEWS},
        **{op: functools.partial(run_on_host, op) for op in _NOT_DECOMPOSED},
        **{op: _factory(op) for op in (aten.empty.memory_format, aten.empty_strided.default)},
        **{op: _factory(op) for op in (aten.kaiser_window.default, aten.kaiser_window.periodic)},
        aten.kaiser_window.beta: _factory(aten.kaiser_window.beta),
        aten._efficientzerotensor.default: _factory(aten.zeros.default),
        # Sim holds no nested tensors, and this answer keeps torch's encoder off the path that makes them.
        aten._nested_tensor_from_mask_left_aligned.default: lambda tensor, mask: False,
        aten._copy_from.default: _copy,
        aten._to_copy.default: _to_copy,
        aten.resize_.default: _resize,
    }


def composite_kernels() -> dict[OpOverload, Kernel]:
    """Ops that run above autograd, which derives their gradients from the ops they call."""
    return {
        aten._thnn_fused_lstm_cell.default: _lstm_cell,
        aten._thnn_fused_gru_cell.default: _gru_cell,
        aten._has_compatible_shallow_copy_type.default: _can_swap_data,
    }
