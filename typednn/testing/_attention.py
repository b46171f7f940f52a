"""Which of its attention kernels CUDA takes for a call, on a GPU of the A100's generation."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend

from typednn import _torch_private as private
from typednn.testing._advice import with_advice
from typednn.testing._fused_attention import attend
from typednn.testing._limits import cannot_simulate
from typednn.testing._memory import HOST_KERNEL, aten
from typednn.testing._names import as_shown

_switches: Any = torch.backends.cuda
_NARROW = (torch.float16, torch.bfloat16)
_WIDEST_HEAD = 256
_PADDING = 1  # as a `mask_type`


class Request(NamedTuple):
    """The fields are those of `torch.backends.cuda.SDPAParams`."""

    query: Tensor
    key: Tensor
    value: Tensor
    attn_mask: Tensor | None = None
    dropout: float = 0.0
    is_causal: bool = False
    enable_gqa: bool = False


def _against_any_fused(call: Request) -> str | None:
    query, key, value = tensors = call.query, call.key, call.value
    if {x.dim() for x in tensors} not in ({3}, {4}):
        return "query, key and value must have 4 axes"
    if query.dim() == 4 and not query.shape[0] == key.shape[0] == value.shape[0]:
        return "query, key and value must have one batch size"
    heads = query.shape[-3]
    if key.shape[-3] != value.shape[-3] or not key.shape[-3] or heads % key.shape[-3]:
        return "the heads of key and value must be as many, and divide those of query"
    if key.shape[-3] not in (1, heads) and not call.enable_gqa:
        return "fewer heads in key and value need enable_gqa=True"
    if not query.shape[-2] or not key.shape[-2]:
        return "a sequence is empty"
    if any(x.stride(-1) != 1 and x.shape[-1] != 1 for x in tensors):
        return "the last axis of query, key and value must have stride 1"
    return None


def _against_flash(call: Request) -> str | None:
    if call.query.dtype not in _NARROW:
        return f"it takes float16 and bfloat16, not {call.query.dtype}"
    if call.attn_mask is not None:
        return "it takes no attn_mask"
    if not call.query.shape[-1] == call.key.shape[-1] == call.value.shape[-1] <= _WIDEST_HEAD:
        return f"query, key and value must have one head size, of {_WIDEST_HEAD} at most"
    if call.is_causal and call.query.shape[-2] != call.key.shape[-2]:
        return "with is_causal, query and key must be as long"
    return None


def _against_efficient(call: Request) -> str | None:
    if call.query.dtype not in (*_NARROW, torch.float32):
        return f"it takes float16, bfloat16 and float32, not {call.query.dtype}"
    step = 16 // call.query.element_size()
    if any(x.shape[-1] % step or not x.shape[-1] for x in (call.query, call.value)):
        return f"head sizes must be multiples of {step}"
    if call.attn_mask is not None and call.attn_mask.stride()[-1:] != (1,):
        return "the last axis of attn_mask must have stride 1"
    return None


def _against_cudnn(call: Request) -> str | None:
    if call.query.dtype not in _NARROW:
        return f"it takes float16 and bfloat16, not {call.query.dtype}"
    if any(x.shape[-1] % 8 or x.shape[-1] > _WIDEST_HEAD for x in (call.query, call.value)):
        return f"head sizes must be multiples of 8, and {_WIDEST_HEAD} at most"
    return None


_FUSED: dict[SDPBackend, tuple[str, Callable[[], bool], Callable[[Request], str | None]]] = {
    SDPBackend.FLASH_ATTENTION: ("Flash attention", _switches.flash_sdp_enabled, _against_flash),
    SDPBackend.EFFICIENT_ATTENTION: ("Memory efficient", _switches.mem_efficient_sdp_enabled, _against_efficient),
    SDPBackend.CUDNN_ATTENTION: ("cuDNN attention", _switches.cudnn_sdp_enabled, _against_cudnn),
}


def objection(backend: SDPBackend, call: Request) -> str | None:
    """Why a fused kernel cannot serve the call, if it cannot."""
    name, is_on, against = _FUSED[backend]
    reason = (_against_any_fused(call) or against(call)) if is_on() else "it is switched off"
    return reason and f"{name} kernel not used because: {reason}"


def can_use(backend: SDPBackend, params: Any, debug: bool = False) -> bool:
    """`torch.backends.cuda.can_use_flash_attention` and its kin."""
    reason = objection(backend, Request(*(getattr(params, name) for name in Request._fields)))
    if reason and debug:
        warnings.warn(reason, stacklevel=2)
    return reason is None and not params.query.is_cpu


def choose_backend(call: Request) -> SDPBackend:
    for backend in map(SDPBackend, private.attention_priority()):
        if backend == SDPBackend.MATH and _switches.math_sdp_enabled():
            return backend
        if backend in _FUSED and objection(backend, call) is None:
            return backend
    if not any(is_on() for _, is_on, _ in _FUSED.values()):
        raise RuntimeError(
            "No viable backend for scaled_dot_product_attention was found. "
            "This is likely due to turning off both the math kernel and the fused kernels."
        )
    reasons = [str(objection(backend, call)) for backend, (_, is_on, _) in _FUSED.items() if is_on()]
    raise RuntimeError("\n".join(["No available kernel. Aborting execution.", *reasons]))


def _request(*args: Any, scale: float | None = None, enable_gqa: bool = False) -> Request:
    return Request(*args)._replace(enable_gqa=enable_gqa)


def choice(*args: Any, **options: Any) -> int:
    return int(choose_backend(_request(*args, **options)).value)


def run(*args: Any, **options: Any) -> Any:
    """The kernel of `scaled_dot_product_attention`."""
    query, key, value, mask, dropout_p, is_causal, _ = call = _request(*args, **options)
    is_alike = all((x.device, x.dtype) == (query.device, query.dtype) and x.dim() > 1 for x in (query, key, value))
    if not is_alike or (mask is not None and mask.dtype not in (torch.bool, torch.float32, query.dtype)):
        # torch's own checks have the words.
        return aten.scaled_dot_product_attention.default.redispatch(HOST_KERNEL, *args, **options)
    backend = choose_backend(call)
    if mask is not None:
        _check_mask(mask, query, is_causal, backend)
    if backend == SDPBackend.MATH or query.dim() == 4:
        return attend(backend, query, key, value, mask, dropout_p, is_causal, **options)
    return attend(backend, query[None], key[None], value[None], mask, dropout_p, is_causal, **options)[0]


def _check_mask(mask: Tensor, query: Tensor, is_causal: bool, backend: SDPBackend) -> None:
    if is_causal:
        raise RuntimeError("_scaled_dot_product_attention: Explicit attn_mask should not be set when is_causal=True")
    if mask.device != query.device and mask.dim():
        words = (
            f"Expected all tensors to be on the same device, but got attn_bias is on {as_shown(mask.device)}, "
            f"different from other tensors on {as_shown(query.device)}"
        )
        raise with_advice(RuntimeError(words), [query, mask])
    if mask.dtype not in (torch.bool, query.dtype) and backend == SDPBackend.EFFICIENT_ATTENTION:
        raise RuntimeError("invalid dtype for bias - should match query's dtype")


def run_efficient(*args: Any, scale: float | None = None, **options: Any) -> tuple[Any, ...]:
    """`_efficient_attention_forward`, which `causal_lower_right` calls. Its heads are the third axis."""
    query, key, value = (x.transpose(1, 2) for x in args[:3])
    bias, query_starts, _, _, _, dropout_p, mask_type = args[3:10]
    if query_starts is not None or any(given is not None for given in options.values()):
        raise cannot_simulate("attention over packed sequences or windows")
    rows, columns = query.shape[2], key.shape[2]
    if mask_type:
        barred = query.new_full((rows, columns), -torch.inf).triu(1 if mask_type == 1 else columns - rows + 1)
        bias = barred if bias is None else bias + barred
    result = attend(SDPBackend.EFFICIENT_ATTENTION, query, key, value, bias, dropout_p, False, scale)
    return result.transpose(1, 2), *(query.new_empty(0) for _ in range(3)), rows, columns


def run_multi_head(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The fused path of `MultiheadAttention`. With a mask, or if they are asked for, it makes all the weights."""
    if not query.is_set_to(key) or not key.is_set_to(value):
        raise cannot_simulate("the fused attention layer on a key or value that is not the query")
    parts = F.linear(query, in_weight, in_bias).view(*query.shape[:2], 3, heads, -1).permute(2, 0, 3, 1, 4)
    if mask is None and not need_weights and width // heads % 8 == 0:
        return F.linear(run(*parts).transpose(1, 2).flatten(2), out_weight, out_bias), None
    parts = parts.contiguous()
    weights = (parts[0] @ parts[1].mT).mul_((width // heads) ** -0.5)
    if mask is not None:
        weights.masked_fill_((mask[:, None, None] if mask_type == _PADDING else mask).bool(), -torch.inf)
    weights = weights.softmax(-1) if mask is not None else torch.softmax(weights, -1, out=weights)
    result = F.linear((weights @ parts[2]).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_weights else weights
