"""Measures typednn beside its baselines, prints a table of ratios and draws a chart."""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch

import typednn as tn
from benchmarks import (
    calls,
    catching,
    check_agreement,
    check_speed,
    checking,
    checkpoints,
    copies,
    growth,
    models,
    report,
    simulation,
    split,
)
from benchmarks.harness import Bench, Row
from typednn.testing import Sim

GROUPS: dict[str, Callable[[Bench], Iterable[Row]]] = {
    "mlp": calls.mlp,
    "layers": calls.layers,
    "checked": calls.checked,
    "to_device": copies.to_device,
    "optimizer_steps": copies.optimizer_steps,
    "resnet-eager": partial(models.compare, models.resnet_pair, False),
    "encoder-eager": partial(models.compare, models.encoder_pair, False),
    "gpt2-eager": partial(models.compare, models.gpt2_pair, False),
    "resnet-compiled": partial(models.compare, models.resnet_pair, True),
    "encoder-compiled": partial(models.compare, models.encoder_pair, True),
    "gpt2-compiled": partial(models.compare, models.gpt2_pair, True),
    "mypy": checking.mypy,
    "import": checking.importing,
    "growth-checking": growth.checking,
    "growth-running": growth.running,
    "checkpoints": checkpoints.memory,
    "checkpoint_times": checkpoints.times,
    "split": split.step,
    "bugs": catching.bugs,
    "check-agreement": check_agreement.agreement,
    "check-growth": check_speed.growth,
    "editor": check_speed.editor,
    "simulation": simulation.resnet_step,
}


def parse(arguments: list[str] | None) -> tuple[argparse.Namespace, list[str], Bench]:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=f"groups: {', '.join(GROUPS)}")
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="run only the groups whose names contain one")
    parser.add_argument("--device", default="cpu", help="where the models run: cpu (the default), cuda, cuda:1, sim")
    parser.add_argument("--quick", action="store_true", help="small models and two rounds: finds errors, not speed")
    parser.add_argument("--json", type=Path, metavar="PATH", help="also write the results to this file")
    parser.add_argument("--chart", type=Path, default=Path("build/benchmarks.svg"), metavar="PATH", help="SVG or PNG")
    options = parser.parse_args(arguments)
    for word in options.filters:
        if not any(word in name for name in GROUPS):
            parser.error(f"no group has {word!r} in its name; the groups are {', '.join(GROUPS)}")
    if options.chart.suffix not in (".svg", ".png"):
        parser.error(f"--chart must end in .svg or .png, got {options.chart}")
    try:
        device = torch.empty(0, device=Sim() if options.device == "sim" else tn.choose_device(options.device)).device
        # Before the run, so that a wrong path does not cost its results.
        for path in filter(None, (options.json, options.chart)):
            path.parent.mkdir(parents=True, exist_ok=True)
    except (tn.DeviceError, OSError) as error:
        parser.error(str(error))
    if device.type == "meta":
        parser.error("meta holds no values, so the two sides could not be compared")
    names = [name for name in GROUPS if any(word in name for word in options.filters or [""])]
    return options, names, Bench(device, options.quick)


def main(arguments: list[str] | None = None) -> int:
    """Fails if a benchmark raises or its two sides disagree. A missed target is only reported."""
    options, names, bench = parse(arguments)
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # The profiler would announce every start and stop.
    torch.set_num_threads(1)
    rows: list[Row] = []
    failed = []
    for number, name in enumerate(names, 1):
        print(f"[{number}/{len(names)}] {name} ", end="", file=sys.stderr, flush=True)
        start = time.perf_counter()
        torch.manual_seed(0)
        try:
            for row in GROUPS[name](bench):
                rows.append(row)
                print(".", end="", file=sys.stderr, flush=True)
        except Exception:
            failed.append(name)
            traceback.print_exc()
        print(f" {time.perf_counter() - start:.0f} s", file=sys.stderr)

    caption = report.machine(bench) + ("; a quick run, whose figures mean nothing" if bench.quick else "")
    print(f"\n{caption}\n\n{report.table(rows, judged=not bench.quick)}\n")
    if options.json:
        report.write_json(options.json, rows, bench, failed)
    timed = [row for row in rows if row.unit == "s"]
    if charted := [row for row in timed if row.target] or timed or rows:
        report.draw_chart(options.chart, charted, caption)
        print(f"chart: {options.chart}")
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
