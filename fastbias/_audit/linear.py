"""Trace a linear model's bias to its features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._matrix import Matrix, check_matrix
from .._slice import apply_transformers, split_model, transformed_names

_FEATURES_NAMED = 10


@dataclass(frozen=True)
class Feature:
    """A feature, its weight toward the positive class, and its push on the scores.

    The push is the weight times the feature's value midway between the class means, in standard
    deviations of the score. Zeroing the weight takes that push away.
    """

    name: str
    weight: float
    push: float


def is_linear(model: Any) -> bool:
    """Say whether a model is fitted, and ends in a linear classifier."""
    head = split_model(model)[1]
    return all(hasattr(head, name) for name in ("coef_", "intercept_", "classes_"))


def weights_of(head: Any) -> NDArray[Any]:
    return np.ravel(head.coef_.toarray() if sparse.issparse(head.coef_) else head.coef_)


def as_matrix(X: Any) -> Matrix:
    """Validate X, keeping a DataFrame of sparse columns sparse."""
    return check_matrix(X.sparse.to_coo() if hasattr(X, "sparse") else X)


def _names(transformers: list[Any], X: Any) -> Any:
    if not transformers:
        return getattr(X, "columns", None)
    try:
        return transformed_names(transformers, None)
    except (AttributeError, ValueError):  # a step that does not name its output
        return None


def describe(
    model: Any, X: Any, positive: NDArray[np.bool_], pos_label: Any, bias: float
) -> dict[str, Any]:
    """Return a linear model's asymmetries, and the features that push most the way of `bias`."""
    transformers, head = split_model(model)
    names, X = _names(transformers, X), as_matrix(apply_transformers(transformers, X))
    coef = weights_of(head) * (1 if head.classes_[-1] == pos_label else -1)
    if len(coef) != X.shape[1]:  # its weights are of features that it makes itself
        return {}
    classes = np.column_stack([~positive, positive])
    low, high = ((X.T @ classes.astype(X.dtype)) / classes.sum(axis=0)).T
    # Equal means differ by rounding, and have no orientation.
    gaps = np.where(np.abs(high - low) > 64 * np.finfo(X.dtype).eps * np.abs(high), high - low, 0)
    spread = float((X @ coef.astype(X.dtype)).std(dtype=np.float64))
    pushes = coef * (low + high) / 2 / (spread or 1)
    strength = pushes * np.sign(bias) if bias else np.abs(pushes)
    top = np.argsort(-strength, kind="stable")[:_FEATURES_NAMED].tolist()
    return {
        "weight_asymmetry": _share_positive(coef),
        "mean_asymmetry": _share_positive(gaps),
        "features": tuple(
            Feature(
                f"x{j}" if names is None else str(names[j]),
                float(coef[j]),
                float(pushes[j]),
            )
            for j in top
            if strength[j] >= 0.0005
        ),
    }


def _share_positive(values: NDArray[Any]) -> float | None:
    oriented = np.count_nonzero(values)
    return float(np.count_nonzero(values > 0) / oriented) if oriented else None
