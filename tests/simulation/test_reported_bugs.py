"""Each device bug from a public report fails on the simulated GPU where the checker says, and each fix runs."""

from pathlib import Path

import pytest

from benchmarks.real_bugs import reported_programs
from benchmarks.stock_programs import findings_in
from tests.check.test_mistakes import lines_that_fail

REPORTS = Path(__file__).parents[3] / "shared" / "data" / "real_bugs.txt"


@pytest.mark.skipif(not REPORTS.exists(), reason="needs ../shared")
def test_each_fails_at_the_right_line_and_each_fix_passes():
    programs = {title: pair for title, *pair in reported_programs(REPORTS) if title.startswith("device")}
    wanted = {title: [findings_in(wrong)[0].span.line, None] for title, (wrong, _) in programs.items()}
    assert len(wanted) == 13 and lines_that_fail(programs) == wanted
