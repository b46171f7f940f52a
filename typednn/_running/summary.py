"""The report as it is printed when a run ends."""

from collections.abc import Iterator

from typednn._byte_sizes import format_bytes
from typednn._running.report import Report, name_of, short_path, source_of, title_of, where

_MOST_HOLDERS, _MOST_LINES, _WIDEST_SOURCE = 5, 10, 70


def summary(report: Report) -> str:
    # A path or a line of source must not be able to move the cursor.
    lines = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in _lines(report))
    return "\n".join(lines)


def _lines(report: Report) -> Iterator[str]:
    steps = report["steps"]
    yield f"typednn: {'dry run' if report['dry'] else 'run'} of {steps} optimizer step{'' if steps == 1 else 's'}"
    yield from report["notes"]
    most = max((gpu["peak_allocated"] for gpu in report["gpus"]), default=None)
    for gpu in report["gpus"]:
        yield ""
        yield from _memory(gpu, report["gpu_memory"])
        if gpu["peak_allocated"] == most:
            most = None  # Ranks are much alike, so one is shown in detail.
            yield from _holders(gpu)
    if report["gpus"]:
        yield report["left_out"]
    waits = [f"{row['count']:>6}x {_line(row)}  ({row['reason']})" for row in report["waits"]]
    yield from _section("The host waits for the GPU at", waits)
    stand_ins = [f"{row['count']:>6}x {_line(row)}  ({row['asked']}: {row['given']})" for row in report["stand_ins"]]
    yield from _section("Values that a dry run does not know got stand-ins at", stand_ins)
    if files := report.get("files"):
        yield from _section("Written to a scratch folder, now deleted", [*map(short_path, files["written"])])
        yield from _section(
            "Would have been replaced or deleted, and is untouched", [*map(short_path, files["spared"])]
        )
        yield from _section("Not run, since they change files", files["commands_left_out"])
        yield ""
        yield files["effects"]


def _memory(gpu: Report, capacity: int | None) -> Iterator[str]:
    limit = "" if capacity is None else f", of {format_bytes(capacity)}"
    allocated, reserved = format_bytes(gpu["peak_allocated"]), format_bytes(gpu["peak_reserved"])
    yield f"{title_of(gpu)}: peak {allocated} allocated, about {reserved} reserved{limit}"
    if refused := gpu["out_of_memory"]:
        yield f"  ran out of memory, asking for {format_bytes(refused['bytes'])} more at {_line(refused)}"
    for kind, size in gpu["at_peak"].items():
        yield f"{format_bytes(size):>14}  {name_of(kind)}"


def _holders(gpu: Report) -> Iterator[str]:
    if gpu["peak_at"]:
        yield f"  The peak comes at {_line(gpu['peak_at'])}"
    if gpu["modules"]:
        yield "  Modules that hold most then:"
    for row in gpu["modules"][:_MOST_HOLDERS]:
        yield f"{format_bytes(row['bytes']):>14}  {row['module']}"
    if gpu["lines"]:
        yield "  Lines that hold most then:"
    for row in gpu["lines"][:_MOST_HOLDERS]:
        yield f"{format_bytes(row['bytes']):>14}  {_line(row)}"


def _line(place: Report) -> str:
    source = source_of(place)
    if len(source) > _WIDEST_SOURCE:
        source = source[: _WIDEST_SOURCE - 3] + "..."
    return f"{where(place)}: {source}" if source else where(place)


def _section(title: str, rows: list[str]) -> Iterator[str]:
    if rows:
        yield ""
        yield f"{title}:"
        yield from (f"  {row}" for row in rows[:_MOST_LINES])
    if len(rows) > _MOST_LINES:
        yield f"  and {len(rows) - _MOST_LINES} more, which --report lists"
