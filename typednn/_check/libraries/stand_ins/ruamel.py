"""ruamel.yaml, which reads version 1.2 of YAML."""

from typing import Any

from typednn._check.libraries.primitives import input_call, is_known, surely, unknown
from typednn._check.libraries.stand_ins.open_files import loaded

MODULES = ("ruamel.*", "ruamel_yaml.*")

call_other = input_call


class YAML:
    def __init__(self, *, typ: Any = None, **settings: object) -> None:
        # The "base" loader makes a string of everything.
        self._has_types = surely(typ, None) or (is_known(typ) and typ in ("rt", "safe", "unsafe"))

    def load(self, stream: Any) -> Any:
        return safe_load(stream) if self._has_types else input_call("ruamel.yaml.load", stream)

    def __getattr__(self, name: str) -> Any:
        return unknown()


def safe_load(stream: Any, *others: object, **settings: object) -> Any:
    return loaded(stream.read_text() if hasattr(type(stream), "read_text") else stream, "yaml 1.2")


load = round_trip_load = safe_load
