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


@dataclass(frozen=True)
class LinearPart:
    """A model's weights, toward its second class, and the rows and names that they apply to."""

    features: Matrix
    coef: NDArray[Any]
    intercept: Any
    classes: list[Any]
    names: Any


def is_linear(model: Any) -> bool:
    """Say whether a model is fitted, and ends in a linear classifier."""
    head = split_model(model)[1]
    return all(hasattr(head, name) for name in ("coef_", "intercept_", "classes_"))


def linear_part(model: Any, X: Any) -> LinearPart | None:
    """Return the linear classifier that a fitted model ends in, if it does."""
    if not is_linear(model):
        return None
    transformers, head = split_model(model)
    features = check_matrix(apply_transformers(transformers, X))
    coef = np.ravel(head.coef_.toarray() if sparse.issparse(head.coef_) else head.coef_)
    if len(coef) != features.shape[1]:
        return None
    names = getattr(X, "columns", None)
    if transformers:
        try:
            names = transformed_names(transformers, None)
        except (AttributeError, ValueError):  # a step that does not name its output
            names = None
    return LinearPart(features, coef, head.intercept_, np.asarray(head.classes_).tolist(), names)


def describe(
    part: LinearPart, positive: NDArray[np.bool_], pos_label: Any, bias: float
) -> dict[str, Any]:
    """Return the report's two asymmetries, and the features that push most the way of `bias`."""
    X, coef = part.features, part.coef if part.classes[-1] == pos_label else -part.coef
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
                f"x{j}" if part.names is None else str(part.names[j]),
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
