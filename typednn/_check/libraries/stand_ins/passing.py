"""The functions of torch that give back their first argument, as far as devices, types and shapes go."""

from typing import Any


def compile(model: Any = None, *others: object, **settings: object) -> Any:
    """With only settings, it gives a decorator."""
    return compile if model is None else model


script = script_if_tracing = trace = ignore = unused = export = disable = allow_in_graph = compile
weight_norm = spectral_norm = remove_weight_norm = remove_spectral_norm = compile
uniform_ = normal_ = trunc_normal_ = constant_ = ones_ = zeros_ = eye_ = dirac_ = orthogonal_ = sparse_ = compile
xavier_uniform_ = xavier_normal_ = kaiming_uniform_ = kaiming_normal_ = compile


def annotate(the_type: object, the_value: Any) -> Any:
    return the_value


def is_scripting() -> bool:
    return False


is_tracing = is_compiling = is_dynamo_compiling = is_exporting = is_scripting
