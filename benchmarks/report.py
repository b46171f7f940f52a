"""The rows of a run as a Markdown table, as JSON and as a chart."""

import dataclasses
import json
import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks.harness import Bench, Row

_SCALES = {"s": ((1, "s"), (1e-3, "ms"), (1e-6, "µs")), "B": ((2**20, "MiB"), (2**10, "KiB"))}


def machine(bench: Bench) -> str:
    cpu_info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else []
    device = torch.cuda.get_device_name(bench.device) if bench.device.type == "cuda" else bench.device
    return (
        f"device {device}, {names[0] if names else platform.machine()} with {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}, torch {torch.__version__}, mypy {version('mypy')}"
    )


def _figure(value: float, unit: str) -> str:
    if unit not in _SCALES:
        return f"{value:g}"
    scale, name = next((entry for entry in _SCALES[unit] if value >= entry[0]), _SCALES[unit][-1])
    return f"{value / scale:.{0 if value >= 100 * scale else 1 if value >= 10 * scale else 2}f} {name}"


def table(rows: Sequence[Row], judged: bool) -> str:
    lines = [["Work", "Baseline", "typednn", "Baseline's", "Ratio", "Quartiles", "Target"]]
    for row in rows:
        figures = _figure(row.ours, row.unit), _figure(row.baseline, row.unit), f"{row.ratio:.2f}"
        spread = "{:.2f} to {:.2f}".format(*row.quartiles) if row.quartiles else ""
        target = f"{row.target:.2f} {'met' if row.met else 'MISSED'}" if judged and row.target else ""
        lines.append([row.name, row.against, *figures, spread, target])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def write_json(path: Path, rows: Sequence[Row], bench: Bench, failed: Sequence[str]) -> None:
    results = [dataclasses.asdict(row) | {"met": None if bench.quick else row.met} for row in rows]
    run = {"machine": machine(bench), "quick": bench.quick, "failed": failed, "rows": results}
    path.write_text(json.dumps(run, indent=2) + "\n")


def draw_chart(path: Path, rows: Sequence[Row], caption: str) -> None:
    """A bar for each ratio, with its quartiles and its target."""
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.3 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="0.6", linewidth=1, zorder=0)
    for place, row in enumerate(rows):
        low, high = row.quartiles or (row.ratio, row.ratio)
        axes.barh(place, row.ratio, 0.7, color="#d9822b" if row.met is False else "#3b7dbf")
        axes.plot([low, high], [place, place], color="black", linewidth=1)
        if row.target:
            axes.plot([row.target] * 2, [place - 0.4, place + 0.4], color="#b02020", linewidth=1.5)
        end = max(high, row.target or 0)
        axes.annotate(f"{row.ratio:.2f}", (end, place), (4, 0), textcoords="offset points", va="center", size=8)
    axes.set_yticks(range(len(rows)), [row.name for row in rows], size=8)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.margins(x=0.08)
    axes.set_xlabel("typednn / baseline (lower is better). Black: quartiles. Red: target. Orange: missed.", size=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(caption, size=8)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
