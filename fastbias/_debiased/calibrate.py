"""Turn out-of-fold scores into probabilities, and choose the threshold."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .._kernels import logistic
from .._parallel import check_cancelled
from .._products import Floats


class Cut(NamedTuple):
    """A threshold on the logit, and whether the accuracy budget stopped it short of the prior."""

    logit: float
    budget_binds: bool


def platt(scores: Floats, positive: NDArray[np.bool_]) -> tuple[float, float, float]:
    """Return the slope (at least 0) and offset that make `scores` logits, and their log loss."""
    return logistic.platt(scores, positive.view(np.uint8), check_cancelled)


def choose_cut(logits: Floats, n_positive: int, max_accuracy_loss: float) -> Cut:
    """Move the threshold from 0 toward the one that predicts `n_positive` rows, within budget.

    Flipping a row of probability p is expected to cost |2p − 1| of an error.
    """
    excess = np.count_nonzero(logits > 0) - n_positive
    if excess == 0:
        return Cut(0.0, False)
    # The rows that could flip, by distance from the threshold. Equal scores flip together.
    distances = np.sort(logits[logits > 0] if excess > 0 else -logits[logits <= 0])
    counts = np.append(0, np.flatnonzero(distances[1:] > distances[:-1]) + 1)
    costs = np.append(0, np.cumsum(np.tanh(distances / 2)))[counts]
    wanted = int(np.abs(counts - abs(excess)).argmin())
    allowed = int(np.searchsorted(costs, max_accuracy_loss * len(logits), side="right")) - 1
    flipped = counts[min(wanted, allowed)]
    distance = (distances[flipped - 1] + distances[flipped]) / 2 if flipped else 0.0
    return Cut(math.copysign(distance, excess), allowed < wanted)


def chances(scores: NDArray[np.floating], threshold: float, cap: float) -> Floats:
    """Return both classes' probabilities, on the same side of one half as `scores` are of 0."""
    scores = scores.astype(np.float64)
    above = scores > 0
    logits = np.clip(scores + threshold, np.where(above, 0, -cap), np.where(above, cap, 0))
    # Clipped rows keep their order, so that ranking by probability is ranking by score.
    logits += 1e-6 * np.arcsinh(scores) + 1e-12 * above
    return np.column_stack([expit(-logits), expit(logits)])
