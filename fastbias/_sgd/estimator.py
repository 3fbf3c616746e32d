"""SGDClassifier: scikit-learn's interface to the compiled trainer.

Errors and warnings begin with scikit-learn's words, since programs match and filter on them.
"""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._utils.aliases import Matrix
from .._utils.labels import as_labels, distinct_labels
from .._utils.lazy import by_chunks, computed
from .base import BaseSGD
from .batch import train
from .jobs import starting_weights
from .settings import LOSSES


def papers_learner(random_state: Any = None, n_jobs: int | None = None) -> "SGDClassifier":
    """Return the learner of Leino et al.: scikit-learn's default in 2018, with the log loss."""
    return SGDClassifier(
        loss="log_loss", max_iter=5, tol=None, random_state=random_state, n_jobs=n_jobs
    )


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


class SGDClassifier(BaseSGD):
    """A linear classifier trained by SGD: scikit-learn's model from the same seed, sooner.

    It takes the parameters of `sklearn.linear_model.SGDClassifier`, with the same defaults: see
    https://scikit-learn.org/stable/modules/generated/sklearn.linear_model.SGDClassifier.html.
    Only these two differ.

    Parameters
    ----------
    n_jobs : int, default=None
        The most threads to use. None allows the CPU quota. The model does not depend on it.
    verbose : int, default=0
        Above 0, print one line an epoch.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) beyond two classes
        The weights, in X's dtype.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant in each score.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_iter_ : int
        The epochs run by the longest binary fit.
    t_ : float
        One more than the number of steps taken.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had string names.

    Examples
    --------
    >>> import fastbias as fb
    >>> X, y = [[-2, -1], [-1, -2], [1, 2], [2, 1]], ["no", "no", "yes", "yes"]
    >>> fb.SGDClassifier(random_state=0).fit(X, y).predict([[3, 3]]).tolist()
    ['yes']
    """

    loss_functions = LOSSES

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for up to `max_iter` epochs, from zero or from the weights given.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to train on.
        y : array-like of shape (n_samples,)
            Their labels. Pandas arguments must have the same index.
        coef_init, intercept_init : array-like, optional
            The starting weights, shaped like `coef_` and `intercept_`. They are not changed.
        sample_weight : array-like of shape (n_samples,), optional
            A non-negative factor for each row's step.

        Returns
        -------
        self
        """
        y, sample_weight = computed(y, sample_weight)
        matrix, labels = self._check_data(X, y, sample_weight, reset=True)
        return self._fit(matrix, labels, coef_init, intercept_init, sample_weight)

    def _fit(
        self,
        matrix: Matrix,
        labels: NDArray[Any],
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        settings, classes = self._settings(), distinct_labels(labels)
        self.n_features_in_ = matrix.shape[1]
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        starts = starting_weights(matrix, classes, coef_init, intercept_init)
        jobs = self._jobs(matrix, labels, classes, sample_weight, settings, starts)
        self._keep(train(matrix, jobs, self.n_jobs), classes, 1.0, len(labels))
        if self.tol is not None and self.n_iter_ == self.max_iter:
            warnings.warn(
                "Maximum number of iteration reached before convergence. Consider increasing "
                f"max_iter to improve the fit. It is {self.max_iter}; scaling X may also help.",
                ConvergenceWarning,
                stacklevel=3,
            )
        if self.power_t < 0:
            warnings.warn(
                "Negative values for `power_t` are deprecated: they make the steps grow.",
                FutureWarning,
                stacklevel=3,
            )
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train one more epoch on these rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to train on.
        y : array-like of shape (n_samples,)
            Their labels. Pandas arguments must have the same index.
        classes : array-like of shape (n_classes,), optional
            Every label that any batch may have. The first call needs it.
        sample_weight : array-like of shape (n_samples,), optional
            A non-negative factor for each row's step.

        Returns
        -------
        self
        """
        settings = replace(self._settings(), max_iter=1)
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit. In order to use "
                "'balanced' weights, use compute_class_weight('balanced', classes=classes, y=y). "
                "In place of y you can use a large enough sample of the full training set target "
                "to properly estimate the class frequency distributions. Pass the resulting "
                "weights as the class_weight parameter."
            )
        first_call = not hasattr(self, "classes_")
        if first_call and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        known = self.classes_ if classes is None else np.unique(as_labels(classes, "classes"))
        if not first_call and not np.array_equal(known, self.classes_):
            raise ValueError(f"classes={known} is not the same as before: {self.classes_}.")
        y, sample_weight = computed(y, sample_weight)
        matrix, labels = self._check_data(X, y, sample_weight, reset=first_call)
        if unknown := set(distinct_labels(labels).tolist()) - set(known.tolist()):
            raise ValueError(f"y has labels that are not in classes: {sorted(unknown)}.")
        t = getattr(self, "t_", 1.0)
        starts = [replace(start, t=t) for start in self._resume(matrix, known)]
        jobs = self._jobs(matrix, labels, known, sample_weight, settings, starts)
        self._keep(train(matrix, jobs, self.n_jobs), known, t, len(labels))
        return self

    @available_if(_has_probabilities)
    @by_chunks
    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Return each class's probability, for the log and modified Huber losses.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        scores = self.decision_function(X)
        proba = expit(scores) if self.loss == "log_loss" else (np.clip(scores, -1, 1) + 1) / 2
        if proba.ndim == 1:
            return np.column_stack([1 - proba, proba])
        proba[~proba.any(axis=1)] = 1
        return proba / proba.sum(axis=1, keepdims=True)

    @available_if(_has_probabilities)
    @by_chunks
    def predict_log_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        return np.log(self.predict_proba(X))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, as `fit` does.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self
