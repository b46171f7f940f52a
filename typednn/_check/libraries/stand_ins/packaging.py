"""The classes that compare versions."""

from typing import Any

from typednn._check.libraries.primitives import harmless_call, is_known, really, surely, unknown

MODULES = ("packaging", "packaging.version", "pkg_resources.*", "distutils.version")


@really
def _release(text: str) -> object:
    import re

    numbers = [int(part) for part in re.findall(r"\d+", re.sub(r"(?s)[^\d.].*", "", text))]
    return (*numbers, 0, 0, 0)[: max(3, len(numbers))]


def _compared(left: Any, right: Any) -> Any:
    """Below 0 if the left is the older, and above if it is the newer."""
    text = ".".join(map(str, right)) if surely(right, tuple) else str(right)
    if not is_known(left.release) or not is_known(other := _release(text)):
        return unknown("int")
    return next((a - b for a, b in zip(left.release, other, strict=False) if a != b), 0)


class Version:
    def __init__(self, version: object) -> None:
        self.base_version = self.public = str(version)
        self.release = self.version = _release(self.public)
        self.major, self.minor, self.micro = self.release[0], self.release[1], self.release[2]

    def __str__(self) -> str:
        return self.public

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def __eq__(self, other: object) -> Any:
        return _compared(self, other) == 0

    def __lt__(self, other: object) -> Any:
        return _compared(self, other) < 0

    def __le__(self, other: object) -> Any:
        return _compared(self, other) <= 0

    def __gt__(self, other: object) -> Any:
        return _compared(self, other) > 0

    def __ge__(self, other: object) -> Any:
        return _compared(self, other) >= 0


def parse(version: object) -> Any:
    return Version(version) if is_known(str(version)) else harmless_call("packaging.version.parse", version)


parse_version = LooseVersion = StrictVersion = parse
