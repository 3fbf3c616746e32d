import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example_runs(example, tmp_path, monkeypatch, capsys, data_file):
    if example.name == "cells.py":
        data_file("files/pbmc_three_protocols.h5ad")
    monkeypatch.chdir(tmp_path)
    if example.name == "zarr_cluster.py":  # its workers import the main module
        pytest.importorskip("zarr")
        assert b"Bias audit" in subprocess.check_output([sys.executable, example], timeout=300)
        return
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
