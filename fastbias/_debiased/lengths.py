"""Counts, such as of words or transcripts, are divided by their row's length before training.

Otherwise long rows are overconfident, and the intercepts decide the short ones. The length is
linear in the row, so multiplying the logits by it leaves a linear model with the same decisions.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_selection import r_regression

from .._utils.aliases import Floats, Integers, Mask, Matrix
from .._utils.cells import Matched
from .._utils.lazy import is_spread
from .._utils.memory import require_memory
from .._utils.moments import Moments
from .._utils.threads import spans
from .priors import noise_floor

_PADDING = 0.2  # of the median length, added to every row's
_MORE_THAN_ONE = 1.5  # rows, with room for rounding
_LEAST_COLUMNS = 30  # fewer are a table's, and no vocabulary
# The share of non-zeros. Embeddings and images may be half zeros too, but are seldom whole numbers.
_SPARSE = 0.2
_SPARSE_IF_WHOLE = 0.38
_EVEN = 0.15  # the lengths' spread over their mean; the logs of raw counts have 0.2 to 1
_LITTLE_OWN = 0.05  # of the squared lengths
_DENSE_COLUMN = 0.6
_FEW_DENSE = 10  # columns; among counts there are either none or many
_OTHER_UNITS = 4  # times the usual non-zero; a header's word is in every document, but only once
_FOLLOWS = 0.3  # the correlation of a common word's count with the length of its document
_GLANCE_ROWS = 300


class Lengths(NamedTuple):
    """A row's length is row · `coef` + `least`, and about 1 for a typical training row."""

    coef: Floats
    least: float

    def of(self, X: Matrix | Matched) -> Floats:
        return np.maximum(X @ self.coef, 0) + self.least

    def within(self, support: Mask, means: Floats) -> Floats:
        """Return a `coef` that uses only some columns, given the divided rows' means."""
        parts = self.coef * means
        kept = parts[support].sum()
        return self.coef * support * (parts.sum() / kept if kept else 0)


def are_counts(X: Matrix, moments: Moments, trains: Mask) -> bool:
    """Say whether X is many non-negative columns of mostly zeros, that grow with a row's length.

    Columns that never vary do not count. A covariate among them, such as age, must not be divided.
    """
    varies = moments.sd > 0
    if np.count_nonzero(varies) < _LEAST_COLUMNS or (moments.mean < 0).any():
        return False
    density = moments.density[varies].mean()
    if density >= _SPARSE_IF_WHOLE:
        return False
    rows = np.flatnonzero(trains)
    some = _compressed_rows(X, rows[:: 1 + len(rows) // _GLANCE_ROWS])
    values = some.data[varies[some.indices]]
    is_whole = bool((values == values.round()).all())
    if not is_whole and (density >= _SPARSE or _are_normalised(some, moments, len(rows))):
        return False
    is_dense = varies & (moments.density > _DENSE_COLUMN)
    has_many_dense = is_whole and np.count_nonzero(is_dense) >= _FEW_DENSE
    if is_dense.any() and not has_many_dense and _has_covariate(some, moments, is_dense):
        return False
    return bool(_least(X) >= 0)


def _are_normalised(rows: Matrix, moments: Moments, n_rows: int) -> bool:
    """Say whether the rows are about equally long already, as those of log CPM are.

    TF-IDF's are too, but not like new rows if they are long by words that only they have.
    """
    squares = rows.astype(np.float64).power(2)
    varies = moments.sd > 0
    is_own = varies & (moments.density * n_rows < _MORE_THAN_ONE)
    totals = squares @ varies
    lengths = np.sqrt(totals)
    is_even = lengths.std() < _EVEN * lengths.mean()
    return bool(is_even and (squares @ is_own).sum() < _LITTLE_OWN * totals.sum())


def _has_covariate(rows: Matrix, moments: Moments, is_dense: Mask) -> bool:
    """Say whether a dense column is in other units than the rest, and does not grow with them."""
    is_rest = (moments.sd > 0) & ~is_dense
    dense, rest = rows[:, is_dense].toarray(), rows[:, is_rest]
    if not rest.nnz:
        return False
    is_apart = dense.mean(axis=0) > _OTHER_UNITS * np.median(rest.data)
    if (rest.data == rest.data.round()).all():
        is_apart |= (dense != dense.round()).any(axis=0)
    lengths = rest @ (1 / (moments.sd[is_rest] + noise_floor(moments)))
    return bool((is_apart & (r_regression(dense.astype(float), lengths) < _FOLLOWS)).any())


def _compressed_rows(X: Matrix, rows: Integers) -> Matrix:
    return _spread_compressed(X).take(rows) if is_spread(X) else sparse.csr_array(X[rows])


def _spread_compressed(X: Any) -> Any:
    return X.mapped(lambda *_: sparse.csr_array, is_sparse=True)


def _least(X: Matrix) -> float:
    return float(X.data.min(initial=0) if sparse.issparse(X) else X.min())


def compressed(X: Matrix, moments: Moments) -> Matrix:
    """Return X as CSR."""
    if is_spread(X):
        return X if X.is_sparse else _spread_compressed(X)
    if not isinstance(X, np.ndarray):
        return X
    require_memory(int(32 * len(X) * moments.density.sum()), "Storing X as a sparse matrix")
    parts = [sparse.csr_array(X[rows]) for rows in spans(len(X), 8 * X.size, 1)]
    return sparse.vstack(parts, "csr")


def divide_by_lengths(X: Matrix, moments: Moments, trains: Mask) -> tuple[Matrix, Lengths]:
    """Return a CSR matrix's rows over their lengths, in which no column's units dominate.

    A last column holds 1 / length, since the length itself may tell the class.
    """
    if _least(X) < 0:
        raise ValueError("normalize_rows=True is for counts, but X has negative values.")
    coef = (moments.sd > 0) / (moments.sd + noise_floor(moments))
    # A word that only this row has would be missing from the vocabulary if the row were new.
    shared = moments.density * np.count_nonzero(trains) > _MORE_THAN_ONE
    sums = X @ (coef * shared if (coef * shared).any() else coef).astype(X.dtype)
    typical = np.median(sums[(sums > 0) & trains]) * (1 + _PADDING)
    lengths = Lengths(coef / typical, _PADDING / (1 + _PADDING))
    return divided(X, sums / typical + lengths.least), lengths


def divided(X: Matrix, lengths: Floats) -> Matrix:
    """Return X's rows over their lengths, as CSR, with a last column of 1 / length."""
    if is_spread(X):
        return _spread_divided(X, lengths)
    X = sparse.csr_array(X)
    require_memory(24 * X.nnz, "Training")
    ends, indptr = X.indptr[1:], X.indptr + np.arange(len(X.indptr))
    values = np.insert(X.data, ends, 1)
    values /= np.repeat(lengths.astype(X.dtype), np.diff(indptr))
    n, d = X.shape
    indptr = indptr.astype(X.indptr.dtype if indptr[-1] < 2**31 else np.int64)
    return sparse.csr_array((values, np.insert(X.indices, ends, d), indptr), (n, d + 1))


def _spread_divided(X: Any, lengths: Floats) -> Any:
    def work(rows: slice, columns: slice) -> Any:
        return partial(_divided_block, lengths[rows], columns.stop == X.shape[1])

    heights, widths = X.array.chunks
    return X.mapped(work, (heights, (*widths[:-1], widths[-1] + 1)))


def _divided_block(lengths: Floats, is_last: bool, block: Matrix) -> Matrix:
    values = divided(block, lengths)
    return values if is_last else values[:, :-1]
