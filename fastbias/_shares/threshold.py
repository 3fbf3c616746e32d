"""Move a two-class threshold."""

import numpy as np
from numpy.typing import NDArray

from .._utils.aliases import Mask


def least_biased_threshold(
    scores: NDArray[np.floating], positive: Mask, max_errors: int
) -> float | None:
    """Return the threshold with the least |bias| among those within `max_errors`, if any is.

    It lies midway between two scores, so both classes are predicted.
    """
    distinct, levels = np.unique(scores, return_inverse=True)
    missed = np.cumsum(np.bincount(levels, positive))[:-1]
    false = np.count_nonzero(~positive) - np.cumsum(np.bincount(levels, ~positive))[:-1]
    allowed = np.flatnonzero(missed + false <= max_errors)
    if not allowed.size:
        return None
    best = allowed[np.lexsort(((missed + false)[allowed], np.abs(false - missed)[allowed]))[0]]
    return float(distinct[best] / 2 + distinct[best + 1] / 2)
