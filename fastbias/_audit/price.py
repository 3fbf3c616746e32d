"""What offsets would do, measured on rows that they were not tuned on."""

import math
from typing import NamedTuple

import numpy as np

from .._core.held_out import HeldOut
from .._core.intervals import BiasEstimate
from .._core.tune import try_offsets


class Price(NamedTuple):
    """The figures to expect with offsets.

    `systematic` is the size of the bias without its sampling noise, and `noise` the standard error
    of the change in accuracy.
    """

    bias: float
    accuracy: float
    systematic: float
    noise: float


def price_offsets(before: HeldOut, correlation: float, budget: float | None) -> Price | None:
    """Return the price of offsets within this accuracy budget, if there are enough scores."""
    after = try_offsets(before, budget)
    if after is None:
        return None
    estimate = BiasEstimate.of(after, correlation)
    bias = float(estimate.bias[0])
    systematic = abs(bias)
    accuracy = float(estimate.confusion.accuracy[0])
    n_rows = float(estimate.effective_rows[0])
    if not before.is_binary:
        # The folds' errors cancel here. On new rows, the noise of tuning and of counting both add.
        noise = 4 / np.pi * estimate.class_variances / n_rows
        sizes = np.sqrt(estimate.confusion.class_bias**2 + noise)
        bias = float(min(sizes.sum() / 2, 1 - accuracy))
    changed = np.average(after.is_right != before.is_right, weights=before.target.weights)
    return Price(bias, accuracy, systematic, math.sqrt(changed / n_rows))
