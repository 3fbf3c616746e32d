"""Gather the benchmarks' rows into tables, print them, and with --docs put them in the manual."""

from collections import defaultdict

import pytest

from benchmarks.pages import ROOT, update_page
from benchmarks.timing import duration, figure, markdown, side_by_side, speed_up
from tests.conftest import data_file, real_set  # noqa: F401

TABLES = defaultdict(dict)


def pytest_addoption(parser):
    parser.addoption("--docs", action="store_true", help="also update docs/results/speed.md")


@pytest.fixture
def tables():
    """{table: {row: {column: text}}}, for a benchmark to add to."""
    return TABLES


@pytest.fixture
def compare(tables):
    """Return a function that adds a row: our time, against each peer and in units of each floor."""

    def add_row(table, row, ours, peers=None, floors=None):
        peers, floors = peers or {}, floors or {}
        seconds = side_by_side({"fastbias": ours} | peers | floors)
        own = seconds["fastbias"]
        cells = {"time": duration(own)}
        cells |= {f"against {name}": speed_up(own, seconds[name]) for name in peers}
        cells |= {f"in {name}": figure(own / seconds[name]) for name in floors}
        tables[table][row] = cells

    return add_row


def pytest_terminal_summary(terminalreporter, config):
    texts = {name: markdown(rows) for name, rows in TABLES.items()}
    for name, text in texts.items():
        terminalreporter.section(name)
        terminalreporter.write_line(text)
    if config.getoption("--docs"):
        update_page(ROOT / "docs" / "results" / "speed.md", texts)
