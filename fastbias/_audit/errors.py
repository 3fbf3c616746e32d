"""Bias and its sampling error, for all the rows or for each part of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .._shares.confusion import Confusion
from .._shares.intervals import LEVEL, bias_errors
from .._utils.aliases import Floats, Integers
from .outcomes import Outcomes


@dataclass(frozen=True)
class Errors:
    """A confusion matrix for each part of the outcomes, such as a refit or a sensitive group.

    Rows that err together make the variance of a part's figures `design_effect` times as large,
    and leave `n_units` independent ones to estimate it from.
    """

    confusion: Confusion
    design_effect: Floats
    n_units: Floats

    @classmethod
    def of(cls, outcomes: Outcomes, correlation: float, parts: Integers | None = None) -> "Errors":
        """Count `outcomes`, of which two in a unit have this `correlation`, in each of `parts`."""
        parts, w = np.zeros_like(outcomes.actual) if parts is None else parts, outcomes.weights
        confusion = Confusion.of(outcomes.target, outcomes.predicted, parts)
        n_parts = len(confusion.hits)
        if not correlation:
            return cls(confusion, np.ones(n_parts), np.bincount(parts).astype(np.float64))
        cells, inverse = np.unique(outcomes.units * n_parts + parts, return_inverse=True)
        alone, together = np.bincount(inverse, w * w), np.bincount(inverse, w) ** 2
        variances, part = (1 - correlation) * alone + correlation * together, cells % n_parts
        # After Satterthwaite: a few large units tell little about their own spread.
        sizes = variances / np.sqrt(np.bincount(inverse))
        n_units = np.bincount(part, sizes) ** 2 / np.bincount(part, sizes**2)
        return cls(confusion, np.bincount(part, variances) / np.bincount(part, alone), n_units)

    def rest(self) -> "Errors":
        """Return, for each part, the errors of all the others."""
        sums = *vars(self.confusion).values(), self.design_effect * self.confusion.squared_weights
        *counts, spread = map(_sums_of_others, sums)
        others = Confusion(*counts)
        return Errors(others, spread / others.squared_weights, self.n_units.sum() - self.n_units)

    @property
    def effective_rows(self) -> Floats:
        return self.confusion.total**2 / self.confusion.squared_weights / self.design_effect

    @property
    def class_variances(self) -> Floats:
        """The variance of one effective row's part in each class's bias."""
        counts = self.confusion
        rates = (counts.false_positives + counts.false_negatives) / counts.total[:, None]
        heavy = counts.squared_errors / counts.squared_weights[:, None]
        return (np.maximum(rates, heavy) - counts.class_bias**2).clip(min=0)

    @property
    def bias(self) -> Floats:
        """The positive class's bias, or for more classes the share of rows that must move."""
        return self.confusion.class_bias[:, 1] if self._binary else self.confusion.bias

    @property
    def _binary(self) -> bool:
        return bool(self.confusion.hits.shape[1] == 2)

    @cached_property
    def _bias_errors(self) -> tuple[Floats, Floats]:
        return bias_errors(self.confusion, self.design_effect[:, None])

    def class_intervals(self, level: float = LEVEL) -> tuple[Floats, Floats]:
        centre, error = self._bias_errors
        reach = t_quantile(self.n_units[:, None], level) * error
        return np.maximum(centre - reach, -1), np.minimum(centre + reach, 1)

    def clear_biases(self) -> Floats:
        """Return the least that each class's bias can be, allowing for the number of classes."""
        n_tests = 1 if self._binary else self.confusion.hits.shape[1]
        return np.clip(0, *self.class_intervals(1 - (1 - LEVEL) / n_tests))

    def interval(self) -> tuple[Floats, Floats]:
        """Return the interval of `bias`, for the models as they were fitted."""
        if self._binary:
            low, high = self.class_intervals()
            return low[:, 1], high[:, 1]
        n, clear, variances = self.effective_rows, self.clear_biases(), self.class_variances
        # One error moves the bias by at most one row, which bounds its variance.
        wrong = (variances + self.confusion.class_bias**2).sum(axis=1) / 2
        reach = t_quantile(self.n_units) * np.sqrt(wrong * n + 2) / (n + 2)
        # Noise also adds to the size of each class's bias, unless its sign is sure.
        noise = (np.sqrt(variances / n[:, None]) * (clear == 0)).sum(axis=1) / 2
        sure = np.maximum(clear.clip(min=0).sum(axis=1), -clear.clip(max=0).sum(axis=1))
        low = np.clip(self.bias - noise - reach, sure, self.bias)
        return low, np.minimum(self.bias + reach, 1)


def _sums_of_others(values: Floats) -> Floats:
    """Add from both ends, since subtracting a heavy part from the total would leave rounding."""
    others = np.zeros_like(values)
    others[1:] += values[:-1].cumsum(axis=0)
    others[:-1] += values[:0:-1].cumsum(axis=0)[::-1]
    return others


def unit_correlation(values: Floats, units: Integers) -> float:
    """Return the correlation between the values of two rows in a unit, by analysis of variance."""
    sizes, n = np.bincount(units), len(units)
    if sizes.max() == 1:
        return 0.0
    residuals = values - values.mean()
    sums, sizes = np.bincount(units, residuals)[sizes > 0], sizes[sizes > 0]
    total, between = residuals @ residuals, (sums**2 / sizes).sum()
    if not total or len(sizes) == 1:  # nothing to learn from, so count each unit once
        return 1.0
    within, between = (total - between) / (n - len(sizes)), between / (len(sizes) - 1)
    typical = (n - sizes @ sizes / n) / (len(sizes) - 1)
    estimate = (between - within) / (between + (typical - 1) * within)
    # A handful of units often misses the rare one that errs as a whole.
    return float(min(max(estimate, 0) + 1 / len(sizes) ** 2, 1))


def bias_correlation(outcomes: Outcomes) -> float:
    """Return how much the rows of a unit err toward the same classes."""
    k = len(outcomes.classes)
    surplus = np.bincount(outcomes.predicted, None, k) - np.bincount(outcomes.actual, None, k)
    favoured = np.argsort(np.argsort(surplus, kind="stable")) >= k / 2
    side = favoured.astype(np.float64)
    return unit_correlation(side[outcomes.predicted] - side[outcomes.actual], outcomes.units)


def refits_disagree(pooled: Errors, refits: Errors) -> bool:
    """Say whether two-class refits' biases differ by more than their few test rows explain."""
    n = refits.effective_rows
    gaps = refits.bias - np.average(refits.bias, weights=n)
    statistic = n @ gaps**2 / max(pooled.class_variances[0, 1], 1e-12)
    return len(n) > 1 and bool(special.chdtrc(len(n) - 1, statistic) < 0.01)


def systematic_interval(pooled: Errors, refits: Errors) -> tuple[float, float]:
    """Return the interval of the mean bias of a refit, which also varies with training."""
    biases, ((low,), (high,)) = refits.bias, pooled.interval()
    k = len(biases)
    reach = t_quantile(k) * biases.std(ddof=1) / math.sqrt(k) if k > 1 else math.inf
    low, high = min(low, biases.mean() - reach), max(high, biases.mean() + reach)
    return float(max(low, -1)), float(min(high, 1))


def t_quantile(n_units: Any, level: float = LEVEL) -> Any:
    return special.stdtrit(np.maximum(n_units - 1, 1), (1 + level) / 2)
