"""Find rows that are far closer to each other than to the rest, such as a patient's replicates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .aliases import Integers
from .threads import spans

# In fewer columns, or among mostly zeros, rows lie close together by chance.
_LEAST_COLUMNS = 8
_LEAST_COARSE_COLUMNS = 32  # if they hold categories or small counts
_FINE = 0.8  # distinct values for each row, in a column of measurements
_LEAST_DENSITY = 0.2
_MOST_ROWS = 20_000  # every pair is compared, which takes seconds here

# Distances are taken over a sample of the columns: fewer, if there are many rows.
_SAMPLED_VALUES = 1 << 16
_SAMPLED_COLUMNS = (64, 256)
_RUN = 16  # neighbouring columns, which share a cache line or two

_MOST_COPIES = 20  # of one row; a larger cluster is a kind of row, which new rows will be of too
_FAR_CLOSER = 1 / 3  # the farthest copy's squared distance, over that of the next row
# If fewer rows have a copy, they may be close by chance, and would hardly flatter a model.
_LEAST_SHARE = 0.15
_ROUNDING = 1e-5  # of a row's squared length, in float32
_PROBES = 32  # rows that are looked at first, which is all that most data costs
# Among many rows, a first glance at these expects three pairs if the least share has a copy.
_GLANCE_ROWS = 3000
_GLANCE_PROBES = 128


def near_copy_groups(
    table: Any, classes: Integers | None, among: Integers | None
) -> Integers | None:
    """Return a code for each row of a matrix, shared by its near copies, or None if few have any.

    A cluster that holds the whole of one of `classes` is that class, and not copies of a row.
    Rows that are not `among` those given, such as gross outliers, stand alone.
    """
    if among is None or len(among) == table.shape[0]:
        return _near_copies(table, classes, slice(None), table.shape[0])
    found = _near_copies(table, None if classes is None else classes[among], among, len(among))
    if found is None:
        return None
    groups = len(among) + np.arange(table.shape[0])
    groups[among] = found
    return np.unique(groups, return_inverse=True)[1]


def _near_copies(
    table: Any, classes: Integers | None, among: Integers | slice, n_rows: int
) -> Integers | None:
    n_columns = table.shape[1]
    most_copies = min(_MOST_COPIES, n_rows // 4)
    if n_columns < _LEAST_COLUMNS or n_rows > _MOST_ROWS or not most_copies:
        return None
    if n_rows > 2 * _GLANCE_ROWS and not _glimpses_copies(table, among):
        return None
    points = _standardised_sample(table, among)
    if points is None:
        return None
    probes = np.linspace(0, n_rows - 1, min(_PROBES, n_rows), dtype=np.intp)
    if len(np.unique(_links(points, probes, most_copies)[0])) < _LEAST_SHARE / 2 * len(probes):
        return None

    every_row = np.arange(n_rows)
    blocks = spans(n_rows, n_rows**2, 1)
    links = np.hstack([_links(points, every_row[rows], most_copies) for rows in blocks])
    groups = _components(links[0], links[1], n_rows)
    if classes is not None:
        groups = _without_whole_classes(groups, classes)
    if np.mean(np.bincount(groups)[groups] > 1) < _LEAST_SHARE:
        return None
    return groups


def _glimpses_copies(table: Any, among: Integers | slice) -> bool:
    """Say whether a sample of many rows shows any near copy at all."""
    every_row = np.arange(table.shape[0])[among]
    rows = np.sort(np.random.default_rng(0).choice(every_row, _GLANCE_ROWS, replace=False))
    points = _standardised_sample(table, rows)
    if points is None:
        return False
    probes = np.linspace(0, _GLANCE_ROWS - 1, _GLANCE_PROBES, dtype=np.intp)
    return bool(_links(points, probes, _MOST_COPIES).size)


def sampled_columns(n_columns: int, most: int) -> Integers:
    """Return at most so many columns, and under a tenth of all, in evenly spaced runs."""
    n_runs = max(min(most, n_columns // 10) // _RUN, _SAMPLED_COLUMNS[0] // _RUN)
    starts = np.linspace(0, max(n_columns - _RUN, 0), n_runs, dtype=np.intp)
    return np.unique((starts[:, None] + np.arange(_RUN)).clip(max=n_columns - 1))


def _standardised_sample(table: Any, rows: Integers | slice) -> NDArray[np.float32] | None:
    """Return some of the columns in standard units, unless they are mostly zeros."""
    n_rows, n_columns = table.shape
    if sparse.issparse(table) and table.nnz < _LEAST_DENSITY * n_rows * n_columns:
        return None
    n_runs = int(np.clip(_SAMPLED_VALUES // n_rows, *_SAMPLED_COLUMNS)) // _RUN
    if n_columns > n_runs * _RUN:
        starts = np.linspace(0, n_columns - _RUN, n_runs, dtype=np.intp)
        join_runs = sparse.hstack if sparse.issparse(table) else np.hstack
        table = join_runs([table[rows, start : start + _RUN] for start in starts])
    else:
        table = table[rows]
    if sparse.issparse(table):
        table = table.toarray()
    if np.count_nonzero(table) < _LEAST_DENSITY * table.size:
        return None
    with np.errstate(all="ignore"):
        # Subtracting a row first keeps the digits of columns that lie far from zero.
        points = np.empty(table.shape, np.float32)
        np.subtract(table, table[0], out=points, dtype=np.result_type(table, np.float32))
        if not np.isfinite(points).all():
            points[~np.isfinite(points)] = 0
        points -= points.mean(axis=0)
        spreads = np.sqrt(np.einsum("ij,ij->j", points, points) / len(points))
    varies = (spreads > 0) & np.isfinite(spreads)
    if np.count_nonzero(varies) < _LEAST_COLUMNS:
        return None
    if np.count_nonzero(varies) < _LEAST_COARSE_COLUMNS and _count_fine(points) < _LEAST_COLUMNS:
        return None
    if not varies.all():
        points = points[:, varies]
    points /= spreads[varies]
    return points


def _count_fine(points: NDArray[np.float32]) -> int:
    """Count the columns in which a value seldom recurs."""
    some = np.sort(points[:: 1 + len(points) // _PROBES], axis=0)
    return int(np.count_nonzero((np.diff(some, axis=0) > 0).mean(axis=0) > _FINE))


def _links(points: NDArray[np.float32], rows: Integers, most_copies: int) -> Integers:
    """Return pairs of one of `rows` and a near copy of it, as an array of two lines."""
    squares = np.einsum("ij,ij->i", points, points)
    distances = points[rows] @ points.T
    distances *= -2
    distances += squares
    distances += squares[rows, None]
    distances[np.arange(len(rows)), rows] = np.inf
    nearest = np.sort(np.partition(distances, most_copies, axis=1)[:, : most_copies + 1], axis=1)
    # Rounding must not make a gap among exact copies.
    nearest = np.maximum(nearest, _ROUNDING * squares.mean())
    closer, further = nearest[:, :-1], nearest[:, 1:]
    # Where rows vary in only a few directions, distances grow fast, and so gaps come by chance.
    by_chance = (further / nearest[:, -1:]) ** 2
    before_gap = closer / further < np.minimum(_FAR_CLOSER, by_chance)
    reach = np.where(before_gap, closer, -np.inf).max(axis=1)
    close = np.flatnonzero(reach > -np.inf)
    places, copies = np.divmod(np.flatnonzero(distances[close] <= reach[close, None]), len(points))
    return np.array([rows[close[places]], copies])


def _without_whole_classes(groups: Integers, classes: Integers) -> Integers:
    classes = classes.astype(np.intp)
    counts = sparse.coo_array((np.ones(len(groups)), (groups, classes))).tocsr().tocoo()
    is_whole = (counts.data == np.bincount(classes)[counts.col]) & (counts.data > 1)
    alone = np.isin(groups, counts.row[is_whole])
    separated = np.where(alone, len(groups) + np.arange(len(groups)), groups)
    return np.unique(separated, return_inverse=True)[1]


def _components(first: Integers, second: Integers, size: int) -> Integers:
    links = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(size, size))
    return connected_components(links, directed=False)[1].astype(np.intp)


def join(groups: Integers | None, others: Integers | None) -> Integers | None:
    """Number the sets of rows that are tied together by either of two groupings."""
    if groups is None:
        return others
    if others is None:
        return groups
    n_rows = len(groups)
    joined = _components(groups, others + n_rows, 2 * n_rows)[groups]
    return np.unique(joined, return_inverse=True)[1]
