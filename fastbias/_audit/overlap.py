"""How much of a two-class bias the best classifier would have too (Proposition 1)."""

import math

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from .._core.held_out import HeldOut
from .._core.intervals import LEVEL
from .._core.roc import RocCurve
from ..theory import bayes_bias


def own_curves(held_out: HeldOut) -> list[RocCurve]:
    """Return the curve of the model's scores; for refits, also of ranks, as each has its offset."""
    if held_out.scores is None:
        return []
    margins = held_out.scores.logits()
    candidates = [margins]
    by_fold = np.split(margins, np.flatnonzero(np.diff(held_out.folds)) + 1)
    if 1 < len(by_fold) < len(margins):
        candidates.append(np.concatenate([(rankdata(s) - 0.5) / len(s) for s in by_fold]))
    target = held_out.target
    return [RocCurve(scores, target.positive, target.weights) for scores in candidates]


class Overlap:
    """A `bias` in its two parts, where the classes have this `prior` and `distance`."""

    def __init__(self, bias: float, prior: float, distance: float) -> None:
        self.bias = bias
        self.prior = prior
        self.distance = distance
        self.bayes_bias = float(bayes_bias(prior, distance))
        self.unavoidable = min(max(self.bayes_bias, min(bias, 0.0)), max(bias, 0.0))
        self.excess = bias - self.unavoidable

    def accuracy(self, curves: list[RocCurve]) -> float | None:
        """Return the best accuracy that any of these scores give without the excess."""
        return max((c.accuracy(self.prior + self.unavoidable) for c in curves), default=None)

    def noise(self, n_rows: float) -> float:
        """Return how far the unavoidable part could rise, as prior and distance are estimates."""
        p, d = self.prior, self.distance
        z, variance = ndtri((1 + LEVEL) / 2), p * (1 - p)
        step = z * math.copysign(math.sqrt(variance / n_rows), self.bias)
        by_prior = bayes_bias(np.clip(p + step, 0, 1), d)
        by_distance = bayes_bias(p, max(d - z / math.sqrt(n_rows * variance), 0))
        rises = np.sign(step) * (np.array([by_prior, by_distance]) - self.unavoidable)
        return math.hypot(*rises.clip(min=0))
