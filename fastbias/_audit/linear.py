"""A linear model's asymmetries, and the few features, if any, whose removal ends its bias."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._base import apply_transformers, split_model, transformed_names, weights_of
from .._core.linear import linear_part
from .._core.rows import Rows
from .._utils.aliases import Mask, Matrix
from .._utils.frames import column_names
from .._utils.labels import as_weights
from .._utils.matrix import check_matrix
from .figures import Feature
from .remedy import Remedy

_FEATURES_NAMED = 10


class LinearModel:
    """A fitted model's weights toward the positive class, and the features that they weigh."""

    def __init__(
        self, model: Any, rows: Rows, features: Matrix, positive: Mask, coef: Any, intercept: Any
    ) -> None:
        self._transformers = split_model(model)[0]
        self.names = column_names(rows.X)  # of the columns that go in
        self.X = features
        self.positive = positive
        self.coef = coef
        self.intercept = intercept[0]
        weights = as_weights(rows.target.weights, len(positive))
        self.weights = weights / weights.sum()
        classes = np.array([~positive, positive]) * self.weights
        classes /= classes.sum(axis=1, keepdims=True)
        self.low, self.high = classes.astype(features.dtype) @ features

    @classmethod
    def of(cls, model: Any, rows: Rows, pos_label: Any) -> Self | None:
        """Return None if the model's weights are not what it predicts these rows by."""
        transformers, head = split_model(model)
        features = check_matrix(apply_transformers(transformers, rows.X))
        if len(weights_of(head)) != features.shape[1]:  # it makes features of its own
            return None
        weights = linear_part(model, rows.X, features, pos_label)
        if weights is None:
            return None
        return cls(model, rows, features, rows.target.labels == pos_label, *weights)

    def asymmetries(self) -> dict[str, Any]:
        """Return the shares of the weights, and of the gaps between class means, above zero."""
        gaps = self.high - self.low
        # Equal means differ by rounding, and have no orientation.
        gaps[np.abs(gaps) <= 64 * np.finfo(self.X.dtype).eps * np.abs(self.high)] = 0
        return {
            "weight_asymmetry": _share_positive(self.coef),
            "mean_asymmetry": _share_positive(gaps),
        }

    def features_to_drop(
        self, bias: float, unavoidable: float
    ) -> tuple[tuple[Feature, ...], Remedy] | None:
        """Return a few features whose removal ends most of the excess, and what it would give."""
        scores = self.X @ self.coef.astype(self.X.dtype) + self.intercept
        scaled = self.coef / (scores.std(dtype=np.float64) or 1)
        pushes = scaled * (self.low + self.high) / 2
        # A feature that parts the classes is worth its push.
        worth = scaled * (self.high - self.low) - pushes * np.sign(bias)
        top = np.argpartition(worth, min(_FEATURES_NAMED, len(worth) - 1))[:_FEATURES_NAMED]
        top = top[np.argsort(worth[top], kind="stable")]
        columns = self.X[:, top].toarray() if sparse.issparse(self.X) else self.X[:, top]
        predicted = scores[:, None] > np.cumsum(columns * self.coef[top], axis=1)
        left = self.weights @ predicted - self.weights @ self.positive
        enough = np.flatnonzero(np.abs(left - unavoidable) < abs(bias - unavoidable) / 4)
        if not len(enough):
            return None
        names = self._names()
        features = tuple(
            Feature(
                f"x{j}" if names is None else str(names[j]), float(self.coef[j]), float(pushes[j])
            )
            for j in top[: enough[0] + 1].tolist()
        )
        accuracy = self.weights @ (predicted[:, enough[0]] == self.positive)
        return features, Remedy.of("drop_features", float(left[enough[0]]), float(accuracy))

    def _names(self) -> Any:
        if not self._transformers:
            return self.names
        try:
            return transformed_names(self._transformers, None)
        except AttributeError:  # a step that does not name its output
            return None


def _share_positive(values: NDArray[Any]) -> float | None:
    oriented = np.count_nonzero(values)
    return float(np.count_nonzero(values > 0) / oriented) if oriented else None
