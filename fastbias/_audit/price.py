"""What offsets would do, measured on rows that they were not tuned on."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._shares.calibration import as_counts
from .._shares.offsets import tune_offsets
from .._shares.softmax import predict_codes
from .errors import Errors
from .outcomes import Outcomes, folds_of

BUDGET = 0.005  # of accuracy, as in OffsetClassifier
_MANY_ROWS = 20_000  # with more, half of the rows tune offsets as well as four fifths


class Price(NamedTuple):
    """The figures to expect with offsets.

    `systematic` is the size of the bias without its sampling noise, and `noise` the standard error
    of the change in accuracy.
    """

    bias: float
    accuracy: float
    systematic: float
    noise: float


def price_offsets(outcomes: Outcomes, correlation: float, budget: float | None) -> Price | None:
    """Return the price of offsets within this accuracy budget, if there are enough scores."""
    scores, actual, weights = outcomes.scores, outcomes.actual, outcomes.weights
    if scores is None:
        return None
    folds = folds_of(actual, outcomes.units, 2 if len(actual) > _MANY_ROWS else 5)
    if folds is None:
        return None
    # No offset helps a class that the model has no score for.
    usable = (
        np.ones(len(actual), bool) if scores.ndim == 1 else (scores.max(axis=0) > -np.inf)[actual]
    )
    predicted = np.empty_like(actual)
    for fold in range(folds.max() + 1):
        test, train = np.flatnonzero(folds == fold), np.flatnonzero(usable & (folds != fold))
        if np.count_nonzero(np.bincount(actual[train])) < 2:
            return None
        shown = as_counts(weights[train]) if np.ptp(weights) else None
        offsets, _ = tune_offsets(scores[train], actual[train], shown, max_accuracy_loss=budget)
        predicted[test] = predict_codes(scores[test], offsets)
    after = Errors.of(replace(outcomes, predicted=predicted), correlation)
    bias, n = float(after.bias[0]), float(after.effective_rows[0])
    changed = np.average((predicted == actual) != (outcomes.predicted == actual), weights=weights)
    accuracy, systematic = float(after.confusion.accuracy[0]), abs(bias)
    if not outcomes.binary:
        # The folds' errors cancel here. On new rows, the noise of tuning and of counting both add.
        sizes = np.sqrt(after.confusion.class_bias**2 + 4 / np.pi * after.class_variances / n)
        bias = float(min(sizes.sum() / 2, 1 - accuracy))
    return Price(bias, accuracy, systematic, math.sqrt(changed / n))
