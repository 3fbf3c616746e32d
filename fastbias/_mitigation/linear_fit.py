"""Fit or unwrap a linear model, and copy out its linear part."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import apply_transformers, is_linear, linear_scores, split_model, weights_of
from .._sgd import SGDClassifier
from .._utils.aliases import Floats, Integers, Matrix
from .._utils.folds import take_rows
from .._utils.labels import check_binary
from .._utils.matrix import check_matrix, raise_not_finite
from .._utils.target import Target


class Rows(NamedTuple):
    """Labelled rows as an estimator takes them. `matrix` is X validated, if it has been."""

    X: Any
    target: Target
    matrix: Matrix | None = None

    def take(self, rows: Integers) -> "Rows":
        X = take_rows(self.X, rows)
        return Rows(X, self.target.take(rows), X if self.X is self.matrix else None)


@dataclass(frozen=True)
class LinearFit:
    """A fitted model's weights, or a repair of them. `penalty` is that of an L1 refit."""

    model: Any
    transformers: list[Any]
    coef: NDArray[Any]
    intercept: NDArray[Any]
    penalty: float | None = None

    def features(self, rows: Rows) -> Matrix:
        """Return the rows as the weights see them."""
        if rows.matrix is not None and not self.transformers:
            return rows.matrix
        return check_matrix(apply_transformers(self.transformers, rows.X))

    def scores(self, features: Matrix) -> Floats:
        scores = linear_scores(features, self.coef[None], self.intercept)
        if not np.isfinite(scores).all():
            raise_not_finite(features)
        return scores.astype(np.float64, copy=False)


def fit_linear(model: Any, rows: Rows) -> tuple[LinearFit, Matrix]:
    """Fit `model`, unless it is frozen. Return its linear part, and the rows as that sees them."""
    if isinstance(model, FrozenEstimator):
        check_is_fitted(model.estimator)
    elif rows.X is rows.matrix and sparse.issparse(rows.X) and type(model) is SGDClassifier:
        model._fit(rows.X, rows.target.labels)  # checking its indices again would cost an epoch
    else:
        model.fit(rows.X, rows.target.labels)
    transformers, head = split_model(model)
    if not is_linear(model):
        raise ValueError(
            "estimator must be a linear classifier, with coef_ and intercept_, or a Pipeline "
            f"that ends in one; got {type(head).__name__}."
        )
    check_binary(head.classes_)
    if head.classes_.tolist() != rows.target.classes.tolist():
        raise ValueError(
            f"y has the classes {rows.target.classes}, but the model has {head.classes_}."
        )
    if not transformers and hasattr(head, "n_features_in_") and hasattr(rows.X, "shape"):
        validate_data(head, rows.X, reset=False, skip_check_array=True)
    intercept = np.array(head.intercept_, ndmin=1)
    fit = LinearFit(model, transformers, weights_of(head).copy(), intercept)
    features = fit.features(rows)
    if len(fit.coef) != features.shape[1]:
        raise ValueError(f"X has {features.shape[1]} features, but the model has {len(fit.coef)}.")
    return fit, features
