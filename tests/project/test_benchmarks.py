"""The benchmark harness reports what it was given, and fails when it should."""

import json

import pytest
import torch

from benchmarks import __main__ as suite
from benchmarks.harness import Bench, require_same, row, take_turns
from benchmarks.mutants import MODELS
from benchmarks.twins import example_source, plain_source


def test_a_row_holds_the_median_of_the_ratios_within_rounds():
    result = row("work", "other", "s", [(1, 2), (30, 40), (9, 1)], target=0.4)
    assert (result.ours, result.baseline, result.ratio, result.met) == (9, 2, 0.75, False)


def test_the_sides_swap_places():
    clock = iter(range(4))
    assert take_turns(clock.__next__, clock.__next__, 2) == [(0, 1), (3, 2)]


def test_sides_that_disagree_are_refused():
    with pytest.raises(AssertionError):
        require_same([torch.ones(3)], [torch.ones(3) + 0.01])


def test_peak_memory_counts_what_is_held_at_once():
    def work():
        torch.empty(1000)
        return torch.empty(2000), torch.empty(500)

    assert Bench(torch.device("cpu"), quick=True).peak_bytes(work) == 2500 * 4


@pytest.mark.parametrize("model", MODELS)
def test_a_twin_is_plain_torch(model):
    assert "typednn" not in plain_source(example_source(model))


def test_a_failing_group_fails_the_run_and_keeps_the_other_results(tmp_path, monkeypatch, capsys):
    groups = {"broken": lambda bench: 1 / 0, "slow": lambda bench: [row("work", "other", "s", [(2, 1)], 1.0)]}
    monkeypatch.setattr(suite, "GROUPS", groups)
    assert suite.main(["--json", str(tmp_path / "run.json"), "--chart", str(tmp_path / "run.svg")]) == 1
    run = json.loads((tmp_path / "run.json").read_text())
    assert run["failed"] == ["broken"] and run["rows"][0]["met"] is False
    assert "MISSED" in capsys.readouterr().out and "work" in (tmp_path / "run.svg").read_text()


@pytest.mark.parametrize("arguments", [["nonsense"], ["--device", "meta"], ["--chart", "chart.txt"]])
def test_wrong_options_are_refused(arguments):
    with pytest.raises(SystemExit, match="2"):
        suite.main(arguments)
