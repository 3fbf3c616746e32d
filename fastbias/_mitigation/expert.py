"""Influence-directed experts (Eq. 6 and 7) as an estimator."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._input.target import Target
from .._matrix.interface import Matrix
from .._runtime.aliases import Integers
from .._search.api import solve
from .._search.problem import local_problem
from .base import Mitigator
from .linear_fit import LinearFit


class ExpertClassifier(Mitigator):
    """Reduce a binary linear classifier's bias by pruning it to an influence-directed expert.

    An expert keeps the α features with the most positive weights and the β with the most negative.
    This feature selection takes the pair (α, β) with the least bias on the training rows, among
    those that lose no accuracy there (Eq. 7 of Leino et al.).

    Parameters
    ----------
    estimator : classifier, optional
        A linear classifier or a Pipeline that ends in one, as a `FrozenEstimator` if it is already
        fitted. The default is the paper's logistic regression, trained by SGD.
    guard : bool
        Change the model only if its bias is significant. Then prune it only if cross-validation
        shows that pruning keeps its AUC and beats moving its intercept. False follows the paper.
    random_state : int, RandomState or None
        Seeds the folds, and an estimator that has no seed of its own.
    n_jobs : int, optional
        The most threads to use. The model does not depend on it.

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
    alpha_, beta_ : int
        The numbers of positive and of negative weights.

    See Also
    --------
    search_expert : The search alone, for weights that you already have.
    ParityClassifier, L1Classifier : The paper's other two methods.
    DebiasedClassifier : Train a linear model without the bias, for any number of classes.

    References
    ----------
    Leino, Black, Fredrikson, Sen and Datta, "Feature-Wise Bias Amplification", ICLR, 2019.

    Examples
    --------
    >>> import fastbias as fb
    >>> X, y = fb.datasets.make_asymmetric(100, 1000, 3, random_state=0)
    >>> model = fb.ExpertClassifier(guard=False, random_state=0).fit(X, y)
    >>> model.alpha_ + model.beta_ < X.shape[1]
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        guard: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.guard = guard
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _repair(
        self, fit: LinearFit, features: Matrix, target: Target, among: Integers | None
    ) -> LinearFit:
        # On discrete X many weights are equal but for the trainer's rounding, which must not rank
        # them. So their mantissas are rounded to float32.
        mantissas, exponents = np.frexp(fit.coef)
        influence = np.ldexp(mantissas.astype(np.float32), exponents, dtype=mantissas.dtype)
        problem = local_problem(
            features, target, among, fit.coef, fit.intercept, influence, self.n_jobs
        )
        return replace(fit, coef=solve(problem).coef)

    def _describe(self, chosen: LinearFit, features: Matrix, target: Target) -> None:
        self.alpha_, self.beta_ = int((chosen.coef > 0).sum()), int((chosen.coef < 0).sum())
