"""Score each row along directions learnt without it, to see how far apart the classes lie."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.aliases import Floats, Matrix
from .._utils.moments import column_moments

_FOLDS = 5
_STEPS_KEPT = (1, 3, 6, 12)


def held_out_scores(X: Matrix, positive: NDArray[np.bool_], codes: NDArray[np.intp]) -> Floats:
    """Return several candidate scores for the second class, of shape (candidates, rows).

    One candidate uses only the features that stand out from noise. The others are steps of
    conjugate gradients on least squares: the first takes the features as independent, and the
    later ones approach Fisher's discriminant, which allows for their correlations.
    """
    Z = _Standardised(X)
    folds = deal(positive, codes, _FOLDS)
    trains = folds[:, None] != np.arange(_FOLDS)
    sizes = trains.sum(axis=0)

    def centred(values: NDArray[Any]) -> Floats:
        return trains * (values - _ratio((trains * values).sum(axis=0), sizes))

    def own_fold(scores: Floats, weights: Floats) -> Floats:
        return _ratio(scores, np.linalg.norm(weights, axis=0))[np.arange(len(folds)), folds]

    residuals = centred(positive[:, None])
    direction = Z.transposed_times(residuals)
    # The largest of d correlations that are pure noise seldom passes √(2 log d) standard errors.
    noise = np.linalg.norm(residuals, axis=0) * math.sqrt(2 * math.log(X.shape[1]))
    strong = np.where(np.abs(direction) > noise, direction, 0)
    candidates = [own_fold(Z.times(strong), strong)]

    weights, scores = np.zeros_like(direction), np.zeros(trains.shape)
    slope = np.square(direction).sum(axis=0)
    converged = slope * np.finfo(X.dtype).eps
    for step in range(1, _STEPS_KEPT[-1] + 1):
        moves = Z.times(direction)
        fitted = centred(moves)
        length = _ratio(slope * (slope > converged), np.square(fitted).sum(axis=0))
        weights += length * direction
        scores += length * moves
        residuals -= length * fitted
        if step in _STEPS_KEPT:
            candidates.append(own_fold(scores, weights))
        gradient = Z.transposed_times(residuals)
        slope, last_slope = np.square(gradient).sum(axis=0), slope
        direction = gradient + _ratio(slope, last_slope) * direction
    return np.array(candidates)


def _ratio(top: NDArray[Any], bottom: NDArray[Any]) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)


def deal(positive: NDArray[np.bool_], codes: NDArray[np.intp], n_folds: int) -> NDArray[np.intp]:
    """Deal whole groups into stratified folds, the same way every time."""
    shares = np.bincount(codes, positive) / np.bincount(codes)
    order = np.lexsort((np.random.default_rng(0).random(len(shares)), shares))
    return (np.argsort(order) % n_folds)[codes]


class _Standardised:
    """Products with X as if its columns had mean 0 and variance 1, without copying it."""

    def __init__(self, X: Matrix) -> None:
        mean, spread = column_moments(X)
        varies = spread > 64 * np.finfo(X.dtype).eps * np.abs(mean)
        self.X, self.mean, self.scale = X, mean, _ratio(varies, spread)[:, None]

    def times(self, weights: Floats) -> Floats:
        raw = (self.scale * weights).astype(self.X.dtype)
        return (self.X @ raw).astype(np.float64) - self.mean @ raw

    def transposed_times(self, centred: Floats) -> Floats:
        return self.scale * (self.X.T @ centred.astype(self.X.dtype))
