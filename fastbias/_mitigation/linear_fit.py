"""Fit or unwrap a linear model, and copy out its linear part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import apply_transformers, linear_scores, split_model
from .._utils.aliases import Floats, Mask, Matrix
from .._utils.labels import check_binary
from .._utils.matrix import SCORE_OVERFLOW, check_matrix, raise_not_finite


@dataclass(frozen=True)
class LinearFit:
    """A fitted model's weights, or a repair of them. `penalty` is that of an L1 refit."""

    model: Any
    transformers: list[Any]
    coef: NDArray[Any]
    intercept: NDArray[Any]
    penalty: float | None = None

    def features(self, X: Any) -> Matrix:
        """Return the rows as the weights see them."""
        return check_matrix(apply_transformers(self.transformers, X))

    def scores(self, features: Matrix) -> Floats:
        scores = linear_scores(features, self.coef[None], self.intercept)
        if not np.isfinite(scores).all():
            raise_not_finite(features, SCORE_OVERFLOW)
        return scores.astype(np.float64, copy=False)


def fit_linear(
    model: Any, X: Any, classes: NDArray[Any], positive: Mask
) -> tuple[LinearFit, Matrix]:
    """Fit `model`, unless it is frozen. Return its linear part, and the rows as that sees them."""
    if not isinstance(model, FrozenEstimator):
        model.fit(X, classes[positive.astype(np.intp)])
    else:
        check_is_fitted(model.estimator)
    transformers, head = split_model(model)
    if not all(hasattr(head, name) for name in ("coef_", "intercept_", "classes_")):
        raise ValueError(
            "estimator must be a linear classifier, with coef_ and intercept_, or a Pipeline "
            f"that ends in one; got {type(head).__name__}."
        )
    check_binary(head.classes_)
    if head.classes_.tolist() != classes.tolist():
        raise ValueError(f"y has the classes {classes}, but the model has {head.classes_}.")
    if not transformers and hasattr(head, "n_features_in_") and hasattr(X, "shape"):
        validate_data(head, X, reset=False, skip_check_array=True)
    coef = head.coef_.toarray() if sparse.issparse(head.coef_) else head.coef_
    fit = LinearFit(model, transformers, np.array(coef).ravel(), np.array(head.intercept_, ndmin=1))
    features = fit.features(X)
    if len(fit.coef) != features.shape[1]:
        raise ValueError(f"X has {features.shape[1]} features, but the model has {len(fit.coef)}.")
    return fit, features
