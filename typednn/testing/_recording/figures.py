"""Adds up a GPU's records for the report."""

import linecache
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from typednn._running.report import KINDS
from typednn.testing._origins import Line, Place
from typednn.testing._recording.ledger import Book, Record

Key = TypeVar("Key", bound=Hashable)

_MOST_HOLDERS, _MOST_POINTS = 20, 600


def _describe_line(line: Line | None) -> dict[str, Any]:
    if line is None:
        return {"file": None, "line": None, "source": ""}
    return {"file": line.path, "line": line.number, "source": linecache.getline(*line).strip()[:300]}


def describe_place(place: Place) -> dict[str, Any]:
    inside = _describe_line(place.inside) if place.line and place.inside else None
    return _describe_line(place.line or place.inside) | {"inside": inside}


def describe_gpu(book: Book) -> dict[str, Any]:
    held = book.at_peak()
    by_kind = Counter(dict.fromkeys(KINDS, 0))
    for record in held:
        by_kind[record.kind] += record.size
    modules = _holders(held, lambda record: record.module and _for_all_layers(record.module))
    refused = None if book.refused is None else {"bytes": book.refused[0]} | describe_place(book.refused[1])
    return {
        "index": book.allocator.index,
        "peak_allocated": book.peak,
        "peak_reserved": book.peak_reserved,
        "at_peak": dict(by_kind),
        "peak_at": book.last_before_peak and describe_place(book.last_before_peak.place),
        "modules": [{"module": name} | figures for name, figures in modules],
        "lines": [describe_place(place) | figures for place, figures in _holders(held, lambda record: record.place)],
        "out_of_memory": refused,
        "timeline": _timeline(book),
    }


def _for_all_layers(module: str) -> str:
    """The layers of a stack are alike, and it is their sum that matters. Those of a bare `Sequential` are not."""
    return module if module.count(".") == 1 else re.sub(r"(?<=\.)\d+(?=\.|$)", "*", module)


def _holders(held: list[Record], key_of: Callable[[Record], Key | None]) -> list[tuple[Key, dict[str, Any]]]:
    sizes: defaultdict[Key, Counter[str]] = defaultdict(Counter)
    for record in sorted(held, key=lambda record: record.start):
        if (key := key_of(record)) is not None:
            sizes[key][record.kind] += record.size
    largest = sorted(sizes.items(), key=lambda pair: -pair[1].total())[:_MOST_HOLDERS]
    return [(key, {"bytes": kinds.total(), "kinds": dict(kinds.most_common())}) for key, kinds in largest]


def _timeline(book: Book) -> dict[str, Any]:
    """Each point is the fullest moment of its stretch of time, so that no peak is lost."""
    length = book.history_ends or book.clock + 1
    changes = [(0, 0)] * length
    for record in book.history:
        kind = KINDS.index(record.kind)
        changes[record.start] = kind, record.size
        if record.end is not None and record.end < length:
            changes[record.end] = kind, -record.size
    stretch = -(-length // _MOST_POINTS)
    now, total, points = [0] * len(KINDS), 0, []
    for start in range(0, length, stretch):
        most, fullest = -1, now
        for kind, size in changes[start : start + stretch]:
            now[kind] += size
            total += size
            if total > most:
                most, fullest = total, list(now)
        points.append(fullest)
    return {
        "kinds": {kind: [point[index] for point in points] for index, kind in enumerate(KINDS)},
        "steps": [tick // stretch for tick in book.steps_at],
        "is_whole": book.history_ends is None,
    }
