"""Two beliefs about the weights: that many features matter a little, or that a few matter a lot."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .._kernels.logistic import N_LANES
from .._matrix import Matrix, stored_values
from .._memory import aligned_zeros, fits_in_memory
from .._products import Floats
from .columns import Columns
from .folds import Integers, Team
from .forms import FeatureForm, GramForm, multiplier
from .path import Blend, Form, follow_path

_MAX_GRAM_ROWS = 3000  # 72 MB
_LEAST_FOCUS = 100  # columns


class Problem(NamedTuple):
    X: Matrix
    columns: Columns
    positive: NDArray[np.bool_]
    teams: Sequence[Team]


def is_mostly_zeros(columns: Columns) -> bool:
    return bool(columns.density.mean() < 0.1)


def may_use_gram(shape: tuple[int, int]) -> bool:
    return shape[0] <= min(shape[1] // 4, _MAX_GRAM_ROWS)


def choose_priors(problem: Problem) -> list[Callable[[Problem], Blend]]:
    """With five rows of each class for every column, the data outweigh either prior."""
    n_positive = np.count_nonzero(problem.positive)
    smaller_class = min(n_positive, len(problem.positive) - n_positive)
    plenty = smaller_class >= 5 * np.count_nonzero(problem.columns.sd)
    return [fit_broad] if plenty else [fit_broad, fit_focused]


def fit_broad(problem: Problem) -> Blend:
    """Give every standardised column the same say, but less to one that is seldom non-zero."""
    X, columns, positive, teams = problem
    variances = _broad_variances(columns)
    variances /= variances.sum()
    form: Form
    # The forms round differently, so the values decide between them, never X's format.
    if may_use_gram(X.shape) and not is_mostly_zeros(columns):
        form = GramForm(X, columns, np.sqrt(variances))
    else:
        form = FeatureForm(X, (variances * columns.scale**2)[:, np.newaxis])
    return follow_path([form] * len(teams), teams, positive, np.count_nonzero(variances))


def fit_focused(problem: Problem) -> Blend:
    """Keep half as many columns as rows, weighted by how well each tells the classes apart.

    Each fold judges the columns on its own training rows, so its held-out scores stay honest.
    """
    X, columns, positive, teams = problem
    n, d = X.shape
    # A lane's variance is the broad one, times the fourth power of the column's correlation with y.
    factor = columns.scale * np.sqrt(np.sqrt(_broad_variances(columns)))
    by_team = [_strongest_columns(X, factor, team) for team in teams]
    used = np.zeros(d, dtype=bool)
    for by_lane in by_team:
        for chosen, _ in by_lane:
            used[chosen] = True
    kept = np.flatnonzero(used)
    n_used = len(kept)
    if 0 < n_used <= d // 4 and fits_in_memory(2 * n_used * stored_values(X) // d * X.dtype.itemsize):
        X = X.take(kept, axis=1) if isinstance(X, np.ndarray) else X[:, kept]
    else:
        kept = np.arange(d)
    forms = []
    for by_lane in by_team:
        variances = np.zeros((len(kept), N_LANES))
        for lane, (chosen, shares) in enumerate(by_lane):
            variances[np.searchsorted(kept, chosen), lane] = shares * columns.scale[chosen] ** 2
        forms.append(FeatureForm(X, variances))
    # With a weaker penalty than this, the fit would only creep toward the broad one.
    blend = follow_path(forms, teams, positive, n_used, least_penalty=0.25 / max(n_used, 1))
    coef = np.zeros((len(blend.coef), d))
    coef[:, kept] = blend.coef
    return blend._replace(coef=coef)


def _broad_variances(columns: Columns) -> Floats:
    # Standardising alone would blow a word that occurs once up to √n.
    return np.sqrt(columns.density) * (columns.sd > 0)


def _strongest_columns(X: Matrix, factor: Floats, team: Team) -> list[tuple[Integers, Floats]]:
    """Return each model's columns, and their shares of the prior variance."""
    n, d = X.shape
    covariances = aligned_zeros((d, N_LANES))
    residuals = np.abs(team.signs) * ((team.signs > 0) - expit(team.prior_logits))
    multiplier(X).to_columns(residuals, covariances)
    dropped = max(d - max(n // 2, _LEAST_FOCUS), 0)
    by_lane = []
    for lane in np.flatnonzero(team.readout.any(axis=0)):
        sizes = np.abs(covariances[:, lane]) * factor
        chosen = np.flatnonzero(sizes >= max(np.partition(sizes, dropped)[dropped], 1e-9))
        variances = np.square(np.square(sizes[chosen]))
        by_lane.append((chosen, variances / variances.sum()))
    return by_lane
