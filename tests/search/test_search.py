"""search_expert and score_grid against brute force."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastbias as fb
from fastbias._search import dense, local
from tests.reference import brute_expert, brute_grid, predicted_figures, random_problem, sides


def csr64(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "csr": sparse.csr_matrix,
    "csr64": csr64,
}


@cache
def solved(seed, dtype, layout):
    X, y, coef, intercept = random_problem(seed, dtype)
    X = LAYOUTS[layout](X)
    return (X, y, coef, intercept), brute_expert(X, y, coef, intercept)


def assert_expert(expert, problem, expected):
    X, y, coef, intercept = problem
    assert (expert.alpha, expert.beta) == expected[:2]
    assert_array_equal(expert.coef, expected[2])
    assert expert.coef.dtype == coef.dtype
    assert not expert.coef[~expert.support].any()
    for weights, bias, accuracy in [
        (expert.coef, expert.train_bias, expert.train_accuracy),
        (coef, expert.original_bias, expert.original_accuracy),
    ]:
        excess, errors = predicted_figures(X, y, weights, intercept)
        assert (bias, accuracy) == (excess / len(y), (len(y) - errors) / len(y))


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_returns_brute_forces_cell(layout, dtype, n_jobs, isa, eager_threads):
    for seed in range(240):
        problem, expected = solved(seed, dtype, layout)
        assert_expert(fb.search_expert(*problem, n_jobs=n_jobs), problem, expected)


def test_the_problems_include_scores_that_round_across_zero():
    problems = [random_problem(seed) for seed in range(1, 240, 6)]
    summed = [tuple(figure[-1, -1] for figure in brute_grid(*p)) for p in problems]
    assert summed != [predicted_figures(*p) for p in problems]


@pytest.mark.parametrize("layout", ["C", "F", "csr"])
@pytest.mark.parametrize("n_up", [63, 64, 511, 512, 513, 4200])
def test_deep_grids(n_up, layout, isa):
    rng = np.random.default_rng(n_up)
    coef = rng.permutation(np.r_[rng.random(n_up), -rng.random(128)])
    X = rng.normal(size=(37, len(coef))) * (rng.random((37, len(coef))) < 0.3)
    problem = (LAYOUTS[layout](X), np.arange(37) % 2, coef * (-1) ** n_up, 0.1)
    assert_expert(fb.search_expert(*problem), problem, brute_expert(*problem))


@pytest.mark.parametrize("layout", ["C", "csr"])
def test_small_rounds_and_no_room_for_checkpoints(layout, monkeypatch):
    prepare = local.LocalBackend.__init__

    def cramped(self, *arguments):
        prepare(self, *arguments)
        self.max_tiles = 3

    monkeypatch.setattr(local.LocalBackend, "__init__", cramped)
    monkeypatch.setattr(local, "_QUICK_TO_READ", 0)
    monkeypatch.setattr(dense, "fits_in_memory", lambda n_bytes: False)
    for seed in range(120):
        problem, expected = solved(seed, np.float64, layout)
        assert_expert(fb.search_expert(*problem), problem, expected)


@pytest.mark.parametrize("layout", ["C", "csr"])
def test_other_influence_and_an_allowance(layout):
    for seed in range(150):
        problem, _ = solved(seed, np.float64, layout)
        rng, n = np.random.default_rng(seed), len(problem[1])
        influence, allowance = rng.integers(-3, 4, len(problem[2])), int(rng.integers(0, 3))
        expert = fb.search_expert(*problem, influence=influence, max_accuracy_loss=allowance / n)
        assert_expert(expert, problem, brute_expert(*problem, influence, allowance))


def test_the_original_is_a_candidate_whatever_the_influence():
    expert = fb.search_expert([[1, 0], [-1, 1]], [1, 0], [1, 0.5], influence=[0, 1])
    assert_array_equal(expert.coef, [1, 0.5])
    assert expert.support.all() and expert.train_accuracy == 1


def test_weights_that_differ_in_their_last_bit_are_ranked_apart():
    rng = np.random.default_rng(0)
    coef = (1 + rng.integers(0, 40, 300) * 2.0**-52) * rng.choice([-1, -0.0, 0, 1], 300)
    coef[:4] = [5e-324, -5e-324, 1e-320, -1e-320]
    ranking = fb._search.ranking.rank_features(300, coef, 0, None)
    up, down = sides(coef)
    assert ranking.columns[: len(up + down)].tolist() == up + down


@pytest.mark.parametrize("layout", ["C", "F", "csr"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rescoring_from_the_sums_agrees_with_predict(dtype, layout, monkeypatch):
    monkeypatch.setattr(local, "_QUICK_TO_READ", 0)
    for seed in range(240):
        problem, expected = solved(seed, dtype, layout)
        assert_expert(fb.search_expert(*problem), problem, expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_too_wide_for_the_cache(dtype, isa):
    rng = np.random.default_rng(0)
    X, coef = rng.standard_normal((33, 270_007), dtype), rng.standard_normal(270_007, dtype)
    by_rows, by_columns = (
        fb.score_grid(layout(X), np.arange(33) % 2, coef)
        for layout in (np.array, np.asfortranarray)
    )
    assert_array_equal(by_rows.bias, by_columns.bias)


def test_float32_rows_with_float64_weights():
    for seed in range(60):
        X, y, coef, intercept = random_problem(seed)
        problem = (X.astype(np.float32), y, coef, intercept)
        assert_expert(fb.search_expert(*problem), problem, brute_expert(*problem))


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_score_grid(layout, dtype, n_jobs, isa, eager_threads):
    for seed in range(30):
        X, y, coef, intercept = random_problem(seed, dtype)
        bias, errors = brute_grid(X, y, coef, intercept)
        rng = np.random.default_rng(seed)
        given = {"alphas": rng.integers(0, len(bias), 5), "betas": rng.integers(0, len(bias.T), 11)}
        for axes in ({}, given):
            grid = fb.score_grid(LAYOUTS[layout](X), y, coef, intercept, n_jobs=n_jobs, **axes)
            cells = np.ix_(grid.alphas, grid.betas)
            assert_array_equal(grid.bias, bias[cells] / len(y))
            assert_array_equal(grid.accuracy, (len(y) - errors[cells]) / len(y))
        assert_array_equal(grid.betas, given["betas"])


def test_default_axes_span_each_side():
    grid = fb.score_grid(np.ones((2, 1003)), [0, 1], np.r_[np.ones(1000), -np.ones(3)][None])
    assert (len(grid.alphas), grid.alphas[0], grid.alphas[-1]) == (256, 0, 1000)
    assert grid.betas.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"coef": [1, 2, 3]}, "coef has shape"),
        ({"coef": np.ones((2, 2))}, "coef has shape"),
        ({"coef": [1, np.nan]}, "coef contains NaN"),
        ({"coef": ["a", "b"]}, "real numbers"),
        ({"influence": [1]}, "influence has shape"),
        ({"intercept": np.inf}, "intercept contains"),
        ({"intercept": [1, 2]}, "one number"),
        ({"alphas": [2]}, r"alphas must lie in \[0, 1\]"),
        ({"betas": [0.5]}, "whole numbers"),
        ({"betas": []}, "non-empty"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"max_accuracy_loss": -0.1}, "max_accuracy_loss"),
    ],
)
def test_bad_arguments(arguments, message):
    function = fb.search_expert if "max_accuracy_loss" in arguments else fb.score_grid
    with pytest.raises(ValueError, match=message):
        function(np.eye(2), [0, 1], **{"coef": [1, -1]} | arguments)
