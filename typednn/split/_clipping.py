"""Clipping the gradients of both halves together."""

from collections.abc import Iterable
from typing import Any

import torch

from typednn.split._handles import RemoteModule


def clip_grad_norm_(
    parts: Iterable["RemoteModule[Any, Any] | torch.nn.Module | torch.Tensor"], max_norm: float, norm_type: float = 2.0
) -> torch.Tensor:
    """As torch's, over remote modules, local modules and parameters together. Returns their norm, on the CPU."""
    handles: dict[object, RemoteModule[Any, Any]] = {}
    weights: dict[int, torch.Tensor] = {}
    for part in parts:
        if isinstance(part, RemoteModule):
            handles[part._progress] = part
        elif isinstance(part, torch.nn.Module):
            weights |= {id(weight): weight for weight in part.parameters()}
        elif isinstance(part, torch.Tensor):
            weights[id(part)] = part
        else:
            raise TypeError(f"clip_grad_norm_ takes handles, modules and parameters, got a {type(part).__name__}")
    gradients = [weight.grad for weight in weights.values() if weight.grad is not None]
    with torch.no_grad():
        norms = [torch.nn.utils.get_total_norm(gradients, norm_type).cpu()]
        for handle in handles.values():
            norms += handle._client.ask("gradient_norm", key=handle._key.number, norm_type=float(norm_type))[1]
        total = torch.stack(norms).norm(norm_type)
        factor = (max_norm / (total + 1e-6)).clamp(max=1.0).item()
        for gradient in gradients:
            gradient.mul_(factor)
    for handle in handles.values():
        handle._client.tell("scale_gradients", key=handle._key.number, factor=factor)
    norm: torch.Tensor = total
    return norm
