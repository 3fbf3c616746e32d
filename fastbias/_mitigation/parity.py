"""Feature parity: as many features for one class as for the other."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._linear import SCORE_OVERFLOW
from .._matrix import Matrix, raise_not_finite
from .._search.ranking import rank_features
from .base import Mitigator, fit_linear


def parity(coef: ArrayLike, means: NDArray[np.float64]) -> tuple[NDArray[np.bool_], float]:
    """Return the features to keep, and what to add to the intercept to keep the mean score."""
    ranking = rank_features(len(means), coef, 0.0, None)
    each = min(ranking.n_alpha, ranking.n_beta)
    support = ranking.support(each, each)
    return support, float((ranking.coef[~support] * means[~support]).sum())


class ParityClassifier(Mitigator):
    """Drop the weakest features of the sign that has more, until both signs have as many.

    Each dropped weight times its feature's mean moves into the intercept.

    `estimator` is a linear classifier or a Pipeline that ends in one, as a `FrozenEstimator` if it
    is already fitted. The default is the paper's learner. `random_state` seeds it.

    Fitted attributes: `coef_`, `intercept_`, `classes_`, `support_` (the kept features) and
    `estimator_` (the model before).
    """

    def __init__(self, estimator: Any = None, *, random_state: Any = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the estimator, unless it is frozen, and balance its features."""
        X, classes, positive = self._check_data(X, y)
        fit = fit_linear(self._learner(), X, classes, positive)
        support, shift = parity(fit.coef, _column_means(fit.features))
        self._keep(fit, classes, support, fit.intercept + shift)
        return self


def _column_means(X: Matrix) -> NDArray[np.float64]:
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(X, np.ndarray):
            totals = X.sum(axis=0, dtype=np.float64)
        else:
            totals = np.bincount(X.indices, X.data, minlength=X.shape[1])
    if not np.isfinite(totals).all():
        raise_not_finite(X, SCORE_OVERFLOW)
    return totals / X.shape[0]
