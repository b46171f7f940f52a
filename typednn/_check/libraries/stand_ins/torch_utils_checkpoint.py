"""`torch.utils.checkpoint`."""

from typing import Any

MODULES = ("torch.utils.checkpoint",)


def checkpoint(
    function: Any,
    *arguments: object,
    use_reentrant: object = None,
    context_fn: object = None,
    determinism_check: object = None,
    debug: object = None,
    early_stop: object = None,
    preserve_rng_state: object = None,
    **keywords: object,
) -> Any:
    return function(*arguments, **keywords)


def checkpoint_sequential(functions: Any, segments: int, input: Any, *others: object, **settings: object) -> Any:
    for function in functions:
        input = function(input)
    return input
