"""Each kind of bug is real, is reported for the right reason, and goes away in its fixed twin."""

import warnings

import pytest

from benchmarks.bug_programs import BUGS, TWINS, measure
from benchmarks.programs import run
from tests.plugin.runner import CACHE

CODES = {
    "device-mismatch": ["input_on_cpu", "created_in_forward", "labels_on_other_device", "two_gpus", "numpy_off_cpu"],
    "discarded-move": ["discarded_move"],
    "shape-mismatch": [
        *("sequential_widths", "flatten_features", "conv_channels", "batch_norm_channels", "layer_norm_width"),
        *("residual_width", "heads_not_dividing", "reshape_count", "cat_wrong_axis", "loss_broadcast"),
    ],
    "dtype-mismatch": ["float_into_embedding", "double_into_linear", "float_labels"],
    "call-arg": ["argument_count"],
    "attr-defined": ["attribute_typo"],
    "arg-type": ["tuple_as_tensor"],
}
WARNED = {"loss_broadcast": "target size"}
RUNNABLE = [name for name in BUGS if name != "two_gpus"]


def test_mypy_reports_each_bug_once_and_no_twin():
    figures = measure(CACHE)
    assert figures.false_alarms == {}
    assert set(BUGS) - set(figures.caught) == {"stale_optimizer", "plain_list"}
    reported = {name: [error.rpartition("[")[2][:-1] for error in errors] for name, errors in figures.caught.items()}
    assert reported == {name: [code] for code, names in CODES.items() for name in names}


@pytest.mark.parametrize("name", RUNNABLE)
def test_twin_runs_without_a_warning(name):
    with warnings.catch_warnings(action="error"):
        assert run(TWINS[name]) is None


@pytest.mark.parametrize("name", RUNNABLE)
def test_bug_shows_when_run(name):
    if name in WARNED:
        with pytest.warns(match=WARNED[name]):
            assert run(BUGS[name]) is None
    elif name == "plain_list":
        assert run(BUGS[name]) is None, "the copy moves layers held in a plain list"
    else:
        assert run(BUGS[name]) is not None
