"""Has torch.fx record a layer whole, as it does the layer's torch twin.

Tracing through one would fix its train or eval mode in the graph, and count a batch in a batch norm.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Proxy, Tracer


def call_while_tracing(layer: torch.nn.Module, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    proxy = next((value for value in (*args, *kwargs.values()) if isinstance(value, Proxy)), None)
    if proxy is None or not isinstance(tracer := proxy.tracer, Tracer) or not _is_leaf(layer):
        return call(*args, **kwargs)

    def record(*args: Any, **kwargs: Any) -> Proxy:
        return tracer.create_proxy("call_module", tracer.path_of_module(layer), args, kwargs)

    return tracer.call_module(layer, record, args, kwargs)


def _is_leaf(layer: torch.nn.Module) -> bool:
    home = str(getattr(layer.forward, "__module__", None))
    is_twins = home.startswith("torch.nn.modules.") and not isinstance(layer, torch.nn.Sequential)
    return is_twins or home == "typednn._layers.attention"
