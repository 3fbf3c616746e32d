"""Turn held-out scores into logits, with one temperature and an intercept for each class."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from .._kernels import calibration as kernel
from .._utils.aliases import Floats, Integers
from .softmax import FULL_HESSIAN_CLASSES, Scores, as_margins, class_count, shaped_for, softmax_sums

_FLAT = 1e-7  # a slope at which all classes are equally likely, unless masked by a huge score
_TOLERANCE = 1e-4  # in nats, summed over the rows
_MAX_PASSES = 100
_FLOORS = (1e-300, 1e-12, 1e-4, 1e-2, 0.1, 1.0)
_FLOOR_SAMPLE = 50_000  # probabilities


class Calibration(NamedTuple):
    """The map from scores to logits, and its mean log loss on the rows that it was fitted to."""

    slope: float
    intercepts: Floats
    log_loss: float

    def logits(self, scores: Scores) -> Floats:
        return np.multiply(scores, self.slope, dtype=np.float64) + self.intercepts


def calibrate(
    scores: Scores, codes: Integers, weights: Floats | None = None, *, n_jobs: int | None = None
) -> Calibration:
    """Fit by Newton's method, under the kernel's weak priors. Weights count as repeated rows.

    A row whose own class scores −∞ is left out, since no calibration can help it.
    """
    k = class_count(scores)
    measure = partial(softmax_sums, scores, weights=weights, codes=codes, n_jobs=n_jobs)
    point, step, sums = np.empty(k + 1), np.zeros(k + 1), measure(np.zeros(k), slope=_FLAT)
    total, spread = float(sums[1, :k].sum()), kernel.start(sums, _FLAT, point)
    # With many classes the steps ignore how the intercepts interact, and so converge slowly.
    tolerance = _TOLERANCE + 1e-8 * total if k <= FULL_HESSIAN_CLASSES else 1e-3 * k + 1e-6 * total
    least, loss = math.inf, 0.0
    for _ in range(_MAX_PASSES):
        trial = point * (1 + step[k])
        trial[:k] += step[:k]
        sums = measure(trial[:k], slope=trial[k])
        objective = kernel.objective(sums, trial, spread)
        if not objective <= least:
            step /= 2
            continue
        point, least, loss = trial, objective, float(sums[1, k])
        if kernel.newton_step(sums, point, spread, step) < tolerance:
            break
    return Calibration(float(point[k]), shaped_for(scores, point[:k]), loss / (total or 1))


def as_counts(weights: Floats | None) -> Floats | None:
    """Scale weights to the number of rows that they are worth. Whole numbers are counts already."""
    if weights is None or (weights == np.round(weights)).all():
        return weights
    relative = weights / weights.max()
    return relative * (relative.sum() / (relative @ relative))


def log_scores(probabilities: Scores, floor: float) -> Floats:
    """Return log(p + floor) for (n, k) probabilities, as a margin if there are two classes."""
    logs = np.add(probabilities, floor, dtype=np.float64)
    np.log(logs, out=logs)
    return as_margins(logs) if logs.shape[1] == 2 else logs


def best_floor(probabilities: Scores, codes: Integers, weights: Floats | None) -> float:
    """Return the floor under which `log_scores` calibrate best.

    A forest's 0 means "under one tree in the forest", while naive Bayes means its 1e-100.
    """
    rows = slice(None, None, 1 + len(codes) // max(_FLOOR_SAMPLE // probabilities.shape[1], 2000))
    sample, labels = probabilities[rows], (codes[rows], None if weights is None else weights[rows])
    return min(_FLOORS, key=lambda floor: calibrate(log_scores(sample, floor), *labels).log_loss)
