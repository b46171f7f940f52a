"""Where the devices' kernels have the host compute. A dry run takes that over."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from typednn._torch_private import OpOverload

Compute = Callable[..., Any]


class _Host:
    # Is given the op, the function that would compute it, and its arguments.
    instead: Callable[[OpOverload, Compute, Sequence[Any], Mapping[str, Any]], Any] | None = None
    # What decides whether a collective's tensors are really sent, and the same between two ranks.
    exchange: Callable[..., None] | None = None
    is_sent: Callable[..., bool] | None = None


host = _Host()


def call(op: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    """Runs an op whose tensors are the host's."""
    return op(*args, **kwargs) if host.instead is None else host.instead(op, op, args, kwargs)
