"""`pytest --sim-cuda`. pytest imports this in every project that has typednn installed, so it imports nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("typednn").addoption("--sim-cuda", action="store_true", help="run the tests on a simulated GPU")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Runs before any conftest.py, since those often ask whether there is a GPU."""
    if early_config.known_args_namespace.sim_cuda:
        from typednn.testing import simulate_cuda

        simulate_cuda()


def pytest_report_header(config: pytest.Config) -> list[str]:
    return ["cuda: simulated by typednn"] if config.getoption("sim_cuda") else []
