"""Find a gap between sensitive groups that is more than sampling error."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .._shares.intervals import LEVEL
from .._utils.aliases import Floats
from .errors import correlation_within, sum_variances

_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Gap:
    """A `measure` that is `high` in one sensitive group and `low` in another."""

    measure: str
    high_group: Any
    high: float
    low_group: Any
    low: float

    def __str__(self) -> str:
        form = "+z.1%" if self.measure.startswith("bias") else ".1%"
        return (
            f"The groups differ: the {self.measure} is {self.high:{form}} in {self.high_group!r} "
            f"and {self.low:{form}} in {self.low_group!r}."
        )


def find_gap(
    measures: dict[str, Floats], names: list[Any], codes: NDArray[np.intp], units: NDArray[np.intp]
) -> Gap | None:
    """Return the first of `measures` whose mean differs between groups, allowing for their number.

    Each measure has a value for each row, which is NaN where it does not apply. `codes` gives the
    row's place in `names`, and rows with the same value in `units` may err together.
    """
    limit = -ndtri((1 - LEVEL) / 2 / len(measures) / len(names))
    for measure, values in measures.items():
        rows = ~np.isnan(values)
        present, inverse = np.unique(codes[rows], return_inverse=True)
        if len(present) < 2:
            continue
        means, z = _against_the_rest(values[rows], inverse, units[rows])
        high, low = z.argmax(), z.argmin()
        if np.abs(z).max() > limit and means[high] - means[low] > _NEGLIGIBLE:
            high_group, low_group = names[present[high]], names[present[low]]
            return Gap(measure, high_group, float(means[high]), low_group, float(means[low]))
    return None


def _against_the_rest(
    values: Floats, codes: NDArray[np.intp], units: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """Return each group's mean, and how many standard errors it lies from the other rows'."""
    sizes, sums, squares = (np.bincount(codes, v) for v in (None, values, values**2))
    cells, counts = np.unique(units * len(sizes) + codes, return_counts=True)
    correlation = correlation_within(values - values.mean(), units)
    spreads = np.bincount(cells % len(sizes), sum_variances(counts, correlation))

    def mean_and_variance(size: Any, total: Any, square: Any, spread: Any) -> tuple[Any, Any]:
        mean, n = total / size, size**2 / spread
        # A small group with no errors shows no variance, so it takes that of all the rows.
        variance = np.maximum(square / size - mean**2, values.var())
        return mean, (variance + 1 / n) / n

    parts = sizes, sums, squares, spreads
    own, own_variance = mean_and_variance(*parts)
    rest, rest_variance = mean_and_variance(*(part.sum() - part for part in parts))
    return own, (own - rest) / np.sqrt(own_variance + rest_variance)
