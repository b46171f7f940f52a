"""Amounts of memory, as people write them."""

import re

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def parse_bytes(text: str) -> int:
    """Reads "24GiB". A GPU that is sold with "24 GB" has that many GiB, so the two mean the same here."""
    found = re.fullmatch(r"\s*(\d{1,18}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(?:i?b)?|b)\s*", text.lower())
    if found is None or (size := int(float(found[1]) * _UNITS[found[2] or ""])) == 0:
        raise ValueError(f"expected a size with its unit, such as 24GiB or 500MiB, got {text!r}")
    return size


def format_bytes(size: int) -> str:
    for unit in "gmk":
        if size >= _UNITS[unit]:
            return f"{size / _UNITS[unit]:.2f} {unit.upper()}iB"
    return f"{size} bytes"
