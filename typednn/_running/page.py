"""The report as one HTML page, which runs no script and loads nothing."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element, tostring

from typednn._byte_sizes import format_bytes
from typednn._running.report import KINDS, Report, name_of, short_path, source_of, title_of, where

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 960, 320, 84, 24, 28
_MOST_LABELLED_STEPS = 12
_STYLE = """
:root { color-scheme: light dark; --rule: #8884 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.2rem 0 .4rem } h3 { margin: 1.4rem 0 .3rem }
code { font: 13px ui-monospace, monospace; overflow-wrap: anywhere }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .3rem .6rem; border-bottom: 1px solid var(--rule) }
td:first-child { white-space: nowrap; text-align: right; width: 5.5rem } th:first-child { text-align: right }
small { display: block; opacity: .75; overflow-wrap: anywhere }
.note { border-left: 4px solid #e69f00; padding: .1rem .8rem; overflow-wrap: anywhere }
.legend { display: flex; flex-wrap: wrap; gap: .3rem 1.4rem; list-style: none; padding: 0 }
.legend i { display: inline-block; width: .8rem; height: .8rem; margin-right: .4rem; background: var(--colour) }
.bar { display: flex; height: .8rem; margin-top: .3rem; min-width: 7rem } .bar i { background: var(--colour) }
svg { width: 100%; height: auto } svg text { font-size: 12px; fill: currentColor } polygon { fill: var(--colour) }
line { stroke: var(--rule) } line.step { stroke: currentColor; stroke-dasharray: 2 4; opacity: .6 }
line.limit { stroke: #d55e00; stroke-width: 2 }
.weights { --colour: #0072b2 } .gradients { --colour: #56b4e9 } .optimizer_state { --colour: #009e73 }
.activations { --colour: #e69f00 } .temporaries { --colour: #cc79a7 }
"""


def _tag(name: str, /, *contents: Element | str, kind: str | None = None, **attributes: object) -> Element:
    """Text only ever enters the page here, and the serialiser escapes it."""
    element = Element(name, {key.replace("_", "-"): str(value) for key, value in attributes.items()})
    if kind is not None:
        element.set("class", kind)
    for content in contents:
        if isinstance(content, Element):
            element.append(content)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + content
        else:
            element.text = (element.text or "") + content
    return element


def page(report: Report) -> str:
    title = "Dry run" if report["dry"] else "Run on a simulated GPU"
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width"),
        _tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        _tag("title", title),
        _tag("style", _STYLE),
    )
    body = _tag("body", _tag("h1", title), *_sections(report))
    return "<!doctype html>\n" + tostring(_tag("html", head, body, lang="en"), "unicode", method="html")


def _sections(report: Report) -> Iterator[Element]:
    yield _tag("p", _tag("code", shlex.join(report["command"])))
    yield _tag("p", f"Optimizer steps: {report['steps']}. Exit status: {report['status']}.")
    yield from (_tag("p", note, kind="note") for note in report["notes"])
    for gpu in report["gpus"]:
        yield from _memory(gpu, report["gpu_memory"])
    yield _tag("p", report["left_out"])
    yield _tag("h2", "Where the host waits for the GPU")
    waits = [(f"{row['count']:,}", _line(row), row["reason"]) for row in report["waits"]]
    yield _table(("Times", "Line", "Why"), waits)
    if files := report.get("files"):
        yield _tag("h2", "Values that a dry run does not know")
        stand_ins = [(f"{row['count']:,}", _line(row), row["asked"], row["given"]) for row in report["stand_ins"]]
        yield _table(("Times", "Line", "Asked for", "Stand-in"), stand_ins)
        yield _tag("h2", "Files")
        yield _tag("p", files["effects"])
        for heading, names in (
            ("Written to a scratch folder, now deleted", map(short_path, files["written"])),
            ("Would have been replaced or deleted, and is untouched", map(short_path, files["spared"])),
            ("Not run, since they change files", files["commands_left_out"]),
        ):
            if items := [_tag("li", _tag("code", name)) for name in names]:
                yield from (_tag("h3", heading), _tag("ul", *items))


def _memory(gpu: Report, capacity: int | None) -> Iterator[Element]:
    allocated, reserved = format_bytes(gpu["peak_allocated"]), format_bytes(gpu["peak_reserved"])
    yield _tag("h2", f"{title_of(gpu)}: {allocated} at the peak")
    limit = "" if capacity is None else f", of {format_bytes(capacity)}"
    yield _tag("p", f"About {reserved} is reserved{limit}.")
    if gpu["peak_at"]:
        yield _tag("p", "The peak comes at ", _tag("code", where(gpu["peak_at"])), ".")
    if refused := gpu["out_of_memory"]:
        words = f"It ran out of memory, asking for {format_bytes(refused['bytes'])} more at "
        yield _tag("p", words, _tag("code", where(refused)), ".", kind="note")
    if not gpu["peak_allocated"]:
        return
    legend = (
        _tag("li", _tag("i", kind=kind), f"{name_of(kind)} {format_bytes(size)}")
        for kind, size in gpu["at_peak"].items()
    )
    yield _tag("ul", *legend, kind="legend")
    yield _chart(gpu, capacity)
    yield _tag("h3", "Modules that hold most at the peak")
    yield _holders("Module", gpu["modules"], (_tag("code", row["module"]) for row in gpu["modules"]))
    yield _tag("h3", "Lines that hold most at the peak")
    yield _holders("Line", gpu["lines"], map(_line, gpu["lines"]))


def _chart(gpu: Report, capacity: int | None) -> Element:
    timeline = gpu["timeline"]
    count = len(timeline["kinds"][KINDS[0]])
    # A limit far above the peak would flatten the chart.
    shown_limit = capacity if capacity is not None and capacity <= 3 * gpu["peak_allocated"] else None
    top = max(gpu["peak_allocated"], shown_limit or 0)
    floor = _HEIGHT - _BOTTOM

    def x(position: int) -> str:
        return f"{_LEFT + (_WIDTH - _LEFT) * position / count:.1f}"

    def y(size: float) -> str:
        return f"{floor - (floor - _TOP) * size / top:.1f}"

    chart = _tag("svg", viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label="Allocated memory over time, by kind")
    grid = 1 << max((top // 3).bit_length() - 1, 0)
    for size in range(0, top + 1, grid):
        chart.append(_tag("line", x1=_LEFT, x2=_WIDTH, y1=y(size), y2=y(size)))
        chart.append(_tag("text", format_bytes(size), x=_LEFT - 6, y=y(size), dy=4, text_anchor="end"))
    below = [0] * count
    for kind in KINDS:
        above = [low + size for low, size in zip(below, timeline["kinds"][kind], strict=True)]
        upper, lower = (
            [f"{x(at + side)},{y(size)}" for at, size in enumerate(edge) for side in (0, 1)] for edge in (above, below)
        )
        chart.append(_tag("polygon", _tag("title", name_of(kind)), kind=kind, points=" ".join(upper + lower[::-1])))
        below = above
    every = -(-len(timeline["steps"]) // _MOST_LABELLED_STEPS)
    for number, position in enumerate(timeline["steps"], 1):
        if number % every == 0:
            chart.append(_tag("line", kind="step", x1=x(position), x2=x(position), y1=_TOP - 4, y2=floor))
            chart.append(_tag("text", f"step {number}", x=x(position), y=_TOP - 10, text_anchor="end"))
    if shown_limit is not None:
        chart.append(_tag("line", kind="limit", x1=_LEFT, x2=_WIDTH, y1=y(shown_limit), y2=y(shown_limit)))
        chart.append(_tag("text", f"the GPU has {format_bytes(shown_limit)}", x=_LEFT + 6, y=y(shown_limit), dy=15))
    caption = "time, counted in allocations and releases" + ("" if timeline["is_whole"] else "; only the run's start")
    chart.append(_tag("text", caption, x=x(count // 2), y=_HEIGHT - 8, text_anchor="middle"))
    return chart


def _holders(heading: str, rows: list[Report], names: Iterable[Element]) -> Element:
    def bar(kinds: dict[str, int]) -> Element:
        parts = (
            _tag(
                "i",
                kind=kind,
                title=f"{name_of(kind)} {format_bytes(kinds[kind])}",
                style=f"width: {kinds[kind] / rows[0]['bytes']:.1%}",
            )
            for kind in KINDS
            if kind in kinds
        )
        return _tag("div", *parts, kind="bar")

    cells = [(format_bytes(row["bytes"]), name, bar(row["kinds"])) for row, name in zip(rows, names, strict=True)]
    return _table(("Holds", heading, "As"), cells)


def _line(place: Report) -> Element:
    return _tag("div", _tag("code", source_of(place)), _tag("small", where(place)))


def _table(headings: Sequence[str], rows: Sequence[Sequence[Element | str]]) -> Element:
    if not rows:
        return _tag("p", "None.")
    head = _tag("tr", *(_tag("th", heading) for heading in headings))
    return _tag("table", head, *(_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows))
