import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from fastbias._runtime import threads as _parallel
from fastbias._runtime.cpu import INSTRUCTION_SETS
from fastbias.datasets._real import _FILES, load
from tests.optional import missing_package

os.environ["MPLBACKEND"] = "Agg"
if os.environ.get("FASTBIAS_DATA"):  # some tests change directory
    os.environ["FASTBIAS_DATA"] = os.path.abspath(os.environ["FASTBIAS_DATA"])
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup():
    np.random.seed(0)  # noqa: NPY002  (a model with no random_state draws from this)


def _reason_to_skip(call):
    """Say which extra a call lacked, unless the run is meant to have them all."""
    if call and call.excinfo and not os.getenv("FASTBIAS_TEST_ALL"):
        name = missing_package(call.excinfo.value)
        return name and f"needs {name}"
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    # Before the report is made, since a traceback takes longer to format than most tests to run.
    if reason := _reason_to_skip(call):
        with pytest.raises(pytest.skip.Exception) as skipped:
            pytest.skip(reason)
        call.excinfo = skipped
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.failed and (reason := _reason_to_skip(getattr(report, "call", None))):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 0, reason)
    return report


@pytest.fixture(scope="session")
def data_file():
    """Return a function that finds a real data file, or skips the test that needs it."""

    def find(name):
        folder = os.environ.get("FASTBIAS_DATA")
        if not folder or not (Path(folder) / name).exists():
            pytest.skip(f"needs {name} in the folder that FASTBIAS_DATA names")
        return Path(folder) / name

    return find


@pytest.fixture(params=INSTRUCTION_SETS)
def isa(request, monkeypatch):
    """Run the test once on each instruction set that this CPU has."""
    monkeypatch.setenv("FASTBIAS_ISA", request.param)


@pytest.fixture
def eager_threads(monkeypatch):
    """Give even tiny inputs several threads and many tasks, whatever the machine."""
    monkeypatch.setattr(_parallel, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(_parallel, "_cpu_quota", lambda: 4)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.fixture(scope="session")
def real_set(data_file):
    """Return `datasets.load`, but skipping the test where it would download."""
    return lambda name: data_file(_FILES[name]) and load(name)
