"""A linear model's asymmetries, and the few features, if any, whose removal ends its bias."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._base import apply_transformers, split_model, transformed_names, weights_of
from .._utils.aliases import Floats
from .._utils.matrix import check_matrix
from .figures import Feature
from .remedy import Remedy

_FEATURES_NAMED = 10


class LinearModel:
    """A fitted model's weights toward the positive class, and the features that they weigh."""

    def __init__(
        self, model: Any, X: Any, positive: NDArray[np.bool_], weights: Floats, pos_label: Any
    ) -> None:
        self.weights = weights / weights.sum()
        transformers, head = split_model(model)
        self._transformers, self._columns = transformers, getattr(X, "columns", None)
        self.X, self.positive = check_matrix(apply_transformers(transformers, X)), positive
        sign = 1 if head.classes_[-1] == pos_label else -1
        self.coef, self.intercept = sign * weights_of(head), sign * np.ravel(head.intercept_)[0]
        classes = np.array([~positive, positive]) * self.weights
        classes /= classes.sum(axis=1, keepdims=True)
        self.low, self.high = classes.astype(self.X.dtype) @ self.X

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
        if len(self.coef) != self.X.shape[1]:  # its weights are of features that it makes itself
            return None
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
            return self._columns
        try:
            return transformed_names(self._transformers, None)
        except AttributeError:  # a step that does not name its output
            return None


def _share_positive(values: NDArray[Any]) -> float | None:
    oriented = np.count_nonzero(values)
    return float(np.count_nonzero(values > 0) / oriented) if oriented else None
