import hashlib
import io as stream
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import io

from fastbias import datasets
from fastbias.datasets import _real

X = np.arange(10.0).reshape(5, 2)
Y = np.array([3, 3, 7, 3, 7])
MAJORITY = [1, 1, 0, 1, 0]


def mat_bytes(**variables):
    io.savemat(file := stream.BytesIO(), variables)
    return file.getvalue()


def test_the_generator_follows_equation_4():
    X, y = datasets.make_asymmetric(40_000, 2, 3, prior=0.7, random_state=0)
    assert y.mean() == pytest.approx(0.7, abs=0.01)
    assert_allclose(X[y == 0].mean(axis=0), [0, 1, 0, 0], atol=0.08)
    assert_allclose(X[y == 1].mean(axis=0), [1, 0, 1, 1], atol=0.08)
    assert_allclose(np.cov(X[y == 1].T), np.diag([1, 1, 9, 9]), atol=0.2)
    assert_array_equal(X, datasets.make_asymmetric(40_000, 2, 3, prior=0.7, random_state=0)[0])


@pytest.mark.parametrize(
    ("name", "shape", "prior"),
    [
        ("arcene", (200, 10_000), 0.560),
        ("colon", (62, 2000), 0.645),
        ("prostate", (102, 5966), 0.510),
        ("glioma_stand_in", (85, 12_713), 0.694),
        ("micromass", (571, 1300), 0.690),
        ("pcmac", (1943, 3289), 0.505),
        ("basehock", (1993, 4862), 0.501),
        ("madelon", (2600, 500), 0.500),
    ],
)
def test_real_sets(name, shape, prior, real_set):
    X, y = real_set(name)
    assert (X.shape, X.dtype, X.flags.c_contiguous) == (shape, np.float64, True)
    assert y.mean() == pytest.approx(prior, abs=5e-4)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve every download from loopback. `tamper` changes the bytes after their length is sent."""
    files = {
        "colon.mat": mat_bytes(X=X, Y=Y),
        "pure_spectra_matrix.csv": b"0;1.5\n2;0\n0;3\n",
        "pure_spectra_metadata.csv": b"Species;Strain\nRTO.TQH;1\nBUT.YZE;2\nBUT.YZE;2\n",
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = files[self.path[1:]]
            http.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(http.tamper(content))

        def log_message(self, *arguments):
            pass

    http = HTTPServer(("127.0.0.1", 0), Handler)
    http.requests, http.tamper, http.cache = 0, bytes, tmp_path / "fastbias"
    downloads = {
        name: (f"http://127.0.0.1:{http.server_port}/{name}", hashlib.sha256(content).hexdigest())
        for name, content in files.items()
    }
    monkeypatch.setattr(_real, "_DOWNLOADS", downloads)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("FASTBIAS_DATA", raising=False)
    threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
    yield http
    http.shutdown()
    http.server_close()


def test_downloads_once(server):
    for _ in range(2):
        assert datasets.load("colon")[1].tolist() == MAJORITY
    assert server.requests == 1


def test_micromass_is_built_from_its_two_files(server):
    X, y = datasets.load("micromass")
    assert (X.tolist(), y.tolist()) == ([[0, 1.5], [2, 0], [0, 3]], [0, 1, 1])


@pytest.mark.parametrize("tamper", [lambda content: content[:50], lambda content: content[::-1]])
def test_a_cut_or_wrong_download_leaves_no_cache(tamper, server):
    server.tamper = tamper
    with pytest.raises(OSError, match=r"Could not download.*FASTBIAS_DATA"):
        datasets.load("colon")
    assert not list(server.cache.iterdir())


def test_a_damaged_cache_is_fetched_again(server):
    datasets.load("colon")
    (server.cache / "colon.mat").write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="checksum"):
        assert_array_equal(datasets.load("colon")[0], X)


def test_the_data_folder_comes_first(server, tmp_path, monkeypatch):
    monkeypatch.setenv("FASTBIAS_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"SMK-CAN-187\.mat"):
        datasets.load("smokers")
    for file in ("SMK-CAN-187.mat", "colon.mat"):
        (tmp_path / file).write_bytes(mat_bytes(X=-X, Y=Y))
    assert_array_equal(datasets.load("smokers")[0], -X)
    assert_array_equal(datasets.load("colon")[0], -X)
    assert server.requests == 0
