"""A forward pass on the owner as a node of the local autograd graph."""

from typing import Any

import torch
from torch.autograd import forward_ad

from typednn._errors import TypedNNError
from typednn._torch_private import backward_keeps_graph, backward_reaches, is_in_backward
from typednn.split._client import Client, Key
from typednn.split._oversight import Progress
from typednn.split._values import decode


class _Crossing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, passed: tuple[Client, Key, Progress, list[Any], list[bool]], *inputs: torch.Tensor) -> Any:
        # The key lives as long as this node, so a result that is dropped frees the owner's graph.
        ctx.client, ctx.key, ctx.progress, outputs, tracked = passed
        ctx.devices = [tensor.device for tensor in inputs[1:]]
        ctx.set_materialize_grads(False)
        if not all(tracked):
            ctx.mark_non_differentiable(*(output for output, flag in zip(outputs, tracked, strict=True) if not flag))
        ctx.save_for_backward(inputs[0])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> Any:
        if torch.is_grad_enabled():
            raise TypedNNError(
                "gradients of gradients do not pass through a remote module; "
                "drop create_graph=True, or take the gradient with respect to the module's result"
            )
        _ = ctx.saved_tensors  # raises torch's own error on a second pass without `retain_graph`
        given = {position: gradient for position, gradient in enumerate(gradients) if gradient is not None}
        # `autograd.grad` and `backward(inputs=...)` leave other gradients alone.
        to_weights = backward_reaches(ctx.next_functions[0][0])
        if to_weights and given:
            ctx.progress.note_gradient()
        keep = backward_keeps_graph()
        request = {"key": ctx.key.number, "positions": list(given), "keep": keep, "to_weights": to_weights}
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
    client: Client,
    module: Key,
    progress: Progress,
    sources: list[str | None],
    tensors: list[torch.Tensor],
    loss: list[Any] | None = None,
) -> Any:
    """Each source is a data set's name, whose tensor holds row numbers, or None for a tensor to pass as it is."""
    if is_in_backward():
        # Dropout would draw other numbers there, and batch norm count the batch twice.
        raise TypedNNError("a remote module cannot run again during backward(); checkpoint only the local layers")
    unpack_dual: Any = forward_ad.unpack_dual
    if any(unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise TypedNNError("forward-mode gradients do not pass through a remote module; use backward()")
    key = client.new_key() if torch.is_grad_enabled() else None
    wanted = [tensor.requires_grad if name is None else name for name, tensor in zip(sources, tensors, strict=False)]
    (structure, tracked), outputs = client.ask(
        "forward", tensors, module=module.number, key=key and key.number, sources=wanted, loss=loss
    )
    outputs = [output.to(client.device) for output in outputs]
    if key is not None and any(tracked):
        inputs = [tensor for tensor in tensors if tensor.requires_grad]
        cross: Any = _Crossing.apply
        outputs = cross((client, key, progress, outputs, tracked), _REMOTE_WEIGHTS, *inputs)
    return decode(structure, outputs)
