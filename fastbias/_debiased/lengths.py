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

    def within(self, support: Mask, means: Floats) -> Floats:
        """Return a `coef` that uses only some columns, given the divided rows' means."""
        parts = self.coef * means
        kept = parts[support].sum()
        return self.coef * support * (parts.sum() / kept if kept else 0)


def compressed(X: Matrix, moments: Moments) -> Matrix:
    """Return X as CSR."""
    if not isinstance(X, np.ndarray):
        return X
    require_memory(int(32 * len(X) * moments.density.sum()), "Storing X as a sparse matrix")
    parts = [sparse.csr_array(X[rows]) for rows in spans(len(X), 8 * X.size, 1)]
    return sparse.vstack(parts, "csr")


def divide_by_lengths(X: Matrix, moments: Moments, trains: Mask) -> tuple[Matrix, Lengths]:
    """Return a CSR matrix's rows over their lengths, in which no column's units dominate.

    A last column holds 1 / length, since the length itself may tell the class.
    """
    require_memory(24 * X.nnz, "Training")
    coef = 1 / (moments.sd + noise_floor(moments))
    # A word that only this row has would be missing from the vocabulary if the row were new.
    seen = (X.data > 0) & np.repeat(trains, np.diff(X.indptr))
    shared = np.bincount(X.indices[seen], minlength=X.shape[1]) > 1
    sums = X @ (coef * shared if shared.any() else coef)
    typical = np.median(sums[(sums > 0) & trains]) * (1 + _PADDING)
    lengths = Lengths(coef / typical, _PADDING / (1 + _PADDING))
    ends, indptr = X.indptr[1:], X.indptr + np.arange(len(X.indptr))
    values = np.insert(X.data, ends, 1)
    values /= np.repeat((sums / typical + lengths.least).astype(X.dtype), np.diff(indptr))
    n, d = X.shape
    indptr = indptr.astype(X.indptr.dtype if indptr[-1] < 2**31 else np.int64)
    return sparse.csr_array((values, np.insert(X.indices, ends, d), indptr), (n, d + 1)), lengths
