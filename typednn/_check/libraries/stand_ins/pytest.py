"""pytest's marks. One gives back the test that it is put on, and does not start it."""

from typing import Any

from typednn._check.libraries.primitives import is_known

MODULES = ("pytest.mark.*",)


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    is_bare = is_known(arguments) and len(arguments) == 1 and not keywords
    if is_bare and is_known(arguments[0]) and callable(arguments[0]):
        return arguments[0]
    return lambda test: test
