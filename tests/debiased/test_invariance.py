"""What is learnt does not depend on repeated rows, on a column's units, or on a wild cell."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastbias as fb

from .problems import SHAPES, counts


def fit(X, y, **options):
    return fb.DebiasedClassifier(random_state=0).fit(X, y, **options)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize(
    ("n", "d", "n_classes"), [(40, 500, 2), (90, 300, 3), (300, 60, 2), (2500, 20, 4)]
)
def test_repeated_rows_are_weights(n, d, n_classes, has_groups, form):
    rng = np.random.default_rng([n, d])
    y = np.arange(n) % n_classes
    X = rng.normal(size=(n, d)) + rng.normal(size=(n_classes, d))[y] * 1.5 / d**0.5
    for repeats in np.full(n, 3), rng.integers(1, 6, n):
        rows = np.arange(n).repeat(repeats)
        repeated = fit(form(X[rows]), y[rows], groups=rows if has_groups else None)
        weighted = fit(form(X), y, sample_weight=repeats)
        assert_allclose(repeated.predict_proba(X), weighted.predict_proba(X), atol=1e-3)
        assert repeated.n_samples_fit_ == len(rows)


def test_rows_that_only_hash_alike_are_not_merged():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = np.column_stack([1e30 * (1 + np.arange(400) // 4), rng.normal(size=(400, 20)) + y[:, None]])
    model = fit(X, y)
    assert model._held_out[0][2] is None and model.score(X, y) > 0.95


@pytest.mark.parametrize("units", [1e-1, 1e-3, 1e-9])
@pytest.mark.parametrize(
    ("n", "d", "n_telling"), [(200, 2000, 400), (200, 2000, 1900), (100, 500, 150), (700, 900, 200)]
)
def test_columns_in_small_units_are_heard(n, d, n_telling, units):
    rng, y = np.random.default_rng([n, n_telling]), np.arange(n + 2000) % 2
    X = rng.normal(size=(len(y), d))
    X[:, :n_telling] += y[:, None] * 4.5 / n_telling**0.5
    expected = fit(X[:n], y[:n]).score(X[n:], y[n:])
    X[:, :n_telling] *= units
    assert fit(X[:n], y[:n]).score(X[n:], y[n:]) > expected - 0.03 > 0.75


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "d"), [(30_000, 20), (2000, 11), (200, 20), (200, 2000)])
def test_a_wild_cell_hides_no_signal(n, d, form):
    rng, y = np.random.default_rng([n, d]), np.arange(n + 3000) % 2
    X = rng.normal(size=(len(y), d))
    X[:, 0] += 2 * y
    expected = fit(X[:n], y[:n]).score(X[n:], y[n:])
    for values in [99], [999_999_999], [1e9, -1e4], [-999] * (n // 50):
        wild = X[:n].copy()
        wild[rng.choice(n, len(values), replace=False), 0] = values
        assert fit(form(wild), y[:n]).score(X[n:], y[n:]) > expected - 0.02


@pytest.mark.parametrize(("n", "d"), [(100, 3000), (5000, 10)])
def test_heavy_tails_are_not_taken_for_wild_cells(n, d):
    rng, y = np.random.default_rng(n), np.arange(n) % 2
    X = rng.lognormal(0.3 * y[:, None], 2, (n, d))
    assert fit(X, y).n_samples_fit_ >= 0.99 * n


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_solver_can_be_named(shape):
    X, y = counts(*shape)
    chosen = fit(X, y)
    for solver in ("ridge", "logistic", "multinomial")[len(y) > 1000 :]:
        model = fb.DebiasedClassifier(solver=solver, random_state=0).fit(X, y)
        assert model.solver_ == solver and model.oof_accuracy_ > chosen.oof_accuracy_ - 0.1
        assert np.array_equal(model.coef_, chosen.coef_) == (solver == chosen.solver_)


@pytest.mark.parametrize("options", [{"solver": "lbfgs"}, {"solver": "ridge", "max_features": 3}])
def test_a_solver_that_cannot_be_used_is_refused(options):
    with pytest.raises(ValueError, match="solver"):
        fb.DebiasedClassifier(**options).fit(*counts(60, 20, 0.7, 2))


@pytest.mark.parametrize("value", [30, 50, 1000])
@pytest.mark.parametrize("seed", range(5))
def test_a_moderately_wild_cell_does_not_hide_the_one_signal_of_wide_data(seed, value):
    rng, y = np.random.default_rng(seed), np.arange(1100) % 2
    X = rng.normal(size=(1100, 300))
    X[:, 7] += 3 * y
    X[2 * rng.integers(50), 7] = value
    model = fb.DebiasedClassifier(random_state=0).fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.87
