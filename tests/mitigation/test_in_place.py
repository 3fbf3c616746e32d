"""Lists of rows give what copies of those rows do, and groups stay together."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold

import fastbias as fb
from fastbias._input.matrix import as_matrix
from fastbias._input.target import Target
from fastbias._mitigation import folds
from fastbias._search import dense
from fastbias._search.api import solve
from fastbias._search.problem import local_problem
from fastbias._sgd import papers_learner
from fastbias._sgd.engine import train
from tests.search.shared import assert_same

KINDS = [fb.ExpertClassifier, fb.ParityClassifier, fb.L1Classifier]


def problem(n_rows, n_columns, seed):
    X, y = fb.datasets.make_asymmetric(n_rows, n_columns, 3, random_state=seed)
    among = np.flatnonzero(np.random.default_rng(seed).random(n_rows) < 0.7)
    return X, y, among


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_iter": 5, "tol": None},
        {"max_iter": 300, "tol": None, "average": True},
        {"class_weight": "balanced", "penalty": "l1"},
        {"early_stopping": True},
    ],
    ids=str,
)
def test_training_on_a_list_of_rows(layout, settings):
    X, y, among = problem(90, 600, seed=0)
    X = as_matrix(layout(X / 10))
    model = fb.SGDClassifier("log_loss", alpha=0.01, random_state=0, **settings)
    (end,) = train(X, model._plan(Target.of(y), among).jobs, None)
    expected = clone(model).fit(X.values[among], y[among])
    assert_allclose(end.shown()[0], expected.coef_[0], atol=1e-9)
    assert end.epochs == expected.n_iter_


@pytest.mark.parametrize("wide", [0, dense.WIDE])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_searching_a_list_of_rows(seed, layout, wide, monkeypatch):
    monkeypatch.setattr(dense, "WIDE", wide)
    X, y, among = problem(75, 700, seed)
    if seed % 2:  # whose scores tie at zero
        X = X.round()
    coef = np.sign(X.T @ (y - 0.5))
    found = solve(local_problem(as_matrix(layout(X)), Target.of(y), among, coef, 0.0, None, None))
    assert_same(found, fb.search_expert(X[among], y[among], coef))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_the_guard_decides_as_it_would_on_copies(kind, seed, monkeypatch):
    X, y, _ = problem(100, 300, seed)
    in_place = kind(random_state=seed).fit(X, y)
    monkeypatch.setattr(folds, "is_trained_in_place", lambda *_: False)
    on_copies = kind(random_state=seed).fit(X, y)
    assert in_place.reason_ == on_copies.reason_
    assert_array_equal(in_place.coef_, on_copies.coef_)
    assert_allclose(in_place.intercept_, on_copies.intercept_)


def test_the_guard_copies_no_fold():
    X, y, _ = problem(600, 5000, seed=0)
    tracemalloc.start()
    fb.ExpertClassifier(random_state=0, n_jobs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * X.nbytes


@pytest.mark.parametrize("kind", KINDS)
def test_groups_reveal_the_bias_that_their_own_rows_hide(kind):
    X, y = fb.datasets.make_asymmetric(60, 1000, 3, random_state=0)
    patients = np.repeat(np.arange(60), 6)
    visits = X[patients] + 2 * np.random.default_rng(0).normal(size=(360, X.shape[1]))
    assert "Nor are its errors" in kind(random_state=0).fit(visits, y[patients]).reason_
    assert "lopsided." in kind(random_state=0).fit(visits, y[patients], groups=patients).reason_


def test_groups_reach_an_estimator_that_needs_them():
    X, y, _ = problem(120, 10, seed=0)
    search = GridSearchCV(fb.SGDClassifier(), {"alpha": [0.1, 1]}, cv=GroupKFold(2))
    model = fb.ExpertClassifier(search, random_state=0).fit(X, y, groups=np.arange(120) // 3)
    assert model.score(X, y) > 0.6


def test_too_few_groups_are_named_as_the_cause():
    X, y = fb.datasets.make_asymmetric(2000, 500, 3, random_state=0)
    frozen = FrozenEstimator(papers_learner(0).fit(X[:100], y[:100]))
    model = fb.ExpertClassifier(frozen).fit(X[100:], y[100:], groups=np.arange(1900) % 2)
    assert "too few groups" in model.reason_


def test_weights_named_in_another_order_are_refused():
    X = pd.DataFrame({"a": [1.0, -1.0], "b": [1.0, 1.0]})
    with pytest.raises(ValueError, match="another order"):
        fb.search_expert(X, [1, 0], pd.Series({"b": 1.0, "a": 3.0}))
