"""How many of other projects' GPU tests pass on the simulated GPU.

    python -m benchmarks.gpu_suites FOLDER [PROJECT ...] [--size 150] [--gpus 1] [--failures]

FOLDER holds each project's tests, under the name in `shared/data/gpu_suites.tsv`, and the projects must be installed.
A seeded sample of each suite runs under `--sim-cuda`. A failure counts against the simulation unless the test also
fails without it, or needs the network, which is shut off. Results stay in FOLDER, and `--failures` reruns only those.
"""

import argparse
import csv
import ipaddress
import json
import os
import random
import re
import shlex
import subprocess
import sys
from collections.abc import Generator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final

import pytest

_TABLE: Final = Path(__file__).parents[2] / "shared" / "data" / "gpu_suites.tsv"
_JOB: Final = "GPU_SUITES_JOB"
_NO_NETWORK: Final = "the network is shut off"
_NEEDS_NETWORK: Final = re.compile(rf"{_NO_NETWORK}|offline mode|couldn't connect to|HF_HUB_OFFLINE", re.IGNORECASE)
_SECONDS_A_TEST: Final = 300


def _outcomes(path: Path) -> dict[str, str]:
    """The last word on each test. One that started and never ended took its process with it."""
    return dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}


def _run(folder: Path, arguments: list[str], results: Path, gpus: int, size: int, only: list[str] | None) -> None:
    """Starts pytest again after each crash."""
    job = json.dumps({"results": str(results), "size": size, "only": only})
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])])
    variables = {_JOB: job, "PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if "--sim-cuda" in arguments:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(gpus)))
    command = [sys.executable, "-m", "pytest", "-p", "benchmarks.gpu_suites", "-q", "--tb=short", *arguments]
    command += ["--continue-on-collection-errors", "-p", "no:cacheprovider", f"--timeout={_SECONDS_A_TEST}"]
    command += ["--no-cov"] if find_spec("pytest_cov") else []
    while True:
        before = _outcomes(results)
        with results.with_suffix(".log").open("a") as log:
            subprocess.run(command, cwd=folder, env=os.environ | variables, stdout=log, stderr=log)
        after = _outcomes(results)
        if after == before or list(after.values())[-1] != "crashed":
            return


def _measure(top: Path, suite: dict[str, str], options: argparse.Namespace) -> tuple[int, list[str]]:
    """The number of tests that passed, and those that failed only on the simulation."""
    folder, arguments = top / suite["folder"], shlex.split(suite["pytest arguments"])
    simulated, plain = (top / f"{suite['project']} {kind}.jsonl" for kind in (f"{options.gpus} gpus", "cpu"))
    kept = _outcomes(simulated) if options.failures else {}
    again = [test for test, outcome in kept.items() if outcome in ("failed", "crashed")]
    simulated.write_text("".join(f"{json.dumps(pair)}\n" for pair in kept.items() if pair[0] not in again))
    if again or not kept:
        _run(folder, arguments, simulated, options.gpus, options.size, again or None)
    outcomes = _outcomes(simulated)
    if not outcomes:
        raise SystemExit(f"no test of {suite['project']} ran; see {simulated.with_suffix('.log')}")
    failed = [test for test, outcome in outcomes.items() if outcome in ("failed", "crashed")]
    twins = {test: re.sub(r"(?<=[\[-])cuda(:0)?(?=[]-])", "cpu", test) for test in failed}
    if untried := [twin for twin in twins.values() if twin not in _outcomes(plain)]:
        on_cpu = shlex.join(arguments).replace("--sim-cuda", "").replace("-m needs_cuda", "")
        _run(folder, shlex.split(on_cpu.replace("--device cuda", "--device cpu")), plain, 0, options.size, untried)
    ours = [test for test in failed if _outcomes(plain).get(twins[test]) not in ("failed", "crashed", "offline")]
    return sum(outcome == "passed" for outcome in outcomes.values()), ours


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("projects", nargs="*")
    parser.add_argument("--size", type=int, default=150, help="tests to run of each suite, not counting skipped ones")
    parser.add_argument("--gpus", type=int, default=1)
    parser.add_argument("--failures", action="store_true")
    options = parser.parse_args()
    all_passed = all_failed = 0
    for suite in csv.DictReader(_TABLE.read_text().splitlines(), delimiter="\t"):
        if not suite["project"].startswith("pytorch") and suite["project"].startswith((*options.projects,) or ""):
            passed, failed = _measure(options.folder.resolve(), suite, options)
            all_passed, all_failed = all_passed + passed, all_failed + len(failed)
            print(f"{suite['project']}: {passed} of {passed + len(failed)}", *failed, sep="\n  ", flush=True)
    print(f"In all: {all_passed} of {all_passed + all_failed}")


# The rest is the plugin that runs inside each project's pytest.


def pytest_configure(config: pytest.Config) -> None:
    sys.addaudithook(_refuse_network)
    if _JOB in os.environ:
        # A test's own children, such as Lightning's ranks, may run pytest again.
        config.pluginmanager.register(_Sample(**json.loads(os.environ.pop(_JOB))))


def _refuse_network(event: str, args: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host in (None, "", "localhost"):
        return
    if not re.fullmatch(r"[\d.]+|[\da-f]*:.*", str(host)) or not ipaddress.ip_address(host).is_loopback:
        raise OSError(_NO_NETWORK)


class _Sample:
    def __init__(self, results: str, size: int, only: list[str] | None) -> None:
        self.results, self.size, self.only = Path(results), size, only
        self.outcomes = _outcomes(self.results)

    def note(self, test: str, outcome: str) -> None:
        self.outcomes[test] = outcome
        with self.results.open("a") as file:
            print(json.dumps([test, outcome]), file=file)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        # Lightning's suite is mostly of the CPU, and marks the rest.
        marked = [item for item in items if any(mark.kwargs.get("min_cuda_gpus") for mark in item.iter_markers())]
        chosen = sorted(marked or items, key=lambda item: random.Random(item.nodeid).random())
        if self.only is not None:
            chosen = [item for item in items if item.nodeid in self.only]
        items[:] = [item for item in chosen if item.nodeid not in self.outcomes]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.note(item.nodeid, "crashed")
        result = yield
        if self.only is None and sum(outcome != "skipped" for outcome in self.outcomes.values()) >= self.size:
            item.session.shouldstop = "the sample is complete"
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.note(report.nodeid, "offline" if _NEEDS_NETWORK.search(report.longreprtext) else "failed")
        elif report.when == "call" or report.skipped:
            self.note(report.nodeid, report.outcome)


if __name__ == "__main__":
    main()
