"""Move a two-class threshold."""

import numpy as np

from .._utils.aliases import Floats
from .._utils.target import Target


def least_biased_threshold(scores: Floats, target: Target, max_errors: float) -> float | None:
    """Return the threshold with the least |bias| among those within `max_errors`, if any is.

    It lies midway between two scores, so both classes are predicted.
    """
    positive = target.positive
    distinct, levels = np.unique(scores, return_inverse=True)
    missed = np.cumsum(np.bincount(levels, positive))[:-1]
    false = np.count_nonzero(~positive) - np.cumsum(np.bincount(levels, ~positive))[:-1]
    allowed = np.flatnonzero(missed + false <= max_errors)
    if not allowed.size:
        return None
    best = allowed[np.lexsort(((missed + false)[allowed], np.abs(false - missed)[allowed]))[0]]
    return float(distinct[best] / 2 + distinct[best + 1] / 2)
