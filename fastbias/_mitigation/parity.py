"""Feature parity: as many features for one class as for the other."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._search.ranking import rank_features
from .._utils.aliases import Floats, Mask, Matrix
from .._utils.matrix import SCORE_OVERFLOW, raise_not_finite
from .base import Mitigator
from .linear_fit import LinearFit


def parity(coef: ArrayLike, means: Floats) -> tuple[Mask, float]:
    """Return the features to keep, and the mean score of the others."""
    ranking = rank_features(len(means), coef, 0.0, None)
    each = min(ranking.n_alpha, ranking.n_beta)
    support = ranking.support(each, each)
    return support, float((ranking.coef[~support] * means[~support]).sum())


class ParityClassifier(Mitigator):
    """Drop the weakest features of the sign that has more, until both signs have as many.

    Each dropped weight times its feature's mean is subtracted from the intercept.

    Parameters
    ----------
    estimator : classifier, optional
        A linear classifier or a Pipeline that ends in one, as a `FrozenEstimator` if it is already
        fitted. The default is the paper's learner.
    guard : bool
        Change the model only on evidence of bias, and prune it only if cross-validation shows that
        this keeps its ranking and does better than moving its intercept. False is the paper's rule.
    random_state : int, RandomState or None
        Seeds the folds, and an estimator that has no seed of its own.

    Attributes
    ----------
    classes_, coef_, intercept_ : ndarray
        The model after the repair.
    estimator_ : classifier
        The model before.
    support_ : ndarray of bool
        The features that are kept.
    pruned_ : bool
        Whether the weights changed.
    reason_ : str
        What was done, and why.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        guard: bool = True,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.guard = guard
        self.random_state = random_state

    def _repair(self, fit: LinearFit, features: Matrix, positive: Mask) -> LinearFit:
        support, dropped = parity(fit.coef, _column_means(features))
        return replace(fit, coef=np.where(support, fit.coef, 0), intercept=fit.intercept - dropped)


def _column_means(X: Matrix) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(X, np.ndarray):
            totals = X.sum(axis=0, dtype=np.float64)
        else:
            totals = np.bincount(X.indices, X.data, minlength=X.shape[1])
    if not np.isfinite(totals).all():
        raise_not_finite(X, SCORE_OVERFLOW)
    return totals / X.shape[0]
