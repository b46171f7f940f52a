"""`json`."""

from typing import Any

from typednn._check.libraries.primitives import input_call, surely
from typednn._check.libraries.stand_ins.open_files import loaded

MODULES = ("json",)

call_other = input_call


def load(fp: object, object_hook: Any = None, object_pairs_hook: Any = None, **settings: object) -> Any:
    if settings:
        return input_call("json.load", fp)
    if object_pairs_hook is not None and object_pairs_hook is not dict:
        return _hooked(loaded(fp, "json"), lambda entries: object_pairs_hook(list(entries.items())))
    return (
        loaded(fp, "json") if object_hook is None or object_hook is dict else _hooked(loaded(fp, "json"), object_hook)
    )


def _hooked(value: Any, hook: Any) -> Any:
    if surely(value, dict):
        return hook({key: _hooked(item, hook) for key, item in value.items()})
    return [_hooked(item, hook) for item in value] if surely(value, list) else value


loads = load
