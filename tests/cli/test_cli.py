import subprocess
import sys

import numpy as np
import pytest
from scipy import io, sparse

from fastbias.__main__ import main


def figures(output, label):
    line = next(line for line in output.splitlines() if line.startswith(label + " "))
    return [float(word) for word in line.split()[-4:]]


def test_the_demo_removes_the_synthetic_bias(tmp_path):
    command = [sys.executable, "-m", "fastbias", "--runs", "2", "--html", tmp_path / "a.html"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert figures(done.stdout, "DebiasedClassifier")[1] < 3 < figures(done.stdout, "before:")[1]
    assert "runs" in done.stderr
    assert "<html" in (tmp_path / "a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_matrix])
def test_a_file_of_ones_own(layout, tmp_path, capsys):
    y = np.arange(60) % 3 == 0
    X = np.random.default_rng(0).normal(size=(60, 8)) + 5 * y[:, None]
    io.savemat(tmp_path / "mine.mat", {"X": layout(X), "Y": y})
    main([str(tmp_path / "mine.mat"), "--runs", "2"])
    output = capsys.readouterr().out
    assert "60 rows, 8 features, majority 66.7%" in output
    assert figures(output, "DebiasedClassifier")[2] == 100


@pytest.mark.parametrize(
    ("data", "message"),
    [("arcane", "Choose from: arcene"), ("absent.npz", "No such file")],
)
def test_errors_are_one_line(data, message):
    with pytest.raises(SystemExit, match=message):
        main([data])


def test_the_report_never_replaces_a_data_file(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--html", str(tmp_path / "mine.mat")])
    assert "is a data file" in capsys.readouterr().err
