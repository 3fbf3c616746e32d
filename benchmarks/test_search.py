"""Whole calls to the search, beside a NumPy sweep, one pass over X, and one thread."""

import pytest

import fastbias as fb
from benchmarks.inputs import measure, numpy_sweep, search_problem

CALLS = {
    "fastbias": fb.search_expert,
    "one thread": lambda *problem: fb.search_expert(*problem, n_jobs=1),
    "X @ coef": lambda X, y, coef, intercept: X @ coef,
    "NumPy sweep": numpy_sweep,
}
BY_PASSES = [
    "arcene",
    "asymmetric 200 400000",
    "asymmetric 20000 4096",
    "weak 20000 4096",
    "noisy 20000 4096",
    "untrained 20000 4096",
    "sparse 100000 1000000",
]


@pytest.mark.parametrize("who", ["fastbias", "NumPy sweep"])
@pytest.mark.parametrize("name", ["arcene", "cancelling 200 8000"])
def test_beside_the_sweep(name, who, benchmark):
    problem = search_problem(name)
    found = measure(benchmark, f"search, {name}", lambda: CALLS[who](*problem))
    if who == "NumPy sweep":
        expert = fb.search_expert(*problem)
        assert found == (expert.alpha, expert.beta)


@pytest.mark.parametrize("who", ["fastbias", "one thread", "X @ coef"])
@pytest.mark.parametrize("name", BY_PASSES)
def test_beside_one_pass(name, who, benchmark):
    problem = search_problem(name)
    measure(benchmark, f"search, {name}", lambda: CALLS[who](*problem))
