"""The ops that the common kernel does not reach or cannot serve."""

import contextlib
import functools
from typing import Any

import torch

from typednn import _torch_private as private
from typednn._torch_private import OpOverload
from typednn.testing import _attention, _host, _sparse, _waits
from typednn.testing._advice import with_advice
from typednn.testing._gpu_only import fourier_function
from typednn.testing._kernels import Kernel, as_on_device, in_float32, run_on_host
from typednn.testing._memory import (
    HOST,
    HOST_KERNEL,
    aten,
    kept_view_on_host,
    mark_pinned,
    new_result_on,
    point_at,
    view_on,
    view_on_host,
)
from typednn.testing._names import is_gpu, is_simulated

# These touch only sizes and strides, so the host's kernel can work on the simulated tensor itself.
VIEWS: tuple[OpOverload, ...] = (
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
_TRANSFORMS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
# torch would take these apart into kernels that only a GPU has.
RECURRENT = (
    *(
        getattr(getattr(aten, kind), form)
        for kind in ("lstm", "gru", "rnn_tanh", "rnn_relu")
        for form in ("input", "data")
    ),
    aten.lstm_cell.default,
    aten.gru_cell.default,
)


class _Indices:
    """The back end has the indices up to this one."""

    highest = 0


indices = _Indices()


def _factory(op: OpOverload, *args: Any, device: torch.device, pin_memory: bool | None = None, **options: Any) -> Any:
    index = _sparse.assembling.index if device.index is None else device.index
    if index > indices.highest:
        raise RuntimeError(f"invalid device ordinal: there is no {device}, only sim:0")
    if pin_memory:
        raise RuntimeError("Only dense CPU tensors can be pinned")
    return new_result_on(torch.device("sim", index), _host.call(op, *args, device=HOST, **options))


def _copy(source: Any, target: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    if not isinstance(source, torch.Tensor):
        source = torch.tensor(source, dtype=torch.float64 if isinstance(source, float) else None, device=HOST)
    into, out_of = (kept_view_on_host(t) if is_simulated(t.device) else t for t in (target, source))
    _waits.note_copy(source, target, non_blocking)
    _host.call(aten.copy_.default, into, out_of)
    return target


def _to_copy(tensor: torch.Tensor, non_blocking: bool = False, **options: Any) -> Any:
    # A copy that does not block would ask C++ for pinned memory.
    with _waits.not_blocking() if non_blocking else contextlib.nullcontext():
        copy = aten._to_copy.default.redispatch(HOST_KERNEL, tensor, **options)
    return mark_pinned(copy) if non_blocking and copy.is_cpu and not copy.is_sparse else copy


def _resize(tensor: torch.Tensor, size: list[int], memory_format: Any = None) -> torch.Tensor:
    point_at(tensor, _host.call(aten.resize_.default, view_on_host(tensor), size, memory_format=memory_format))
    return tensor


def _empty_in_place(tensor: torch.Tensor) -> torch.Tensor:
    point_at(tensor, torch.empty(0, dtype=tensor.dtype, device=HOST))
    return tensor


def _histogram(tensor: torch.Tensor, *args: Any) -> Any:
    """Only CUDA counts integers."""
    if tensor.is_floating_point() or tensor.dtype == torch.bool:
        return run_on_host(aten.histc.default, tensor, *args)
    return view_on(tensor.device, _host.call(aten.histc.default, view_on_host(tensor.double()), *args)).to(tensor)


def _refuse_pinning(tensor: torch.Tensor, device: object = None) -> None:
    raise RuntimeError(f"cannot pin '{tensor.type()}' only dense CPU tensors can be pinned")


def _on_host_copies(op: OpOverload, *args: Any, **kwargs: Any) -> Any:
    """Runs a whole op on the CPU, above autograd, so its results and its gradients are exactly the CPU's."""
    device = next(tensor.device for tensor in _tensors(args) if is_simulated(tensor.device))
    with as_on_device(device):
        result = in_float32(op, *private.tree_map_only(torch.Tensor, torch.Tensor.cpu, args), **kwargs)
    return private.tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), result)


def _tensors(values: object) -> list[torch.Tensor]:
    return [leaf for leaf in private.tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _recurrent(op: OpOverload, *args: Any) -> Any:
    """A layer on a GPU is cuDNN's, which is stricter than the CPU's."""
    form = private.schema_of(op).overload_name
    if not (form and is_gpu(args[0].device) and args[0].numel() and torch.backends.cudnn.enabled):
        return _run_recurrent(op, *args)
    given = dict(zip((each.name for each in private.schema_of(op).arguments), args, strict=False))
    result = _run_recurrent(op, *args)
    if args[0].dtype == torch.bfloat16:
        return result  # Whether cuDNN takes it depends on its release.
    for name, state in zip(("hx", "cx"), _tensors(given["hx"]), strict=False):
        if not state.is_contiguous():
            raise RuntimeError(f"rnn: {name} is not contiguous")
    for output in result:
        if output.grad_fn is not None and not given["train"]:
            output.grad_fn.register_prehook(_refuse_backward)
    return result


def _refuse_backward(gradients: object) -> None:
    raise RuntimeError("cudnn RNN backward can only be called in training mode")


def _run_recurrent(op: OpOverload, *args: Any) -> Any:
    is_packed = private.schema_of(op).overload_name == "data"
    tensors = _tensors(args[:1] + args[2:] if is_packed else args)
    # A dry run takes the layer apart as CUDA does without cuDNN, so that what it keeps is counted.
    if len({tensor.device for tensor in tensors}) == 1 and _host.host.instead is None:
        return _on_host_copies(op, *args)
    try:
        return op.redispatch(HOST_KERNEL, *args)  # torch's own checks have the words.
    except RuntimeError as error:
        raise with_advice(error, tensors) from None


def _group_norm(x: torch.Tensor, *args: Any) -> Any:
    """torch would keep `channels_last`, as it does on the CPU and not on CUDA."""
    return aten.group_norm.default.redispatch(HOST_KERNEL, x.contiguous(), *args)


def _encoder_layer(*args: Any) -> Any:
    """CUDA shares the CPU's code, which calls other ops."""
    return aten._transformer_encoder_layer_fwd.default.redispatch(HOST_KERNEL, *args)


def _can_swap_data(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    """Lets `.data =` cross devices, so that `module.to` keeps its parameter objects as it does on CUDA."""
    return tensor.layout == other.layout and all(t.device.type in ("cpu", "cuda", "sim") for t in (tensor, other))


def device_kernels() -> dict[OpOverload, Kernel]:
    kaiser = aten.kaiser_window
    factories = (aten.empty.memory_format, aten.empty_strided.default, kaiser.default, kaiser.periodic, kaiser.beta)
    # Left alone, torch would route these to kernels that the host lacks.
    whole: tuple[OpOverload, ...] = (aten.convolution.default, aten.convolution_backward.default)
    whole += (aten._fused_rms_norm.default, aten.clone.default)
    if torch.__version__ < "2.13":
        whole += (aten.ldexp.Tensor, aten.ldexp_.default)
    return {
        **{op: functools.partial(run_on_host, op) for op in whole},
        **{op: functools.partial(_factory, op) for op in factories},
        aten._efficientzerotensor.default: functools.partial(_factory, aten.zeros.default),
        # There are no nested tensors here, and this answer keeps torch's encoder off the path that makes them.
        aten._nested_tensor_from_mask_left_aligned.default: lambda tensor, mask: False,
        aten._copy_from.default: _copy,
        aten._to_copy.default: _to_copy,
        aten._lazy_clone.default: torch.clone,
        aten.resize_.default: _resize,
        aten.set_.default: _empty_in_place,
        aten._fused_sdp_choice.default: _attention.choice,
        aten._native_multi_head_attention.default: _attention.run_multi_head,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
        aten.histc.default: _histogram,
        aten._pin_memory.default: _refuse_pinning,
        aten.is_pinned.default: lambda tensor, device=None: False,
        aten.record_stream.default: lambda tensor, stream: None,
    }


def composite_kernels() -> dict[OpOverload, Kernel]:
    """Ops that run above autograd, which derives their gradients from the ops they call."""
    transforms = [getattr(aten, f"fft_{kind}{axes}").default for kind in _TRANSFORMS for axes in ("", "2", "n")]
    return {
        **{op: functools.partial(fourier_function, op) for op in transforms},
        aten._efficient_attention_forward.default: _attention.run_efficient,
        aten.group_norm.default: _group_norm,
        **{op: functools.partial(_recurrent, op) for op in RECURRENT},
        aten.scaled_dot_product_attention.default: _attention.run,
        aten._has_compatible_shallow_copy_type.default: _can_swap_data,
    }
