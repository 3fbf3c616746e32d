"""Prune each fold's model to an expert (Eq. 7), and fit it again on the features that it keeps."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._search import search_expert
from .._utils.aliases import Floats, Integers
from .._utils.threads import map_fits
from .path import Blend
from .priors import Focus, Problem, fit_columns
from .teams import make_teams

# A pruned feature must fall back to its mean, not to zero, so the search needs centred values.
# It gets a dense block: the strongest columns, on as many training rows as fit.
_MAX_COLUMNS = 1000
_MAX_VALUES = 2_000_000


def scratch_values(shape: tuple[int, int]) -> int:
    """Return how many float64 values the pruning of one fold holds at once."""
    return 3 * min(shape[0] * min(shape[1], _MAX_COLUMNS), _MAX_VALUES)


def prune_folds(
    problem: Problem, folds: Integers, models: Blend, random: Any, n_jobs: int | None
) -> tuple[Blend, Floats]:
    """Return the mean of the refitted experts, and the share of them that kept each feature."""
    n, d = problem.X.shape
    n_searched = _MAX_VALUES // min(d, _MAX_COLUMNS)
    tasks = [
        (problem, _sample(folds != fold, problem.positive, n_searched, random), coef, fitted.mean())
        for fold, (coef, fitted) in enumerate(zip(models.coef, models.fitted, strict=True))
    ]
    foci = map_fits(_prune, tasks, n_jobs, 10 * scratch_values((n, d)))
    # Kept weights were tuned to cancel pruned ones, and lose accuracy unless they are fitted again.
    teams = make_teams(problem.positive, folds, np.full((1, len(foci)), 1 / len(foci)))
    kept = np.concatenate([chosen for chosen, _ in foci])
    frequency = np.bincount(kept, minlength=d) / len(foci)
    return fit_columns(problem._replace(teams=teams), foci), frequency


def _sample(
    allowed: NDArray[np.bool_], positive: NDArray[np.bool_], size: int, random: Any
) -> Integers:
    """Return about `size` of the allowed rows, or all of them, with the classes in proportion."""
    share = size / np.count_nonzero(allowed)
    by_class = [np.flatnonzero(allowed & members) for members in (positive, ~positive)]
    chosen = [random.permutation(rows)[: math.ceil(share * len(rows))] for rows in by_class]
    return np.sort(np.concatenate(chosen))


def _prune(task: tuple[Problem, Integers, Floats, float]) -> Focus:
    """Return the columns of the expert on some rows, with the size of each one's weight."""
    (X, columns, positive, _), rows, coef, intercept = task
    weights = coef * columns.sd
    chosen = np.sort(np.argsort(-np.abs(weights), kind="stable")[:_MAX_COLUMNS])
    values = X[np.ix_(rows, chosen)] if isinstance(X, np.ndarray) else X[rows][:, chosen].toarray()
    block = np.subtract(values, columns.mean[chosen], order="C") * columns.scale[chosen]
    expert = search_expert(block, positive[rows], weights[chosen], intercept, n_jobs=1)
    return chosen[expert.support], np.abs(expert.coef[expert.support])
