"""Find the rows that would set the columns' scales: wild as a whole, or by one cell."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from .._input.indexing import evenly_spaced
from .._matrix.design import Design
from .._runtime.aliases import Floats, Integers, Mask

# A gross outlier's squared distance from the mean, over the median row's and over all rows' sum.
_OUTLIER_RATIO = 50
OUTLIER_PART = 0.1
# A wild cell lies so many standard deviations out, and so many times the range of the other cells.
_FAR, _APART = 3, 2
# Runs of so many rows range over three standard deviations, and less if wild cells made those.
_RUN_ROWS, _NARROW = 12, 2.5
_MOST_RUNS = 40
# Skewed data has many narrow columns. The narrowest few are read in full, and any that are crushed.
_SUSPECTS, _CRUSHED = 16, 0.01
_SUSPECT_CELLS = 5000  # so that few rows, whose two runs tell little, have more columns read
_TINY = 1e-150  # keeps the inverse of a range finite
_FALSE_COLUMNS = 0.01  # may be expected to show a hidden signal by chance


def gross_outliers(squares: Floats, codes: Integers) -> Integers:
    """Return the rows that lie far out, given each one's squared distance from the mean."""
    far = np.flatnonzero(squares > OUTLIER_PART * squares.sum())
    if not len(far):
        return far
    # A small class may lie far out as a whole, so a row is compared with its own class too.
    kin = [np.sort(squares[codes == codes[row]]) for row in far]
    typical = [max(some[: len(some) // 2 + 1][-1], np.median(squares)) for some in kin]
    return far[squares[far] > _OUTLIER_RATIO * np.array(typical)]


def wild_cells(design: Design, codes: Integers) -> Integers:
    """Return the rows with a cell that hides more of the signal than those rows hold.

    Such a cell, as a code for a missing value is, makes the rest of its column look constant.
    """
    columns = _narrow_columns(design)
    if not len(columns):
        return columns
    values = design.X.cells(design.rows, columns).astype(float)
    values = (values - values.mean(axis=0)) / values.std(axis=0)  # a heavy row would hide itself
    is_wild = np.abs(values) > _FAR
    others = np.where(is_wild, np.nan, values)
    reach = np.fmax.reduce(others) - np.fmin.reduce(others)
    nearest = np.where(is_wild, np.abs(values), np.inf).min(axis=0)
    has_gap = np.isfinite(nearest) & (nearest > _APART * reach)
    if not has_gap.any():
        return columns[:0]

    values, is_wild = values[:, has_gap], is_wild[:, has_gap]
    sizes = np.bincount(codes)
    present = np.flatnonzero(sizes)
    # Their products with a standardised column have the squares that add up to its χ².
    contrasts = (codes == present[:, None]) - sizes[present, None] / len(codes)
    contrasts /= np.sqrt(sizes[present, None])
    sides = np.sign(values - np.partition(values, len(values) // 2, axis=0)[len(values) // 2])
    robust = np.square(contrasts @ sides).sum(axis=0) / sides.var(axis=0)
    hidden = robust - np.square(contrasts @ values).sum(axis=0)
    freedom = len(present) - 1
    matters: Mask = hidden > chdtri(freedom, _FALSE_COLUMNS / design.n_varying)
    if matters.any():
        signal = np.square(design.correlate(contrasts)).sum() - freedom * design.n_varying
        matters &= hidden > signal * is_wild.mean(axis=0)
    return np.flatnonzero(is_wild[:, matters].any(axis=1))


def _narrow_columns(design: Design) -> Integers:
    """Return the columns that vary in a sample of the rows, but far less than in all of them."""
    n_rows, (_, sd, density) = design.shape[0], design.moments
    n_runs = min(max(n_rows // _RUN_ROWS**2, 2), n_rows // _RUN_ROWS, _MOST_RUNS)
    columns = np.flatnonzero((density * n_runs * _RUN_ROWS >= 1) & (sd > 0))
    if not len(columns):
        return columns
    rows = evenly_spaced(design.rows, n_runs * _RUN_ROWS)
    narrowness = sd[columns] * design.X.summarise(rows, columns, _inverse_ranges)
    narrow = np.flatnonzero(narrowness > 1 / _NARROW)
    n_suspects = min(int(np.sum(narrowness > 1)), _SUSPECTS)
    n_read = max(_SUSPECT_CELLS // n_rows, n_suspects, int(np.sum(narrowness > 1 / _CRUSHED)))
    if len(narrow) > n_read:
        narrow = np.sort(narrow[np.argpartition(-narrowness[narrow], n_read)[:n_read]])
    return columns[narrow]


def _inverse_ranges(cells: NDArray[Any]) -> Floats:
    """Return each column's mean of 1 / range, over runs of its cells."""
    runs = cells.reshape(_RUN_ROWS, -1, cells.shape[1])
    ranges = np.subtract(runs.max(axis=0), runs.min(axis=0), dtype=float)
    # The harmonic mean of all but the widest passes over runs that have a wild cell themselves.
    inverses = (ranges > 0) / ranges.clip(min=_TINY)
    n_others = (ranges > 0).sum(axis=0) - 1
    widest = (n_others > 0) / ranges.max(axis=0).clip(min=_TINY)
    return (inverses.sum(axis=0) - widest) / np.maximum(n_others, 1)
