"""The search against brute force: tests that the CPU and the GPU both run."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import matmul

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastbias as fb
from tests.reference import brute_expert, brute_grid, figures, random_problem


@dataclass(frozen=True)
class Storage:
    """A way to keep X. `place` puts an array there, and `product` is its X @ w, in NumPy."""

    place: Callable
    dtype: type
    product: Callable = matmul

    def check(self, X, y, coef, intercept, influence=None, allowance=0):
        """Assert that the search finds brute force's expert, and reports what `predict` does."""
        placed, n = self.place(X), len(y)
        expert = fb.search_expert(
            placed, y, coef, intercept, influence=influence, max_accuracy_loss=allowance / n
        )
        alpha, beta, pruned = brute_expert(
            X, y, coef, intercept, influence, allowance, lambda w: self.product(placed, w)
        )
        assert (expert.alpha, expert.beta) == (alpha, beta)
        assert_array_equal(expert.coef, pruned, strict=True)
        assert not expert.coef[~expert.support].any()
        for weights, bias, accuracy in [
            (expert.coef, expert.train_bias, expert.train_accuracy),
            (coef, expert.original_bias, expert.original_accuracy),
        ]:
            excess, errors = figures(self.product(placed, weights) + intercept, y)
            assert (bias, accuracy) == (excess / n, (n - errors) / n)


def assert_same(found, expected):
    for name, value in vars(expected).items():
        assert_array_equal(getattr(found, name), value, err_msg=name)


class SearchTests:
    """A subclass gives the fixture `storage`, and says how many problems it can afford."""

    n_problems = 120

    def test_returns_brute_forces_cell(self, storage):
        first = self.n_problems * (storage.dtype == np.float32)
        for seed in range(first, first + self.n_problems):
            storage.check(*random_problem(seed, storage.dtype))

    @pytest.mark.parametrize("n_up", [63, 64, 511, 512, 513, 4200])
    def test_deep_grids(self, storage, n_up):
        rng = np.random.default_rng(n_up)
        coef = rng.permutation(np.r_[rng.random(n_up), -rng.random(128)]) * (-1) ** n_up
        X = rng.normal(size=(37, len(coef))) * (rng.random((37, len(coef))) < 0.3)
        storage.check(X.astype(storage.dtype), np.arange(37) % 2, coef, 0.1)

    def test_many_rows_that_no_tile_settles(self, storage):
        rng = np.random.default_rng(0)
        X = np.repeat(rng.normal(size=(1100, 70)), 2, axis=1).astype(storage.dtype)
        coef = np.repeat(rng.random(70), 2) * np.tile([1, -1], 70)
        storage.check(X, rng.integers(0, 2, 1100), coef, 0.01)

    def test_other_influence_and_an_allowance(self, storage):
        for seed in range(self.n_problems // 3):
            rng, problem = np.random.default_rng(seed), random_problem(seed, storage.dtype)
            storage.check(*problem, rng.integers(-3, 4, len(problem[2])), int(rng.integers(0, 3)))

    def test_the_original_is_a_candidate_whatever_the_influence(self, storage):
        X = storage.place(np.array([[1, 0], [-1, 1]], storage.dtype))
        expert = fb.search_expert(X, [1, 0], [1, 0.5], influence=[0, 1])
        assert_array_equal(expert.coef, [1, 0.5])
        assert expert.support.all() and expert.train_accuracy == 1

    def test_weights_of_the_other_precision(self, storage):
        other = np.float32 if storage.dtype == np.float64 else np.float64
        for seed in range(self.n_problems // 8):
            X, y, coef, intercept = random_problem(seed)
            storage.check(X.astype(storage.dtype), y, coef.astype(other), intercept)

    def test_score_grid(self, storage):
        for seed in range(self.n_problems // 8):
            X, y, coef, intercept = random_problem(seed, storage.dtype)
            bias, errors = brute_grid(X, y, coef, intercept)
            rng = np.random.default_rng(seed)
            alphas, betas = rng.integers(0, len(bias), 5), rng.integers(0, len(bias.T), 11)
            for axes in ({}, {"alphas": alphas, "betas": betas}):
                grid = fb.score_grid(storage.place(X), y, coef, intercept, **axes)
                cells = np.ix_(grid.alphas, grid.betas)
                assert_array_equal(grid.bias, bias[cells] / len(y))
                assert_array_equal(grid.accuracy, (len(y) - errors[cells]) / len(y))
            assert_array_equal(grid.betas, betas)

    def test_subnormal_values_count(self, storage):
        X, y, coef, _ = random_problem(2, storage.dtype)
        X *= np.finfo(storage.dtype).smallest_subnormal
        grid = fb.score_grid(storage.place(X), y, coef)
        assert_array_equal(grid.bias, brute_grid(X, y, coef, 0)[0] / len(y))

    @pytest.mark.parametrize("function", [fb.search_expert, fb.score_grid])
    def test_values_that_are_not_finite(self, storage, function):
        for column, value, name in [(0, np.nan, "NaN"), (1, np.inf, "inf"), (2, np.inf, "inf")]:
            X = np.ones((40, 3), storage.dtype)
            X[37, column] = value
            with pytest.raises(ValueError, match=f"X contains {name}.*in column {column}"):
                function(storage.place(X), np.arange(40) % 2, [1, -1, 0])
        with pytest.raises(ValueError, match="overflow"):
            function(storage.place(np.full((2, 3), 9, storage.dtype)), [0, 1], [1e308, -1, 0])
