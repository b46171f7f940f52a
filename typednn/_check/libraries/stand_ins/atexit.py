"""`atexit`. Its functions are called after a script's last statement."""

from typing import Any

_calls: list[Any] = []


def register(func: Any, /, *arguments: object, **keywords: object) -> Any:
    _calls.append((func, arguments, keywords))
    return func


def unregister(func: Any, /) -> None:
    _calls.clear()


def _run_exitfuncs() -> None:
    for func, arguments, keywords in reversed(_calls):
        func(*arguments, **keywords)
