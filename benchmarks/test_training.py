"""Whole calls to `fit`, beside scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import fastbias as fb
from benchmarks.inputs import dataset, measure

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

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


def fits(X, y, *loss, **params):
    """Return our fit and scikit-learn's."""
    models = (home.SGDClassifier(*loss, random_state=0, **params) for home in (fb, linear_model))
    return [partial(model.fit, X, y) for model in models]


@pytest.mark.parametrize(("name", "dtype", "params"), CASES, ids=str)
def test_fit(name, dtype, params, benchmark):
    X, y = dataset(name)
    calls = fits(X.astype(dtype, copy=False), y, "log_loss", **params)
    measure(benchmark, f"SGD, {name}, {dtype}, {params or 'defaults'}", *calls)


@pytest.mark.parametrize("who", ["one pass on one thread"])
@pytest.mark.parametrize(("name", "dtype", "params"), CASES, ids=str)
def test_reading_x(name, dtype, params, who, benchmark):
    X = dataset(name)[0].astype(dtype, copy=False)
    w = np.ones(X.shape[1], dtype)
    with threadpool_limits(1):
        measure(benchmark, f"SGD, {name}, {dtype}, {params or 'defaults'}", lambda: X @ w)


def test_one_against_rest(benchmark):
    X, y = dataset("arcene")
    calls = fits(X, 5 * y + np.arange(len(y)) % 5, "log_loss", max_iter=20, tol=None, n_jobs=-1)
    measure(benchmark, "SGD, arcene in 10 classes, 20 epochs", *calls)


def test_default_sparse_fit(benchmark):
    measure(benchmark, "SGD, pcmac, hinge loss, defaults", *fits(*dataset("pcmac")))


def test_a_small_fit_and_search_beside_a_fit_alone(benchmark):
    X, y = dataset("asymmetric 100 50")
    ours, theirs = fits(X, y, "log_loss", max_iter=5, tol=None)

    def job():
        model = ours()
        fb.search_expert(X, y, model.coef_, model.intercept_)

    measure(benchmark, "100 × 50, our fit and search against their fit", job, theirs)
