"""The linear base class, and how any fitted model is sliced and scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._utils.aliases import Matrix
from ._utils.matrix import (
    check_finite,
    check_matrix,
    raise_not_finite,
    transposed_advice,
)

SCORE_METHODS = ("decision_function", "predict_proba")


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
            raise_not_finite(matrix)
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
        # Looking for names that an array cannot have would be a tenth of a small call.
        is_array = isinstance(X, np.ndarray | sparse.sparray | sparse.spmatrix)
        unnamed = is_array and not hasattr(self, "feature_names_in_")
        if unnamed and reset:
            self.n_features_in_ = width
        elif not unnamed or width != getattr(self, "n_features_in_", None):
            named = X if hasattr(X, "shape") else matrix
            validate_data(self, named, reset=reset, skip_check_array=True)
        return matrix

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def split_model(model: Any) -> tuple[list[Any], Any]:
    """Return the transformers that a fitted model applies, and the estimator that they feed."""
    if isinstance(model, FrozenEstimator):
        return split_model(model.estimator)
    if isinstance(model, Pipeline):
        *front, last = (step for _, step in model.steps)
        inner, head = split_model(last)
        # Samplers, in imbalanced-learn's pipelines, act only during fit.
        return [step for step in front if hasattr(step, "transform")] + inner, head
    if hasattr(model, "best_estimator_"):
        return split_model(model.best_estimator_)
    return list(getattr(model, "transformers_", [])), model


def apply_transformers(transformers: Sequence[Any], X: Any) -> Any:
    for transformer in transformers:
        X = transformer.transform(X)
    return X


def transformed_names(transformers: Sequence[Any], names: Any) -> Any:
    """Return the names of the features that come out, given those that go in, or None."""
    for transformer in transformers:
        names = transformer.get_feature_names_out(names)
    return names


def is_frozen(model: Any) -> bool:
    """Say whether fitting leaves the model's classifier as it is."""
    return isinstance(model, FrozenEstimator) or (
        isinstance(model, Pipeline) and is_frozen(model.steps[-1][1])
    )


def is_linear(model: Any) -> bool:
    """Say whether a model is fitted, and ends in a linear classifier."""
    head = split_model(model)[1]
    return all(hasattr(head, name) for name in ("coef_", "intercept_", "classes_"))


def weights_of(head: Any) -> NDArray[Any]:
    return np.ravel(head.coef_.toarray() if sparse.issparse(head.coef_) else head.coef_)


def score_method(model: Any, methods: Sequence[str] = SCORE_METHODS) -> str | None:
    """Return the first of `methods` by which a fitted model scores each class, if any does."""
    by_pairs = getattr(split_model(model)[1], "decision_function_shape", None) == "ovo"
    useless = "decision_function" if by_pairs and len(model.classes_) > 2 else None
    return next((name for name in methods if name != useless and hasattr(model, name)), None)


def get_scores(
    model: Any, X: Any, methods: Sequence[str] = SCORE_METHODS, **options: Any
) -> tuple[NDArray[Any], str]:
    """Return a fitted model's scores, and the method that gave them.

    There is a column for each of `classes_`, but a two-class decision function gives one margin.
    Both of two probabilities are kept, since the smaller is the more precise.
    """
    method = score_method(model, methods)
    if method is None:
        raise TypeError(
            f"The model must have a {' or a '.join(methods)} method that scores each class, "
            f"and this {type(model).__name__} has not."
        )
    scores = np.asarray(getattr(model, method)(X, **options))
    scores = scores if scores.dtype == np.float32 else scores.astype(np.float64, copy=False)
    if np.isnan(scores).any():
        raise ValueError(f"The model's scores, from {method}, contain NaN.")
    if method == "predict_proba" or scores.ndim == 1 or scores.shape[1] > 2:
        return scores, method
    return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0], method
