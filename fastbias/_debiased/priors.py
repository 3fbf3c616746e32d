"""Two beliefs about the weights: that many features matter a little, or that a few matter a lot."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .._kernels.logistic import N_LANES
from .._utils.aliases import Floats, Integers, Matrix
from .._utils.matrix import stored_values
from .._utils.memory import fits_in_memory
from .columns import Columns
from .forms import FeatureForm, GramForm
from .path import Blend, Form, follow_path
from .teams import Team

_MAX_GRAM_ROWS = 3000  # 72 MB
_LEAST_FOCUS = 100  # columns


# The columns that a model may use, and their weights' relative prior variances when standardised.
Focus = tuple[Integers, Floats]


class Problem(NamedTuple):
    X: Matrix
    columns: Columns
    positive: NDArray[np.bool_]
    teams: Sequence[Team]


def may_use_gram(shape: tuple[int, int]) -> bool:
    return shape[0] <= min(shape[1] // 4, _MAX_GRAM_ROWS)


def plan_fits(problem: Problem, n_jobs: int | None) -> list[Callable[[], Blend]]:
    """Return a task for each prior, which any thread or process may run."""
    X, columns, positive, teams = problem
    # The broad prior gives each standardised column the same variance, but less if it is seldom
    # non-zero: standardising alone would blow a word that occurs once up to √n.
    variances = np.sqrt(columns.density) * (columns.sd > 0)
    variances /= variances.sum()
    spread, n_columns = np.sqrt(variances), int(np.count_nonzero(columns.sd))
    form: Form
    # The forms round differently, so X's values decide between them, never its format.
    if may_use_gram(X.shape) and not columns.mostly_zeros:
        form = GramForm(X, columns, spread, n_jobs)
    else:
        form = FeatureForm(X, (variances * columns.scale**2)[:, np.newaxis])
    broad = partial(follow_path, [form] * len(teams), teams, positive, n_columns)
    # With five rows of each class for every column, the data outweigh either prior.
    if min(np.count_nonzero(positive), np.count_nonzero(~positive)) >= 5 * n_columns:
        return [broad]
    return [partial(_fit_focused, problem, spread), broad]


def _fit_focused(problem: Problem, broad_spread: Floats) -> Blend:
    """Keep the columns that best tell the classes apart, half as many as there are rows.

    A column's variance is the broad one, times the fourth power of its correlation with y. Each
    fold measures that on its own training rows, so its held-out scores stay honest.
    """
    factor = problem.columns.scale * np.sqrt(broad_spread)
    count = max(len(problem.positive) // 2, _LEAST_FOCUS)
    foci = [_strongest(np.abs(sums) * factor, count) for sums in _covariances(problem)]
    # With a weaker penalty than this, the fit would only creep toward the broad one.
    return fit_columns(problem, foci, least_penalty=0.25 / min(count, len(factor)))


def fit_columns(problem: Problem, foci: Sequence[Focus], least_penalty: float = 0.0) -> Blend:
    """Fit each model on its own columns."""
    X, columns, positive, teams = problem
    d = X.shape[1]
    used = np.zeros(d, dtype=bool)
    for chosen, _ in foci:
        used[chosen] = True
    kept = np.flatnonzero(used)
    n_columns = max(len(kept), 1)
    # Gathering only saves time: the other columns would add exact zeros.
    if 0 < len(kept) <= d // 4 and fits_in_memory(16 * stored_values(X) * len(kept) // d):
        X = X.take(kept, axis=1) if isinstance(X, np.ndarray) else X[:, kept]
    else:
        kept = np.arange(d)
    variances = np.zeros((len(teams), len(kept), N_LANES))
    for model, (chosen, sizes) in enumerate(foci):
        shares = sizes / sizes.sum()
        team, lane = divmod(model, N_LANES)
        variances[team, np.searchsorted(kept, chosen), lane] = shares * columns.scale[chosen] ** 2
    forms = [FeatureForm(X, by_lane) for by_lane in variances]
    blend = follow_path(forms, teams, positive, n_columns, least_penalty)
    coef = np.zeros((len(blend.coef), d))
    coef[:, kept] = blend.coef
    return blend._replace(coef=coef)


def _covariances(problem: Problem) -> Iterator[Floats]:
    """Yield each column's Σ x (y − mean y) outside each fold, and then over all rows."""
    _, columns, _, teams = problem
    priors = expit(np.concatenate([team.prior_logits for team in teams]))
    totals = columns.class_sums.sum(axis=0)
    for held_out, prior in zip([*columns.class_sums, 0], priors, strict=False):
        zeros, ones = totals - held_out
        yield (1 - prior) * ones - prior * zeros


def _strongest(sizes: Floats, count: int) -> Focus:
    """Return the `count` largest, with any ties, and their fourth powers."""
    dropped = max(len(sizes) - count, 0)
    chosen = np.flatnonzero(sizes >= max(np.partition(sizes, dropped)[dropped], 1e-9))
    return chosen, np.square(np.square(sizes[chosen]))
