"""What an order of the rows says: how far apart the classes are, and what a threshold can do."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .._utils.aliases import Floats


class RocCurve:
    """The rows from the highest score down, with equal scores in no order."""

    def __init__(self, scores: Floats, positive: NDArray[np.bool_]) -> None:
        levels = np.unique(-scores, return_inverse=True)[1]
        self.taken = np.append(0, np.cumsum(np.bincount(levels)))
        self.hits = np.append(0, np.cumsum(np.bincount(levels, positive)))
        misses = self.taken - self.hits
        self._pairs = misses[-1] * self.hits[-1]
        self._in_order = np.diff(misses) @ (self.hits[1:] + self.hits[:-1]) / 2

    def distance(self) -> float:
        """Return the distance between two Gaussian classes with this area under the curve."""
        return max(math.sqrt(2) * float(ndtri((self._in_order + 0.5) / (self._pairs + 1))), 0.0)

    def distance_at_cut(self) -> float:
        """Return the distance between two Gaussian classes with the top score's error rates."""
        taken, hits, n, positives = self.taken[1], self.hits[1], self.taken[-1], self.hits[-1]
        if taken == n:
            return 0.0
        # Smoothing toward the overall rate adds no gap between classes of unequal size.
        true = ndtri((hits + taken / n) / (positives + 1))
        return max(float(true - ndtri((taken - hits + taken / n) / (n - positives + 1))), 0.0)

    def z_score(self) -> float:
        """Return by how many standard errors the area beats a random order's (Mann and Whitney)."""
        n = float(self.taken[-1])
        untied = 1 - ((np.diff(self.taken) / n) ** 3).sum()
        variance = self._pairs * n**2 / (n - 1) / 12 * untied
        return float((self._in_order - self._pairs / 2) / math.sqrt(variance)) if untied else 0.0

    def accuracy(self, share: float) -> float:
        """Return the accuracy when the top `share` of the rows is predicted positive."""
        n, taken = self.taken[-1], share * self.taken[-1]
        errors = taken + self.hits[-1] - 2 * np.interp(taken, self.taken, self.hits)
        return float(1 - errors / n)


def quantiles(scores: Floats) -> Floats:
    """Return each score's rank as a share, with ties at their middle."""
    _, levels, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[levels] / len(scores)
