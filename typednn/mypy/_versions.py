"""The releases that the plugin depends on: mypy's, which it must be able to work with, and torch's and its own."""

import hashlib
import importlib.util
import os
import re
import sys
from functools import cache
from typing import Final

from mypy.errors import CompileError
from mypy.plugin import Plugin

OLDEST_MYPY: Final = "2.4.1"
NEWEST_TESTED_MYPY: Final = "2.5"
_PACKAGE: Final = os.path.dirname(os.path.dirname(__file__))


def plugin_for(version: str) -> type[Plugin]:
    if _numbers(version) < _numbers(OLDEST_MYPY):
        return _refusing(f"needs mypy {OLDEST_MYPY} or later, but this is {version}; upgrade mypy")
    try:
        from typednn.mypy._dispatcher import TypedNNPlugin
        from typednn.mypy._internals import missing

        changed = missing()
    except (ImportError, AttributeError) as error:
        module = error.name if isinstance(error, ImportError) else getattr(error.obj, "__name__", "")
        if not (module or "").startswith("mypy."):
            raise
        changed = [str(module)]
    advice = f'upgrade typednn, or install "mypy=={NEWEST_TESTED_MYPY}.*"'
    if changed:
        return _refusing(f"cannot work with mypy {version}, where {changed[0]} has changed; {advice}")
    if _numbers(version)[:2] > _numbers(NEWEST_TESTED_MYPY):
        print(f"warning: the typednn plugin is untested with mypy {version}; if it fails, {advice}", file=sys.stderr)
    return TypedNNPlugin


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def _refusing(reason: str) -> type[Plugin]:
    class Refusing(Plugin):
        # An error raised any earlier would come with a line of mypy's about a broken plugin.
        def set_modules(self, modules: object) -> None:
            raise CompileError([f"error: the typednn plugin {reason}"])

    return Refusing


@cache
def fingerprint() -> str:
    """Changes whenever the types that the plugin infers may: with its code, the rules, and the release of torch."""
    folders = (found for part in ("mypy", "_rules") for found in os.walk(f"{_PACKAGE}/{part}"))
    paths = sorted(os.path.join(folder, name) for folder, _, files in folders for name in files if name.endswith(".py"))
    if (torch := importlib.util.find_spec("torch")) is not None and torch.origin is not None:
        paths.append(os.path.join(os.path.dirname(torch.origin), "version.py"))
    digest = hashlib.sha256()
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.hexdigest()
