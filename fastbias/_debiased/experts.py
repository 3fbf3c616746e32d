"""Prune each fold's model to an expert (Eq. 7), and average the experts."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._matrix import Matrix
from .._parallel import check_cancelled, map_fits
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


class _Fold(NamedTuple):
    problem: Problem
    searched: Integers
    coef: Floats
    intercept: float


def scratch_values(shape: tuple[int, int]) -> int:
    """Return how many float64 values the pruning of one fold holds at once."""
    return 3 * min(shape[0] * min(shape[1], _MAX_COLUMNS), _MAX_VALUES)


def prune_folds(
    problem: Problem, folds: Integers, models: Blend, random: Any, n_jobs: int | None
) -> tuple[Blend, Floats]:
    """Return the mean of the folds' experts, and the share of them that kept each feature."""
    n, d = problem.X.shape
    n_searched = _MAX_VALUES // min(d, _MAX_COLUMNS)
    tasks = [
        _Fold(
            problem, _sample(folds != k, problem.positive, n_searched, random), coef, fitted.mean()
        )
        for k, (coef, fitted) in enumerate(zip(models.coef, models.fitted, strict=True))
    ]
    results = map_fits(_prune, tasks, n_jobs, 10 * scratch_values((n, d)))
    coef, scores = map(np.array, zip(*results, strict=True))
    means = (part.mean(axis=0, keepdims=True) for part in (coef, scores))
    return Blend(0.0, scores[folds, np.arange(n)], *means), (coef != 0).mean(axis=0)


def _sample(
    allowed: NDArray[np.bool_], positive: NDArray[np.bool_], size: int, random: Any
) -> Integers:
    """Return about `size` of the allowed rows, or all of them, with the classes in proportion."""
    share = size / np.count_nonzero(allowed)
    by_class = [np.flatnonzero(allowed & members) for members in (positive, ~positive)]
    chosen = [random.permutation(rows)[: math.ceil(share * len(rows))] for rows in by_class]
    return np.sort(np.concatenate(chosen))


def _prune(fold: _Fold) -> tuple[Floats, Floats]:
    """Return the expert's weights, and its scores for all the rows."""
    X, columns, positive, _ = fold.problem
    weights = fold.coef * columns.sd
    strongest = np.sort(np.argsort(-np.abs(weights), kind="stable")[:_MAX_COLUMNS])
    block, weights = _standardised(X, columns, fold.searched, strongest), weights[strongest]
    expert = search_expert(block, positive[fold.searched], weights, fold.intercept, n_jobs=1)
    # Pruning shrinks each fold's scores by its own factor. Undo that, so that they can be pooled.
    before, after = (np.einsum("ij,j->i", block, w).std() for w in (weights, expert.coef))
    stretch = before / after if after else 1.0
    kept, weights = strongest[expert.support], stretch * expert.coef[expert.support]
    scores = np.full(len(positive), stretch * fold.intercept)
    for rows in np.array_split(np.arange(len(scores)), len(scores) * len(kept) // _MAX_VALUES + 1):
        check_cancelled()
        scores[rows] += np.einsum("ij,j->i", _standardised(X, columns, rows, kept), weights)
    coef = np.zeros_like(fold.coef)
    coef[kept] = weights * columns.scale[kept]
    return coef, scores


def _standardised(X: Matrix, columns: Columns, rows: Integers, chosen: Integers) -> Floats:
    values = X[np.ix_(rows, chosen)] if isinstance(X, np.ndarray) else X[rows][:, chosen].toarray()
    return np.subtract(values, columns.mean[chosen], order="C") * columns.scale[chosen]
