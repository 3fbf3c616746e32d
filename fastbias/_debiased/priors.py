"""Two beliefs about the weights: that many features matter a little, or that a few matter a lot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.logistic import N_LANES
from .._matrix import Matrix
from .._memory import aligned_zeros, fits_in_memory
from .._products import Floats
from .columns import Columns
from .folds import Team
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
    """Keep as many columns as rows, weighted by how well each tells the classes apart.

    Each fold judges the columns on its own training rows, so its held-out scores stay honest.
    """
    X, columns, positive, teams = problem
    n, d = X.shape
    by_team = [_focused_variances(X, columns, team) for team in teams]
    kept = np.flatnonzero(np.any([variances.any(axis=0) for variances in by_team], axis=0))
    if 0 < len(kept) <= d // 4 and fits_in_memory(2 * n * len(kept) * X.dtype.itemsize):
        X = X.take(kept, axis=1) if isinstance(X, np.ndarray) else X[:, kept]
        chosen = kept
    else:
        chosen = np.arange(d)
    forms = [FeatureForm(X, np.ascontiguousarray(variances[:, chosen].T)) for variances in by_team]
    blend = follow_path(forms, teams, positive, len(kept))
    coef = np.zeros((len(blend.coef), d))
    coef[:, chosen] = blend.coef
    return blend._replace(coef=coef)


def _broad_variances(columns: Columns) -> Floats:
    # Standardising alone would blow a word that occurs once up to √n.
    return np.sqrt(columns.density) * (columns.sd > 0)


def _focused_variances(X: Matrix, columns: Columns, team: Team) -> Floats:
    """Return each lane's variances for the raw columns, as a row."""
    n, d = X.shape
    covariances = aligned_zeros((d, N_LANES))
    chance = 1 / (1 + np.exp(-team.prior_logits))
    multiplier(X).to_columns(np.abs(team.signs) * ((team.signs > 0) - chance), covariances)
    # The broad variance, times the fourth power of the column's correlation with y.
    factor = columns.scale * np.sqrt(np.sqrt(_broad_variances(columns)))
    variances = np.multiply(covariances.T, factor, order="C")
    variances *= variances
    variances *= variances
    if (dropped := d - max(n, _LEAST_FOCUS)) > 0:
        for lane in variances:
            lane *= lane >= np.partition(lane, dropped)[dropped]
    variances /= np.maximum(variances.sum(axis=1, keepdims=True), 1e-30)
    variances *= columns.scale**2
    return variances
