"""What every linear classifier here shares: input checks and prediction."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._matrix import Matrix, check_finite, check_matrix, raise_not_finite, transposed_advice

SCORE_OVERFLOW = "The scores overflow: the values of X or the weights are too large. Scale X."


def linear_scores(X: Matrix, coef: Any, intercept: Any) -> NDArray[Any]:
    """Return X coefᵀ + intercept for a 2-D `coef`, as scikit-learn's linear models round it."""
    with np.errstate(over="ignore", invalid="ignore"):
        products = X @ coef.T
        scores = (products.toarray() if sparse.issparse(products) else products) + intercept
    return scores[:, 0] if scores.shape[1] == 1 else scores


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that ends with `classes_`, `coef_` and `intercept_`."""

    classes_: NDArray[Any]
    coef_: Any
    intercept_: NDArray[Any]

    def decision_function(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's score, one a class if there are more than two.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, a score above 0 predicts `classes_[1]`.
        """
        check_is_fitted(self)
        matrix = self._features(X)
        scores = linear_scores(matrix, self.coef_, self.intercept_)
        if sparse.issparse(self.coef_):  # a dense one carries any NaN in X to the scores
            check_finite(matrix)
        if not np.isfinite(scores).all():
            raise_not_finite(matrix, SCORE_OVERFLOW)
        return scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's class, in the labels that `fit` was given.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class with the highest score.
        """
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]

    def _features(self, X: Any) -> Matrix:
        """Return the matrix that `coef_` applies to."""
        return self._check_X(X, reset=False)

    def _check_X(self, X: Any, *, reset: bool, by_rows: bool = False) -> Matrix:
        """Validate X, and record or compare its width and column names."""
        matrix = check_matrix(X, by_rows=by_rows)
        n_rows, width = matrix.shape
        if not reset and width != n_rows == getattr(self, "n_features_in_", None):
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting {n_rows} "
                f"features as input. {transposed_advice('X', matrix.shape)}"
            )
        validate_data(
            self, X if hasattr(X, "shape") else matrix, reset=reset, skip_check_array=True
        )
        return matrix

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
