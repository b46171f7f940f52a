"""Each device bug from a public report fails on the simulated GPU where the checker says, and each fix runs."""

from pathlib import Path

import pytest

from benchmarks.real_bugs import reported_programs
from benchmarks.stock_programs import findings_in
from tests.check.markdown import MAIN, Program
from tests.check.running import Runner

REPORTS = Path(__file__).parents[3] / "shared" / "data" / "real_bugs.txt"


@pytest.mark.skipif(not REPORTS.exists(), reason="needs ../shared")
def test_each_fails_at_the_right_line_and_each_fix_passes():
    programs = [pair for title, *pair in reported_programs(REPORTS) if title.startswith("device")]
    assert len(programs) == 13
    with Runner() as runner:
        for pair in programs:
            wrong, fixed = (runner.run(Program("", {MAIN: text}, [], True)) for text in pair)
            assert wrong["place"] == [MAIN, findings_in(pair[0])[0].span.line]
            assert fixed["error"] is None and fixed["missing"] is None
