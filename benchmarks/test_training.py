"""Whole calls to `fit`, beside scikit-learn's."""

import numpy as np
import pytest
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import fastbias as fb
from benchmarks.inputs import dataset, measure

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TRAINERS = {"fastbias": fb.SGDClassifier, "scikit-learn": linear_model.SGDClassifier}
CASES = [
    ("arcene", "float64", {"max_iter": 20, "tol": None}),
    ("arcene", "float32", {"max_iter": 20, "tol": None}),
    ("arcene", "float64", {"max_iter": 20, "tol": None, "penalty": "l1"}),
    ("arcene", "float64", {}),
    ("pcmac", "float64", {"max_iter": 20, "tol": None}),
    ("pcmac", "float64", {}),
    ("noisy 20000 4096", "float64", {"max_iter": 10, "tol": None}),
    ("noisy 20000 4096", "float32", {"max_iter": 10, "tol": None}),
    ("noisy 200000 20", "float64", {"max_iter": 10, "tol": None}),
    ("sparse 100000 1000000", "float64", {"max_iter": 10, "tol": None}),
]


@pytest.mark.parametrize("who", TRAINERS)
@pytest.mark.parametrize(("name", "dtype", "params"), CASES, ids=str)
def test_fit(name, dtype, params, who, benchmark):
    X, y = dataset(name)
    X, model = X.astype(dtype, copy=False), TRAINERS[who]("log_loss", random_state=0, **params)
    measure(benchmark, f"SGD, {name}, {dtype}, {params or 'defaults'}", lambda: model.fit(X, y))


@pytest.mark.parametrize("who", ["one pass on one thread"])
@pytest.mark.parametrize(("name", "dtype", "params"), CASES, ids=str)
def test_reading_x(name, dtype, params, who, benchmark):
    X = dataset(name)[0].astype(dtype, copy=False)
    w = np.ones(X.shape[1], dtype)
    with threadpool_limits(1):
        measure(benchmark, f"SGD, {name}, {dtype}, {params or 'defaults'}", lambda: X @ w)


@pytest.mark.parametrize("who", TRAINERS)
def test_one_against_rest(who, benchmark):
    X, y = dataset("arcene")
    y = 5 * y + np.arange(len(y)) % 5
    model = TRAINERS[who]("log_loss", max_iter=20, tol=None, random_state=0, n_jobs=-1)
    measure(benchmark, "SGD, arcene in 10 classes, 20 epochs", lambda: model.fit(X, y))


@pytest.mark.parametrize("who", TRAINERS)
def test_default_sparse_fit(who, benchmark):
    X, y = dataset("pcmac")
    model = TRAINERS[who](random_state=0)
    measure(benchmark, "SGD, pcmac, hinge loss, defaults", lambda: model.fit(X, y))


@pytest.mark.parametrize("who", TRAINERS)
def test_a_small_fit_and_search_beside_a_fit_alone(who, benchmark):
    X, y = dataset("asymmetric 100 50")

    def job():
        model = TRAINERS[who]("log_loss", max_iter=5, tol=None, random_state=0).fit(X, y)
        if who == "fastbias":
            fb.search_expert(X, y, model.coef_, model.intercept_)

    measure(benchmark, "100 × 50, our fit and search against their fit", job)
