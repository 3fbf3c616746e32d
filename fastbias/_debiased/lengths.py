"""Counts, such as of words or transcripts, are divided by their row's length before training.

Otherwise long rows are overconfident, and the intercepts decide the short ones. The length is
linear in the row, so multiplying the logits by it leaves a linear model with the same decisions.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.aliases import Floats, Mask, Matrix
from .._utils.memory import require_memory
from .._utils.moments import Moments
from .._utils.threads import spans
from .priors import noise_floor

_PADDING = 0.2  # of the median length, added to every row's


class Lengths(NamedTuple):
    """A row's length is row · `coef` + `least`, and about 1 for a typical training row."""

    coef: Floats
    least: float

    def of(self, X: Matrix) -> Floats:
        return np.maximum(X @ self.coef, 0) + self.least

    def within(self, support: Mask, moments: Moments) -> "Lengths":
        """Return the lengths as far as some columns tell them, given the divided rows' moments."""
        parts = self.coef * moments.mean
        kept = parts[support].sum()
        return Lengths(self.coef * support * (parts.sum() / kept if kept else 0), self.least)


def compressed(X: Matrix, moments: Moments) -> Matrix:
    """Return X as CSR."""
    if not isinstance(X, np.ndarray):
        return X
    require_memory(int(32 * len(X) * moments.density.sum()), "Storing X as a sparse matrix")
    parts = [sparse.csr_array(X[rows]) for rows in spans(len(X), 8 * X.size, 1)]
    return sparse.vstack(parts, "csr")


def divide_by_lengths(X: Matrix, moments: Moments, weights: Floats) -> tuple[Matrix, Lengths]:
    """Return a CSR matrix's rows over their lengths, in which no column's units dominate."""
    require_memory(16 * X.nnz, "Training")
    coef = (moments.sd > 0) / (moments.sd + noise_floor(moments))
    sums = X @ coef
    typical = np.median(sums[(sums > 0) & (weights > 0)]) * (1 + _PADDING)
    lengths = Lengths(coef / typical, _PADDING / (1 + _PADDING))
    divisors = (sums / typical + lengths.least).astype(X.dtype)
    values = np.repeat(divisors, np.diff(X.indptr))
    np.divide(X.data, values, out=values)
    return sparse.csr_array((values, X.indices, X.indptr), X.shape), lengths
