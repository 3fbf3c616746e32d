"""Turn out-of-fold scores into probabilities, and choose the threshold."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx

from .._kernels import logistic
from .._utils.aliases import Floats
from .._utils.threads import check_cancelled


class Cut(NamedTuple):
    """A threshold on the logit, and whether the accuracy budget stopped it short of the prior."""

    logit: float
    budget_binds: bool


def platt(scores: Floats, positive: NDArray[np.bool_]) -> tuple[float, float, float]:
    """Return a slope and an offset that make `scores` logits, and the least log loss of any.

    The slope is the posterior mean, given that it is not negative. The likeliest slope is often 0
    when the signal is weak, and would put every row in one class even if the classes are even.
    """
    fitted = logistic.platt(scores, positive.view(np.uint8), check_cancelled)
    slope, offset, loss, fall, curvature, centre = fitted
    if curvature <= 1e-18 * len(scores):  # the scores are all the same
        return slope, offset, loss
    error = curvature**-0.5
    z = slope / error + fall * error
    mean = error * (z + math.sqrt(2 / math.pi) / float(erfcx(-z / math.sqrt(2))))
    return mean, offset - (mean - slope) * centre, loss


def choose_cut(logits: Floats, fitted: Floats, n_positive: int, max_accuracy_loss: float) -> Cut:
    """Move the threshold from 0 toward the one at which `logits` predict `n_positive` rows.

    Flipping a row of probability p is expected to cost |2p − 1| of an error. The budget for that
    also holds on `fitted`, the final model's logits: there identical rows flip all at once,
    though the folds gave them different scores.
    """
    excess = int((logits > 0).sum()) - n_positive
    if excess == 0:
        return Cut(0.0, False)
    budget = max_accuracy_loss * len(logits)
    distances, counts, affordable = _flips(logits, excess, budget)
    wanted = int(np.abs(counts - abs(excess)).argmin())
    distance = _between(distances, min(wanted, affordable))
    distances, _, limit = _flips(fitted, excess, budget)
    if limit < len(distances) and distance >= distances[limit]:
        return Cut(math.copysign(_between(distances, limit), excess), True)
    return Cut(math.copysign(distance, excess), affordable < wanted)


def _flips(logits: Floats, side: int, budget: float) -> tuple[Floats, NDArray[np.intp], int]:
    """Return the distinct distances from 0 on one side, in order.

    Then come the number of rows that are nearer than each, and how many the budget can pass.
    """
    rows = logits[logits > 0] if side > 0 else -logits[logits <= 0]
    distances, ties = np.unique(rows, return_counts=True)
    costs = np.cumsum(ties * np.tanh(distances / 2))
    return distances, np.cumsum(ties) - ties, int(np.searchsorted(costs, budget, side="right"))


def _between(distances: Floats, passed: int) -> float:
    return (distances[passed - 1] + distances[passed]) / 2 if passed else 0.0
