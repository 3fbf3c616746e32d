"""Bias and its sampling error, pooled and for each refit."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from .._products import Floats

LEVEL = 0.95


class Counts:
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
        self.n_groups = int(np.count_nonzero(np.bincount(groups)))
        residuals = signs.astype(np.float64) - self.bias
        self.inflation = _design_effect(residuals, groups)
        self.effective_rows = len(signs) / self.inflation
        # A row that several refits predict is repeated in the pool, but not in any one refit.
        cells = np.unique(groups * len(self.sizes) + refits, return_inverse=True)[1]
        self._refit_inflation = _design_effect(residuals, cells)

    def interval(self) -> tuple[float, float]:
        """Return the interval of the pooled bias, for the models as they were fitted."""
        centre, error = adjusted_wald(self.bias, 1 - self.accuracy, self.effective_rows)
        return _around(centre, error * _quantile(self.n_groups))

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
        variance = max(1 - self.accuracy - self.bias**2, 1e-12) * self._refit_inflation
        statistic = (self.sizes * (self.biases - self.bias) ** 2).sum() / variance
        return bool(special.chdtrc(len(self.sizes) - 1, statistic) < 0.01)


def adjusted_wald(bias: Any, error_rate: Any, n_rows: Any) -> tuple[Any, Any]:
    """Return Bonett and Price's centre and standard error for a difference of paired shares.

    They add one error of each kind, so that the interval holds up when errors are few.
    """
    centre, rate = bias * n_rows / (n_rows + 2), (error_rate * n_rows + 2) / (n_rows + 2)
    return centre, np.sqrt((rate - centre**2) / (n_rows + 2))


def _design_effect(residuals: Floats, groups: NDArray[np.intp]) -> float:
    """Return how many times the variance of a mean grows when a group's rows go together."""
    alone = np.square(residuals).sum()
    if not alone:  # no errors to learn from, so count each group once
        return len(groups) / int(np.count_nonzero(np.bincount(groups)))
    return max(float(np.square(np.bincount(groups, residuals)).sum() / alone), 1.0)


def _quantile(n_units: int) -> float:
    return float(special.stdtrit(max(n_units - 1, 1), (1 + LEVEL) / 2))


def _around(centre: float, reach: float) -> tuple[float, float]:
    return float(max(centre - reach, -1)), float(min(centre + reach, 1))
