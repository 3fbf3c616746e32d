"""Reading a table, and auditing a file of predictions, beside NumPy and pandas."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastbias as fb
from benchmarks.timing import figure, peak_bytes
from fastbias._cli.main import main


def parsers(path):
    return {
        "loadtxt's time": partial(np.loadtxt, path, delimiter=",", skiprows=1),
        f"pandas {pd.__version__}'s time": partial(pd.read_csv, path),
    }


@pytest.mark.parametrize("shape", [(2_000_000, 12), (200, 50_000), (1000, 20)])
def test_reading(shape, compare, tables, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "table.csv"
    values = rng.normal(size=(shape[0], shape[1] - 1)).round(5)
    pl.DataFrame(values).with_columns(label=rng.integers(2, size=shape[0])).write_csv(path)
    ours = partial(fb.datasets.read, path)
    row = "`datasets.read`, {:,} × {:,}".format(*shape)
    compare("files", row, ours, floors=parsers(path))
    least = peak_bytes(parsers(path)["loadtxt's time"])
    tables["files"][row]["in loadtxt's memory"] = figure(peak_bytes(ours) / least)
    assert (ours()[0] == values).all()


@pytest.mark.parametrize("n_spare", [0, 8])
def test_the_audit_of_a_log(n_spare, compare, tmp_path):
    rng, path, n_rows = np.random.default_rng(0), tmp_path / "log.csv", 2_000_000
    y = rng.integers(2, size=n_rows)
    scores = (2 * y - 0.5 + rng.normal(size=n_rows)).round(5)
    columns = {"id": np.arange(n_rows), "truth": y, "guess": 1 * (scores > 0), "score": scores}
    columns |= {f"x{j}": rng.normal(size=n_rows).round(5) for j in range(n_spare)}
    pl.DataFrame(columns).write_csv(path)
    ours = partial(main, ["audit", str(path), "--truth", "truth", "--predicted", "guess"])
    row = f"`fastbias audit`, {n_rows:,} × {len(columns)}"
    compare("files", row, ours, floors=parsers(path))
