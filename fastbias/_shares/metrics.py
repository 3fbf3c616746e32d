"""Bias amplification (Eq. 1) as a metric and as a scorer."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import make_scorer

from .._utils.labels import (
    as_labels,
    as_weights,
    check_aligned,
    check_binary,
    distinct_labels,
    positive_label,
)


def bias_amplification(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return how much more often the positive class is predicted than it occurs.

    The result is mean(prediction − label), from −1 to 1. The positive class is `pos_label`,
    or else the second of the sorted labels.
    """
    truth, predicted = as_labels(y_true, "y_true"), as_labels(y_pred, "y_pred")
    check_aligned(
        y_true=y_true,
        y_pred=y_pred,
        sample_weight=sample_weight if np.ndim(sample_weight) else None,  # type: ignore[arg-type]
    )
    classes = distinct_labels(truth, predicted)
    check_binary(classes, allow_one=True)
    positive = positive_label(classes, pos_label)
    excess = (predicted == positive).astype(np.int8) - (truth == positive)
    return float(np.average(excess, weights=as_weights(sample_weight, len(truth))))


def _absolute_bias(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    return abs(bias_amplification(y_true, y_pred, sample_weight=sample_weight))


bias_scorer = make_scorer(_absolute_bias, greater_is_better=False)
