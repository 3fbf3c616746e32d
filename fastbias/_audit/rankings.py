"""What an order of the rows says: how far apart the classes are, and what a threshold can do."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .._products import Floats


class Ranking:
    """The rows from the highest score down, with equal scores in no order."""

    def __init__(self, scores: Floats, positive: NDArray[np.bool_]) -> None:
        levels = np.unique(-scores, return_inverse=True)[1]
        self.taken = np.append(0, np.cumsum(np.bincount(levels)))
        self.hits = np.append(0, np.cumsum(np.bincount(levels, positive)))

    def distance(self) -> float:
        """Return the distance between two Gaussian classes with this area under the ROC curve."""
        misses = self.taken - self.hits
        in_order = np.diff(misses) @ (self.hits[1:] + self.hits[:-1]) / 2
        area = (in_order + 0.5) / (misses[-1] * self.hits[-1] + 1)
        return max(math.sqrt(2) * float(ndtri(area)), 0.0)

    def accuracy(self, share: float) -> float:
        """Return the accuracy when the top `share` of the rows is predicted positive."""
        n, taken = self.taken[-1], share * self.taken[-1]
        errors = taken + self.hits[-1] - 2 * np.interp(taken, self.taken, self.hits)
        return float(1 - errors / n)


def distance_of_labels(predicted: NDArray[np.bool_], positive: NDArray[np.bool_]) -> float:
    """Return the distance between two Gaussian classes with these true and false positive rates."""
    if predicted.all() or not predicted.any():
        return 0.0
    # Smoothing toward the overall rate adds no gap between classes of unequal size.
    true, false = (
        ndtri((predicted[rows].sum() + predicted.mean()) / (rows.sum() + 1))
        for rows in (positive, ~positive)
    )
    return max(float(true - false), 0.0)


def quantiles(scores: Floats) -> Floats:
    """Return each score's rank as a share, with ties at their middle."""
    _, levels, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[levels] / len(scores)
