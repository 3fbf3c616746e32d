"""The CPU's own tests of the search, with every X moved to the GPU."""

from functools import cache

import numpy as np
import pytest

import fastbias as fb
from tests import reference
from tests.search import test_search as cpu


@pytest.fixture(autouse=True)
def on_gpu(cupy, monkeypatch):
    def moved(X):
        X = np.asarray(X)
        if X.flags.forc:
            return cupy.asarray(X)
        return cupy.asarray(np.repeat(X[::-1], 2, axis=1))[::-1, ::2]

    def predicted_figures(X, y, coef, intercept):
        # A GPU's X @ coef may round a score across zero where the CPU's does not.
        scores = (moved(X) @ cupy.asarray(coef) + intercept).get()
        excess = (scores > 0).astype(int) - y
        return int(excess.sum()), int(np.abs(excess).sum())

    def taking_host_arrays(function):
        return lambda X, *arguments, **options: function(moved(X), *arguments, **options)

    for name in ("search_expert", "score_grid"):
        monkeypatch.setattr(fb, name, taking_host_arrays(getattr(fb, name)))
    for module in (reference, cpu):
        monkeypatch.setattr(module, "predicted_figures", predicted_figures)
    monkeypatch.setattr(cpu, "solved", cache(cpu.solved.__wrapped__))


LAYOUTS = [("C", np.float32), ("F", np.float64), ("strided", np.float32)]


@pytest.mark.parametrize(("layout", "dtype"), LAYOUTS)
def test_returns_brute_forces_cell(layout, dtype):
    cpu.test_returns_brute_forces_cell(layout, dtype, None, None, None)


@pytest.mark.parametrize(("layout", "dtype"), LAYOUTS)
def test_score_grid(layout, dtype):
    cpu.test_score_grid(layout, dtype, None, None, None)


@pytest.mark.parametrize("n_up", [63, 64, 511, 512, 513, 4200])
def test_deep_grids(n_up):
    cpu.test_deep_grids(n_up, "C", None)


def test_other_influence_and_an_allowance():
    cpu.test_other_influence_and_an_allowance("C")


def test_the_original_is_a_candidate_whatever_the_influence():
    cpu.test_the_original_is_a_candidate_whatever_the_influence()


def test_float32_rows_with_float64_weights():
    cpu.test_float32_rows_with_float64_weights()
