"""Bias and its sampling error, pooled and for each refit."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .._shares.intervals import LEVEL, adjusted_wald
from .._utils.aliases import Floats


class Errors:
    """The errors of one model, or of several refits, with rows in groups that may err together.

    `signs` is 1 for a false positive, −1 for a false negative and otherwise 0. `refits` and
    `groups` number each prediction's model and group.
    """

    def __init__(
        self, signs: NDArray[np.int8], refits: NDArray[np.intp], groups: NDArray[np.intp]
    ) -> None:
        self.sizes = np.bincount(refits)
        self.biases = np.bincount(refits, signs) / self.sizes
        self.bias = float(signs.mean())
        self.accuracy = float((signs == 0).mean())
        residuals = signs.astype(np.float64) - self.bias
        self.correlation = correlation_within(residuals, groups)
        variances = sum_variances(np.bincount(groups), self.correlation)
        self.effective_rows = len(signs) ** 2 / variances.sum()
        # Satterthwaite's count: a few large groups tell little about their own spread.
        spreads = variances / np.sqrt(np.maximum(np.bincount(groups), 1))
        self._n_units = spreads.sum() ** 2 / np.square(spreads).sum()
        # A row that several refits predict is repeated in the pool, but not in any one refit.
        cells, counts = np.unique(groups * len(self.sizes) + refits, return_counts=True)
        within = sum_variances(counts, self.correlation)
        self._refit_rows = self.sizes**2 / np.bincount(cells % len(self.sizes), within)

    def interval(self) -> tuple[float, float]:
        """Return the interval of the pooled bias, for the models as they were fitted."""
        centre, error = adjusted_wald(self.bias, 1 - self.accuracy, self.effective_rows)
        return _around(centre, error * _quantile(self._n_units))

    def systematic_interval(self) -> tuple[float, float]:
        """Return the interval of the mean bias of a refit, which also varies with training."""
        k, (low, high) = len(self.biases), self.interval()
        error = self.biases.std(ddof=1) / math.sqrt(k) if k > 1 else math.inf
        wide_low, wide_high = _around(self.biases.mean(), error * _quantile(k))
        return min(low, wide_low), max(high, wide_high)

    def refits_disagree(self) -> bool:
        """Say whether the refits' biases differ by more than their few test rows explain."""
        if len(self.sizes) < 2:
            return False
        variance = max(1 - self.accuracy - self.bias**2, 1e-12)
        gaps = self.biases - np.average(self.biases, weights=self._refit_rows)
        statistic = self._refit_rows @ gaps**2 / variance
        return bool(special.chdtrc(len(self.sizes) - 1, statistic) < 0.01)


def correlation_within(residuals: Floats, groups: NDArray[np.intp]) -> float:
    """Return the correlation between two rows of a group, by analysis of variance."""
    sizes, sums = np.bincount(groups), np.bincount(groups, residuals)
    sums, sizes, n = sums[sizes > 0], sizes[sizes > 0], len(groups)
    if len(sizes) == n:
        return 0.0
    total, between = residuals @ residuals, (sums**2 / sizes).sum()
    if not total or len(sizes) == 1:  # nothing to learn from, so count each group once
        return 1.0
    within, between = (total - between) / (n - len(sizes)), between / (len(sizes) - 1)
    typical = (n - sizes @ sizes / n) / (len(sizes) - 1)
    estimate = (between - within) / (between + (typical - 1) * within)
    # A handful of groups often misses the rare one that errs as a whole.
    return float(np.clip(max(estimate, 0) + 1 / len(sizes) ** 2, 0, 1))


def sum_variances(sizes: NDArray[np.intp], correlation: float) -> Floats:
    """Return the variance of each group's sum, in units of one row's."""
    return sizes * (1 + correlation * (sizes - 1.0))


def _quantile(n_units: float) -> float:
    return float(special.stdtrit(max(n_units - 1, 1), (1 + LEVEL) / 2))


def _around(centre: float, reach: float) -> tuple[float, float]:
    return float(max(centre - reach, -1)), float(min(centre + reach, 1))
