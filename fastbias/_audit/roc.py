"""What an order of the rows says: how far apart the classes are, and what a threshold can do."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .._shares.softmax import Scores
from .._utils.aliases import Floats


class RocCurve:
    """Weighted rows from the highest score down, with equal scores in no order."""

    def __init__(self, scores: Scores, positive: NDArray[np.bool_], weights: Floats) -> None:
        order = np.argsort(-scores)
        scores, positive, weights = scores[order], positive[order], weights[order]
        ends = np.append(scores[1:] != scores[:-1], True)
        ones = weights * positive
        self.taken, self.hits = (np.append(0, np.cumsum(w)[ends]) for w in (weights, ones))
        misses = self.taken - self.hits
        in_order = np.diff(misses) @ (self.hits[1:] + self.hits[:-1]) / 2
        self.area = float(in_order / (misses[-1] * self.hits[-1]))
        self.sizes = [float(w.sum() ** 2 / (w @ w)) for w in (weights - ones, ones)]

    def distance(self) -> float:
        """Return the distance between two Gaussian classes with this area under the curve."""
        pairs = math.prod(self.sizes)
        return max(math.sqrt(2) * float(ndtri((self.area * pairs + 0.5) / (pairs + 1))), 0.0)

    def distance_at_cut(self) -> float:
        """Return the distance between two Gaussian classes with the top score's error rates."""
        taken, hits, n, positives = self.taken[1], self.hits[1], self.taken[-1], self.hits[-1]
        if len(self.taken) == 2:
            return 0.0
        # Smoothing toward the overall rate adds no gap between classes of unequal size.
        true = ndtri((hits + taken / n) / (positives + 1))
        return max(float(true - ndtri((taken - hits + taken / n) / (n - positives + 1))), 0.0)

    def z_score(self) -> float:
        """Return by how many standard errors the area beats a random order's (Mann and Whitney)."""
        untied = 1 - ((np.diff(self.taken) / self.taken[-1]) ** 3).sum()
        variance = untied * sum(1 / size for size in self.sizes) / 12
        return (self.area - 0.5) / math.sqrt(variance) if variance > 0 else 0.0

    def accuracy(self, share: float) -> float:
        """Return the accuracy when the top `share` of the rows is predicted positive."""
        n, taken = self.taken[-1], share * self.taken[-1]
        errors = taken + self.hits[-1] - 2 * np.interp(taken, self.taken, self.hits)
        return float(1 - errors / n)
