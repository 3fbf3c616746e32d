"""Scores for the classes that no fold can test: those of one row, or of one group.

Such a class is treated as its peers are: the tested classes that are nearest to it in size.
"""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from .._core.calibration import Calibration
from .._core.softmax import Scores
from .._utils.aliases import Floats, Mask
from .averaging import Average
from .training import Training

_PEERS = 5  # classes, whose median steadies what is borrowed from them
# Of the peers' weights. Fewer rows give a noisier direction, which should not be trusted as far.
_SHORTEST = 0.6
_LEAST_ROWS = 1e-12  # stands in for those of a class with no weight
_SHIFTS = np.linspace(0, 3, 13)  # in logits; the borrowed intercepts are never further out


class Untested:
    """The untested classes of a training, and each one's peers."""

    def __init__(self, training: Training) -> None:
        self.training = training
        codes, weights = training.held_out_labels
        self.tested = np.bincount(codes, weights, training.n_classes) > 0
        self.sizes = np.bincount(training.codes, training.weights, training.n_classes)
        self.log_sizes = np.log(np.maximum(self.sizes, _LEAST_ROWS))
        # A tested row's model knew its class by one row fewer.
        self.log_known = np.log(np.maximum(self.sizes - 1, self.sizes / 2).clip(min=_LEAST_ROWS))
        self.peers: dict[int, Mask] = {}
        if training.n_classes == 2:
            return
        for code in np.flatnonzero(~self.tested).tolist():
            distances = np.abs(self.log_known - self.log_sizes[code])
            reach = np.sort(distances[self.tested])[:_PEERS][-1]
            self.peers[code] = self.tested & (distances <= reach)

    def scaled(self, average: Average) -> Average:
        """Lengthen the weights, which a penalty shrinks the more, the fewer rows a class has."""
        if not self.peers:
            return average
        lengths = np.linalg.norm(average.coef, axis=1)
        factors = np.ones(len(lengths))
        for code, peers in self.peers.items():
            if lengths[code] > 0:
                factors[code] = max(_SHORTEST * np.median(lengths[peers]) / lengths[code], 1)
        return average._replace(
            scores=average.scores * factors[:, None],
            coef=average.coef * factors[:, None],
            intercept=average.intercept * factors,
        )

    def calibrated(self, calibration: Calibration, scores: Scores) -> Calibration:
        """Borrow the peers' intercepts. The solvers' scores leave the classes' priors out."""
        if not self.peers:
            return calibration
        levels = calibration.intercepts - self.log_known
        intercepts = calibration.intercepts.copy()
        for code, peers in self.peers.items():
            intercepts[code] = self.log_sizes[code] + np.median(levels[peers])
        logits = calibration._replace(intercepts=intercepts).logits(scores)
        all_peers = np.any(list(self.peers.values()), axis=0)
        size = self.sizes[~self.tested].sum()
        intercepts[~self.tested] += _shift(logits, self.training, self.tested, all_peers, size)
        return calibration._replace(intercepts=intercepts)


def _shift(logits: Floats, training: Training, tested: Mask, peers: Mask, size: float) -> float:
    """Raise the untested classes until they take as much of other rows as they should lose.

    A calibrated class gains as much probability on other rows as it misses on its own. The first
    can be measured, and the second is taken from the peers.
    """
    codes = training.codes[training.held_out]
    weights = training.weights[training.held_out] * training.learnt
    rows = np.flatnonzero(peers[codes] & (weights > 0))
    own = softmax(logits[rows], axis=1)[np.arange(len(rows)), codes[rows]]
    missed = size * np.average(1 - own, weights=weights[rows])
    odds = logsumexp(logits[:, ~tested], axis=1) - logsumexp(logits[:, tested], axis=1)
    passes = len(codes) / len(training.codes)  # over each row, under the user's splitter
    taken = np.array([weights @ expit(odds + shift) for shift in _SHIFTS]) / passes
    return float(np.interp(missed, taken, _SHIFTS))
