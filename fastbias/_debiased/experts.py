"""Prune each fold's model to an expert (Eq. 7), and average the experts."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._matrix import Matrix
from .._parallel import map_fits
from .._products import Floats
from .._search import search_expert
from .columns import Columns
from .folds import Integers
from .path import Blend
from .priors import Problem

# A pruned feature must fall back to its mean, not to zero, so the search needs centred values.
# It gets a dense block: the strongest columns, on as many training rows as fit.
_MAX_COLUMNS = 1000
_MAX_VALUES = 2_000_000
SCRATCH_BYTES = 3 * 8 * _MAX_VALUES


class _Fold(NamedTuple):
    problem: Problem
    searched: Integers
    held_out: Integers
    coef: Floats
    intercept: float


def prune_folds(
    problem: Problem, folds: Integers, models: Blend, random: Any, n_jobs: int | None
) -> tuple[Blend, Floats]:
    """Return the mean of the folds' experts, and the share of them that kept each feature."""
    n, d = problem.X.shape
    width = min(d, _MAX_COLUMNS)
    tasks = []
    for fold, (coef, intercept) in enumerate(zip(models.coef, models.intercept, strict=True)):
        searched = _sample(folds != fold, problem.positive, _MAX_VALUES // width, random)
        tasks.append(_Fold(problem, searched, np.flatnonzero(folds == fold), coef, intercept))
    results = map_fits(_prune, tasks, n_jobs, 20 * min(n * width, _MAX_VALUES))
    logits = np.empty(n)
    for task, (*_, scores) in zip(tasks, results, strict=True):
        logits[task.held_out] = scores
    experts = np.array([coef for coef, *_ in results])
    coef = experts.mean(axis=0, keepdims=True)
    intercept = np.array([np.mean([intercept for _, intercept, _ in results])])
    return Blend(0.0, logits, coef, intercept), (experts != 0).mean(axis=0)


def _sample(
    allowed: NDArray[np.bool_], positive: NDArray[np.bool_], size: int, random: Any
) -> Integers:
    """Return about `size` of the allowed rows, or all of them, with the classes in proportion."""
    share = size / np.count_nonzero(allowed)
    by_class = [np.flatnonzero(allowed & members) for members in (positive, ~positive)]
    chosen = [random.permutation(rows)[: math.ceil(share * len(rows))] for rows in by_class]
    return np.sort(np.concatenate(chosen))


def _prune(fold: _Fold) -> tuple[Floats, float, Floats]:
    """Return the expert's weights and intercept, and its scores for the held-out rows."""
    X, columns, positive, _ = fold.problem
    sizes = np.abs(fold.coef) * columns.sd
    strongest = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_COLUMNS])
    block = _standardised(X, columns, fold.searched, strongest)
    weights = (fold.coef * columns.sd)[strongest]
    expert = search_expert(block, positive[fold.searched], weights, fold.intercept, n_jobs=1)
    # Pruning shrinks each fold's scores by its own factor. Undo that, so that they can be pooled.
    before, after = (np.einsum("ij,j->i", block, w).std() for w in (weights, expert.coef))
    stretch = before / after if after else 1.0
    kept, weights = strongest[expert.support], stretch * expert.coef[expert.support]
    pieces = np.array_split(fold.held_out, len(fold.held_out) * len(kept) // _MAX_VALUES + 1)
    scores = [np.einsum("ij,j->i", _standardised(X, columns, rows, kept), weights) for rows in pieces]
    coef = np.zeros_like(fold.coef)
    coef[kept] = weights * columns.scale[kept]
    return coef, stretch * fold.intercept, np.concatenate(scores) + stretch * fold.intercept


def _standardised(X: Matrix, columns: Columns, rows: Integers, chosen: Integers) -> Floats:
    values = X[np.ix_(rows, chosen)] if isinstance(X, np.ndarray) else X[:, chosen][rows].toarray()
    return np.subtract(values, columns.mean[chosen], order="C") * columns.scale[chosen]
