"""A forward pass on the owner as a node of the local autograd graph."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from typednn._torch_private import backward_keeps_graph
from typednn.split._client import Client, Key
from typednn.split._values import decode


class _Crossing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, passed: tuple[Client, Key, list[Any], list[bool]], *inputs: torch.Tensor) -> Any:
        # The key lives as long as this node, so a result that is dropped frees the owner's graph.
        ctx.client, ctx.key, outputs, tracked = passed
        ctx.devices = [tensor.device for tensor in inputs[1:]]
        ctx.set_materialize_grads(False)
        if not all(tracked):
            ctx.mark_non_differentiable(*(output for output, flag in zip(outputs, tracked, strict=True) if not flag))
        ctx.save_for_backward(inputs[0])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> Any:
        # The wrapper is slow, and matters only under `create_graph`.
        return (once_differentiable(_send_back) if torch.is_grad_enabled() else _send_back)(ctx, *gradients)


def _send_back(ctx: Any, *gradients: torch.Tensor | None) -> Any:
    _ = ctx.saved_tensors  # raises torch's own error on a second pass without `retain_graph`
    given = {position: gradient for position, gradient in enumerate(gradients) if gradient is not None}
    keep = backward_keeps_graph()
    request = {"key": ctx.key.number, "positions": list(given), "keep": keep}
    if not ctx.devices:
        # Copied, since the caller may reuse the tensor that it gave to backward().
        ctx.client.tell("backward", [gradient.to("cpu", copy=True) for gradient in given.values()], **request)
        return None, None
    results = zip(decode(*ctx.client.ask("backward", list(given.values()), **request)), ctx.devices, strict=True)
    return None, None, *(None if gradient is None else gradient.to(device) for gradient, device in results)


# Autograd records a node only if some input wants a gradient, and the remote weights are not inputs.
with torch.inference_mode(False):
    _REMOTE_WEIGHTS = torch.empty(0, device="cpu", requires_grad=True)


def run_remotely(
    client: Client, module: Key, sources: list[str | None], tensors: list[torch.Tensor], loss: list[Any] | None = None
) -> Any:
    """Each source is a data set's name, whose tensor holds row numbers, or None for a tensor to pass as it is."""
    key = client.new_key() if torch.is_grad_enabled() else None
    wanted = [tensor.requires_grad if name is None else name for name, tensor in zip(sources, tensors, strict=False)]
    (structure, tracked), outputs = client.ask(
        "forward", tensors, module=module.number, key=key and key.number, sources=wanted, loss=loss
    )
    outputs = [output.to(client.device) for output in outputs]
    if key is not None and any(tracked):
        inputs = [tensor for tensor in tensors if tensor.requires_grad]
        cross: Any = _Crossing.apply
        outputs = cross((client, key, outputs, tracked), _REMOTE_WEIGHTS, *inputs)
    return decode(structure, outputs)
