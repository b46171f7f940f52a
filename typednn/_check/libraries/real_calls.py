"""What the models leave to Python's own library. These functions are really called, with plain data."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn


class _QuietParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def match_arguments(options: Sequence[tuple[Sequence[str], Any]], words: Sequence[str]) -> list[list[object]] | None:
    """The place in `options`, the flag and the raw value of each argument in `words`; None if argparse refuses them.

    An option is its flags, or its name, and its `nargs`.
    """
    matches: list[list[object]] = []
    actions: list[argparse.Action] = []

    class Record(argparse.Action):
        def __call__(self, parser: object, namespace: object, value: object, flag: str | None = None) -> None:
            if flag or value not in (None, []):
                matches.append([actions.index(self), flag, value])

    parser = _QuietParser(add_help=False, conflict_handler="resolve")
    try:
        for flags, nargs in options:
            action = parser.add_argument(*flags, action=Record, nargs=nargs or None)
            action.nargs, action.required = nargs, False
            actions.append(action)
        parser.parse_known_args(words)
    except (ValueError, TypeError):
        return None
    return matches
