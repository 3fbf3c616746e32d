"""Each kernel and solver against a plain reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from threadpoolctl import threadpool_info, threadpool_limits

from fastbias._debiased import logistic, ridge, train
from fastbias._debiased.blas import one_blas_thread
from fastbias._debiased.newton import Newton
from fastbias._debiased.training import prepare
from fastbias._utils.moments import column_moments
from fastbias._utils.target import Target

from .problems import SHAPES, counts

FORMS = pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])


def problem(n, d, n_classes, form=np.asarray, groups=None):
    X, y = counts(n, d, 0.7, n_classes)
    X[:, 0] += 1000
    weights = np.random.default_rng(0).uniform(0.2, 2, n)
    training = prepare(form(X), Target.of(y, weights), groups, 5, False, 0, None)
    mean = np.average(X, axis=0, weights=weights)
    return training, (X - mean) / np.average((X - mean) ** 2, axis=0, weights=weights) ** 0.5


@pytest.mark.parametrize("form", [np.asarray, np.float32, np.asfortranarray, sparse.csr_array])
def test_column_moments(form, isa):
    X, weights = counts(43, 2101, 0.5)[0], np.arange(43) % 4 / 3
    X[:, 0], X[:, 1] = 0.125, X[:, 1] + 1e6
    mean, sd, density = column_moments(form(X), weights)
    assert sd[0] == 0 and density[1] == 1
    assert_allclose(mean, np.average(X, axis=0, weights=weights))
    assert_allclose(sd**2, np.average((X - mean) ** 2, axis=0, weights=weights), atol=1e-14)
    assert_allclose(density, np.average(X != 0, axis=0, weights=weights))


@FORMS
@pytest.mark.parametrize("n_vectors", [3, 21])
def test_products(form, n_vectors, isa, eager_threads):
    training, Z = problem(45, 531, 2, form)
    vectors = np.random.default_rng(0).normal(size=(n_vectors, 45))
    vectors -= vectors.mean(axis=1, keepdims=True)
    assert_allclose(training.design.correlate(vectors), vectors @ Z, atol=1e-4)
    weights = np.random.default_rng(1).normal(size=(n_vectors % 16, 531)).astype(np.float32)
    assert_allclose(training.design.scores(weights), Z @ weights.T, atol=1e-3)
    assert_allclose(training.design.gram(np.full(531, 531**-0.5)), Z @ Z.T / 531, atol=1e-3)
    assert_allclose(training.design.row_squares(training.variances), Z**2 @ training.variances)


@FORMS
@pytest.mark.parametrize("n_classes", [2, 4])
def test_each_lane_is_logistic_regression_on_its_fold(form, n_classes, isa, monkeypatch):
    monkeypatch.setattr(logistic, "_PENALTIES", [0.05])
    monkeypatch.setattr(logistic, "_STEPS", [100])
    monkeypatch.setattr(logistic, "_TOLERANCE", 1e-9)
    monkeypatch.setattr(logistic, "_RELATIVE_TOLERANCE", 0)
    training, Z = problem(61, 300, n_classes, form)
    trains, spread = training.splits.trains, np.sqrt(training.variances)
    path = logistic.Logistic(training, logistic.signed_weights(training, trains), spread**2)
    (step,) = path.steps()
    coef, intercept = path.models(step.parameters)
    for split, rows in enumerate(trains):
        y, weights = training.codes[rows] == n_classes - 1, training.weights[rows]
        peer = linear_model.LogisticRegression(C=20, tol=1e-8).fit(Z[rows] * spread, y, weights)
        expected = peer.decision_function(Z * spread) - np.log((weights @ y) / (weights @ ~y))
        assert_allclose(Z @ coef[-1, split] + intercept[-1, split], expected, atol=0.01)
        assert_allclose(step.scores[-1, ~rows[training.held_out]], expected[~rows], atol=0.01)


@FORMS
@pytest.mark.parametrize("groups", [None, np.arange(22) // 2], ids=["rows", "groups"])
def test_ridge_scores_are_those_of_refits(form, groups, isa):
    training, Z = problem(22, 1100, 3, form, groups)
    Z, Y = Z * np.sqrt(training.variances), np.eye(3)[training.codes]
    path, order = ridge.Ridge(training), training.held_out
    step = list(path.steps())[2]

    def refit(rows):
        weights = training.weights[rows]
        peer = linear_model.Ridge(ridge._PENALTIES[2]).fit(Z[rows], Y[rows], weights)
        return peer.predict(Z) - np.average(Y[rows], axis=0, weights=weights)

    for rows in ~np.eye(22, dtype=bool) if groups is None else training.splits.trains:
        assert_allclose(step.scores.T[~rows[order]], refit(rows)[~rows], atol=1e-4)
    coef, intercept = path.model(step.parameters)
    found = Z @ (coef / np.sqrt(training.variances)).T + intercept
    assert_allclose(found, refit(slice(None)), atol=1e-4)


@FORMS
@pytest.mark.parametrize("n_classes", [2, 3])
def test_newton_is_multinomial_regression_with_and_without_each_fold(form, n_classes):
    training, Z = problem(9000, 4, n_classes, form)
    found, order = Newton(training).fit(), training.held_out

    def refit(rows):
        peer = linear_model.LogisticRegression(C=1e3, tol=1e-8)
        return peer.fit(Z[rows], training.codes[rows], training.weights[rows])

    assert_allclose(found.coef, refit(slice(None)).coef_, atol=0.01)
    for rows in training.splits.trains:
        scores = found.scores.T[~rows[order]]
        scores = scores[:, 0] if n_classes == 2 else scores - scores.mean(axis=1, keepdims=True)
        assert np.abs(scores - refit(rows).decision_function(Z[~rows])).mean() < 0.005


def test_the_shapes_reach_every_solver():
    def solvers(shape):
        X, y = counts(*shape)
        return tuple(train.choose_solvers(prepare(X, Target.of(y), None, 5, True, 0, None)))

    assert len(set(map(solvers, SHAPES.values()))) == len(SHAPES)


def test_the_last_of_overlapping_fits_restores_blas():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() == before
