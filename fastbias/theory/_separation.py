"""Score each row along directions learnt without it, to see how far apart the classes lie."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.aliases import Floats, Integers, Mask, Matrix
from .._utils.moments import column_moments

_STEPS_KEPT = (1, 3, 6, 12)
_BLOCK_VALUES = 1 << 17
_GRAM_ROWS = 1000  # with fewer, forming Z Zᵀ is quicker than two passes over X a step


def held_out_scores(X: Matrix, positive: Mask, folds: Integers) -> Floats:
    """Return several candidate scores for the second class, of shape (candidates, rows).

    One candidate uses only the features that stand out from noise. The others are steps of
    conjugate gradients on least squares: the first takes the features as independent, and the
    later ones approach Fisher's discriminant, which allows for their correlations.
    """
    trains = (folds[:, None] != np.arange(folds.max() + 1)).astype(np.float64)
    sizes = trains.sum(axis=0)

    def centred(values: NDArray[Any]) -> Floats:
        return trains * (values - _ratio(_dots(trains, values), sizes))

    def own_fold(scores: Floats, square_norms: Floats) -> Floats:
        return _ratio(scores, np.sqrt(square_norms.clip(min=0)))[np.arange(len(folds)), folds]

    residuals = centred(trains * positive[:, None])
    Z = _Standardised(X, residuals)
    candidates = [own_fold(Z.strong_scores, Z.strong_norms)]

    # Weights and directions are kept as mixtures of the rows, so that only Z Zᵀ is needed.
    mixture, scores = np.zeros(trains.shape), np.zeros(trains.shape)
    direction, moves = residuals.copy(), Z.gram_times(residuals)
    slope = _dots(residuals, moves)
    converged = slope * np.finfo(X.dtype if Z.gram is None else np.float32).eps
    for step in range(1, _STEPS_KEPT[-1] + 1):
        fitted = centred(moves)
        length = _ratio(slope * (slope > converged), _dots(fitted, fitted))
        mixture += length * direction
        scores += length * moves
        residuals -= length * fitted
        if step in _STEPS_KEPT:
            candidates.append(own_fold(scores, _dots(mixture, scores)))
        steepest = Z.gram_times(residuals)
        slope, last_slope = _dots(residuals, steepest), slope
        kept = _ratio(slope, last_slope)
        direction, moves = residuals + kept * direction, steepest + kept * moves
    return np.array(candidates)


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->j", left, right)


def _ratio(top: NDArray[Any], bottom: NDArray[Any]) -> Floats:
    return top / np.where(bottom > 0, bottom, np.inf)


class _Standardised:
    """Products with X as if its columns had mean 0 and variance 1, without copying it.

    Its one pass over X also sums the features that stand out from noise, for each column of
    `residuals`: `strong_scores`, whose weights have the squared norms `strong_norms`.
    """

    def __init__(self, X: Matrix, residuals: Floats) -> None:
        n, d = X.shape
        self.X = X
        self.gram: Floats | None = None
        # The largest of d correlations that are pure noise seldom passes √(2 log d) errors.
        self._noise = np.linalg.norm(residuals, axis=0) * math.sqrt(2 * math.log(d))
        if isinstance(X, np.ndarray) and n < min(d, _GRAM_ROWS):
            self._form_gram(residuals.astype(np.float32))
            return
        self.mean, spread, _ = column_moments(X)
        self.scale = self._inverse_spread(self.mean, spread)[:, None]
        strong = self._strong(self._transposed_times(residuals))
        self.strong_scores, self.strong_norms = self._times(strong), _dots(strong, strong)

    def gram_times(self, centred: Floats) -> Floats:
        if self.gram is not None:
            return self.gram @ centred
        return self._times(self._transposed_times(centred))

    def _form_gram(self, residuals: NDArray[np.float32]) -> None:
        n, d = self.X.shape
        self.gram, width = np.zeros((n, n)), max(_BLOCK_VALUES // n, 256)
        self.strong_scores = np.zeros(residuals.shape)
        self.strong_norms = np.zeros(residuals.shape[1])
        for start in range(0, d, width):
            columns = self.X[:, start : start + width]
            with np.errstate(over="ignore", invalid="ignore"):
                mean = np.full(n, 1 / n) @ columns
                # Centred values need no more than single precision, which is twice as fast.
                block = np.subtract(columns, mean, out=np.empty(columns.shape, np.float32))
                spread = np.sqrt(_dots(block, block) / n)
            if not (spread < 1e15).all() or ((spread < 1e-15) & (block[0] != 0)).any():
                mean, spread, _ = column_moments(columns)
                block = columns - mean
            block *= self._inverse_spread(mean, spread).astype(block.dtype)
            self.gram += block @ block.T
            strong = self._strong((residuals.T @ block).T)
            self.strong_scores += block @ strong
            self.strong_norms += _dots(strong, strong)

    def _strong(self, correlations: NDArray[Any]) -> NDArray[Any]:
        return correlations * (np.abs(correlations) > self._noise.astype(correlations.dtype))

    def _inverse_spread(self, mean: Floats, spread: NDArray[Any]) -> Floats:
        return _ratio(spread > 64 * np.finfo(self.X.dtype).eps * np.abs(mean), spread)

    def _times(self, weights: Floats) -> Floats:
        raw = (self.scale * weights).astype(self.X.dtype)
        return (self.X @ raw).astype(np.float64) - self.mean @ raw

    def _transposed_times(self, centred: Floats) -> Floats:
        return self.scale * (self.X.T @ centred.astype(self.X.dtype))
