"""Whole calls to the search and the repairs, beside a NumPy sweep and one pass over X."""

from functools import partial

import pytest

import fastbias as fb
from benchmarks.inputs import dataset, search_problem, title
from fastbias._cli.sweep import numpy_sweep

BY_PASSES = [
    "arcene",
    "asymmetric 200 400000",
    "untrained 200 400000",
    "asymmetric 2000 40000",
    "asymmetric 20000 4096",
    "weak 20000 4096",
    "noisy 20000 4096",
    "untrained 20000 4096",
    "sparse 100000 1000000",
]
GUARDED = [
    (fb.ExpertClassifier, "arcene"),
    (fb.ParityClassifier, "arcene"),
    (fb.L1Classifier, "arcene"),
    (fb.ExpertClassifier, "asymmetric 2000 40000"),
    (fb.ExpertClassifier, "asymmetric 20000 4096"),
]


@pytest.mark.parametrize("name", ["arcene", "cancelling 200 8000"])
def test_beside_the_sweep(name, compare):
    problem = search_problem(name)
    found = []
    sweep = {"a NumPy sweep": lambda: found.append(numpy_sweep(*problem))}
    compare("sweep", title(name), partial(fb.search_expert, *problem), sweep)
    expert = fb.search_expert(*problem)
    assert found[0] == (expert.alpha, expert.beta)


@pytest.mark.parametrize("name", BY_PASSES)
def test_beside_one_pass(name, compare):
    X, _, coef, _ = problem = search_problem(name)
    search = partial(fb.search_expert, *problem)
    peers = {"one thread": partial(search, n_jobs=1)}
    compare("search", title(name), search, peers, {"passes": lambda: X @ coef})


@pytest.mark.parametrize(("repair", "name"), GUARDED)
def test_the_guard(repair, name, compare):
    X, y = dataset(name)
    guarded = partial(repair(random_state=0).fit, X, y)
    floors = {"unguarded fits": partial(repair(guard=False, random_state=0).fit, X, y)}
    compare("guard", f"`{repair.__name__}`, {title(name)}", guarded, floors=floors)
