"""Prediction-powered inference: PPI++ (Angelopoulos et al. 2023) on calibrated probabilities.

The labelled rows are a random sample, so their residuals measure the model's error in the batch.
"""

import numpy as np

from .._input.indexing import take_rows
from .._input.target import Target
from .._metrics.intervals import Z, wilson_interval
from .._runtime.aliases import Floats, Integers
from .._scores.softmax import probabilities, softmax_sums
from .mixture import variance_of_sums
from .recalibration import Output, recalibrate
from .result import ShareEstimate

_FOLDS = 10
_BLOCK_VALUES = 1 << 16  # whose logits stay in the cache
# Errors of a kind that no labelled row shows may be as common as this many rows: the rule of three.
_UNSEEN_ROWS = 3
_PRIOR_SQUARES = 0.25  # one coin toss's variance, which steadies a class of few rows or errors
_TINY = 1e-30


class PredictionPowered:
    """What a random sample of labelled rows says of the batch that it was drawn with."""

    def __init__(self, output: Output, target: Target, cluster_ids: Integers | None) -> None:
        self._target, self._cluster_ids = target, cluster_ids
        self._to_logits = recalibrate(output, target)
        self._held_out = _out_of_fold(output, target, cluster_ids)
        centred = self._held_out - self._held_out.mean(axis=0)
        covariance = centred[np.arange(len(target)), target.codes].sum()
        # One weight for all the classes keeps the shares' sum at 1.
        self._weight = float(np.clip(covariance / (np.square(centred).sum() + _TINY), 0, 1))

    def estimate(
        self, labelled: Integers, batch: Output, cluster_ids: Integers | None
    ) -> ShareEstimate:
        """Estimate from some of the `labelled` rows, and a batch of the same population."""
        classes, n_labels = self._target.classes, len(labelled)
        mean, batch_variance = self._batch_mean(batch, cluster_ids)
        if not n_labels:
            low, high = np.zeros(len(classes)), np.ones(len(classes))
            return ShareEstimate(classes, mean, low, high, True, "none", n_rows=len(batch))

        weight = self._weight * len(batch) / (len(batch) + n_labels)
        residuals = -weight * self._held_out[labelled].T
        residuals[self._target.codes[labelled], np.arange(n_labels)] += 1
        shares = np.maximum(weight * mean + residuals.mean(axis=1), 0)
        shares /= shares.sum()

        residuals -= residuals.mean(axis=1, keepdims=True)
        squares = variance_of_sums(residuals, None) + _PRIOR_SQUARES
        together = variance_of_sums(residuals, take_rows(self._cluster_ids, labelled))
        together += _PRIOR_SQUARES
        n_rows = n_labels / np.maximum(together / squares, together.sum() / squares.sum())
        # Each variance is taken as a part of one label's, which Wilson's interval then allows for.
        sizes = np.bincount(self._target.codes[labelled], minlength=len(classes))
        alone = sizes * (1 - sizes / n_labels) + _PRIOR_SQUARES
        of_labels = squares / alone / n_rows
        of_batch = weight**2 * batch_variance / (shares * (1 - shares) + _PRIOR_SQUARES / n_labels)
        low, high = wilson_interval(shares, np.maximum(1 / (of_labels + of_batch), n_rows))
        # What the model adds to a class's variance does not grow with its share, as Wilson's would.
        added = (squares - alone) / (n_labels * n_rows) + weight**2 * batch_variance
        reach = Z * np.sqrt(np.maximum(added, 0))
        low = np.maximum(shares - np.hypot(shares - low, reach), 0)
        high = np.minimum(shares + np.hypot(high - shares, reach), 1)

        # The labels alone need no allowance for errors, so they set its limit.
        alone_low, alone_high = wilson_interval(shares, n_rows)
        low = np.minimum(low, np.maximum(shares - _UNSEEN_ROWS / n_rows, alone_low))
        high = np.maximum(high, np.minimum(shares + _UNSEEN_ROWS / n_rows, alone_high))
        return ShareEstimate(classes, shares, low, high, True, "none", n_rows=len(batch))

    def _batch_mean(self, batch: Output, cluster_ids: Integers | None) -> tuple[Floats, Floats]:
        """Return the mean of each class's probability, and the variance of that mean."""
        n_rows, n_classes = len(batch), len(self._target.classes)
        if not n_rows:
            return np.zeros(n_classes), np.zeros(n_classes)
        if cluster_ids is not None:
            table = probabilities(self._to_logits(batch)).T
            mean = table.mean(axis=1)
            table -= mean[:, None]
            return mean, variance_of_sums(table, cluster_ids) / n_rows**2
        totals, step = np.zeros((2, n_classes)), _BLOCK_VALUES // n_classes + 1
        for start in range(0, n_rows, step):
            logits = self._to_logits(batch[start : start + step])
            totals += softmax_sums(logits, np.zeros(n_classes), None)[[0, 2], :-1]
        mean, uncertainty = totals / n_rows
        return mean, np.maximum(mean * (1 - mean) - uncertainty, 0) / n_rows


def _out_of_fold(output: Output, target: Target, cluster_ids: Integers | None) -> Floats:
    """Return each row's probabilities, from a calibration that saw neither it nor its group."""
    # A file may be sorted by label, or repeat in a cycle.
    numbers = np.arange(len(target)) if cluster_ids is None else cluster_ids
    folds = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % _FOLDS
    table = np.empty((len(target), len(target.classes)))
    for fold in np.unique(folds):
        is_test = folds == fold
        to_logits = recalibrate(output[~is_test], target.take(~is_test))
        table[is_test] = probabilities(to_logits(output[is_test]))
    return table
