"""Compiling, scripting and exporting, which change no device, type or shape. The program is never being exported."""

from typing import Any

import torch

from typednn._check.libraries.primitives import surely, with_present_callees

MODULES = ("torch.jit", "torch.compiler", "torch.onnx", "torch._dynamo", "torch._C")


class ScriptModule(torch.nn.Module):
    pass


def script(obj: Any, *others: object, **settings: object) -> Any:
    return with_present_callees(obj)


def compile(obj: Any = None, *others: object, **settings: object) -> Any:
    """With only settings, it gives a decorator."""
    return compile if surely(obj, None) and not settings.get("model") else settings.get("model", obj)


script_if_tracing = script_method = trace = ignore = unused = export = disable = allow_in_graph = compile


def annotate(the_type: object, the_value: Any) -> Any:
    return the_value


def is_scripting() -> bool:
    return False


is_tracing = is_compiling = is_dynamo_compiling = is_exporting = is_in_onnx_export = _get_tracing_state = is_scripting
