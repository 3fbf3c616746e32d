"""Each column's mean and standard deviation."""

import numpy as np
from sklearn.utils.sparsefuncs import mean_variance_axis

from .aliases import Floats, Matrix
from .matrix import raise_not_finite
from .threads import spans


def column_moments(X: Matrix) -> tuple[Floats, Floats]:
    """Return the means and standard deviations, in float64, without a copy of a dense X."""
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(X, np.ndarray):
            mean = X.mean(axis=0, dtype=np.float64)
            blocks = (X[rows] - mean for rows in spans(len(X), 16 * X.size, 1))
            variance = np.array(sum(np.square(block).sum(axis=0) for block in blocks)) / len(X)
        else:
            mean, variance = mean_variance_axis(X.astype(np.float64, copy=False), axis=0)
    if not np.isfinite(variance).all():
        raise_not_finite(X, "The values of X are too large: their squares overflow. Scale X.")
    return mean, np.sqrt(variance)
