"""Choose the held-out rows: all of them in turn if they are few, or only as many as are needed."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.indexing import code_order
from .._matrix.interface import Matrix
from .._resampling.folds import deal_folds, split_clusters
from .._runtime.aliases import Integers

_LEAST_ROWS = 2000  # for one part of them to be enough
_LEAST_FOR_TWO = 5000  # more, since two classes' folds cost little and steady the one threshold
_LEAST_CLUSTERS = 100  # fewer groups differ too much for one part to stand for the rest
_NEEDED_ROWS = 1000  # fix a temperature and a penalty, given the model's own intercepts
_NEEDED_PER_CLASS = 10
_MOST_ROWS = 20_000  # fix the shares to within half a point
_NEEDED_PART = (0.1, 0.2)  # of the rows, at least and at most
_LARGEST_PART = 1 / 3
_SPARE_ROWS_PER_WEIGHT = 200  # with more, the largest part costs the fit nothing
_LEAST_KEPT = 0.4  # of each class, to train on


@dataclass(frozen=True)
class Splits:
    """`trains[split, row]` says whether a row trains; `tests[split]` lists the held-out rows."""

    trains: NDArray[np.bool_]
    tests: list[Integers]
    cluster_ids: Integers | None  # of all the rows of X; those with one value are held out together
    independent: bool = False  # any one row may be held out by itself
    is_partial: bool = False  # one part is held out, and has yet to be trained on


def split_rows(
    X: Matrix,
    codes: Integers,
    groups: Integers | None,
    cluster_ids: Integers | None,
    rows: Integers,
    cv: Any,
    n_weights: int | None,
    worth: float,
    random: np.random.RandomState,
) -> Splits:
    """Split the given rows, and number them by their places among those.

    `n_weights` is that of a model that can do with one held-out part, or None. `worth` is what a
    row counts for, which is under 1 if the rows' weights are unequal.
    """
    if not isinstance(cv, Integral):
        splits = _by_splitter(X, codes, groups, cluster_ids, rows, cv, random)
    else:
        own_codes, own_cluster_ids = codes[rows], None if cluster_ids is None else cluster_ids[rows]
        if own_cluster_ids is not None:
            distinct, own_cluster_ids = np.unique(own_cluster_ids, return_inverse=True)
            own_cluster_ids = own_cluster_ids if len(distinct) < len(rows) else None
        least = _LEAST_ROWS if codes.max() > 1 else _LEAST_FOR_TWO
        if n_weights is not None and worth * len(rows) >= least:
            test = _one_part(own_codes, own_cluster_ids, n_weights, random)
            if test is not None:
                return Splits(~test[None], [np.flatnonzero(test)], cluster_ids, is_partial=True)
        folds = deal_folds(own_codes, own_cluster_ids, int(cv), random)
        trains = folds != np.arange(folds.max() + 1)[:, np.newaxis]
        splits = Splits(
            trains,
            [np.flatnonzero(~train) for train in trains],
            cluster_ids,
            own_cluster_ids is None,
        )
    return splits if n_weights is None else _thinned(splits, codes[rows])


def _most_rows(codes: Integers) -> int:
    return max(_MOST_ROWS, _NEEDED_PER_CLASS * (int(codes.max()) + 1))


def _one_part(
    codes: Integers, cluster_ids: Integers | None, n_weights: int, random: np.random.RandomState
) -> NDArray[np.bool_] | None:
    """Mark evenly spaced clusters of each class, unless one part will not do."""
    n_rows, sizes = len(codes), np.bincount(codes)
    leaders = np.arange(n_rows)
    if cluster_ids is not None:  # a cluster goes where its first row does
        first = np.unique(cluster_ids, return_index=True)[1]
        leaders = np.sort(first)
    # Only the rows outside the largest class tell one class from another.
    if min(n_rows, 4 * (n_rows - sizes.max())) < _LEAST_ROWS or len(leaders) < _LEAST_CLUSTERS:
        return None
    needed = max(_NEEDED_ROWS, _NEEDED_PER_CLASS * len(sizes)) / n_rows
    spare = n_rows / (n_rows + _SPARE_ROWS_PER_WEIGHT * n_weights)
    part = min(
        max(np.clip(needed, *_NEEDED_PART), min(spare, _LARGEST_PART)), _most_rows(codes) / n_rows
    )
    test = np.zeros(n_rows, dtype=bool)
    test[_evenly(leaders, codes, part, random.random_sample())] = True
    if cluster_ids is not None:
        test = test[first[cluster_ids]]
    is_short = np.bincount(codes[test], minlength=len(sizes)) > (1 - _LEAST_KEPT) * sizes
    if is_short.any():  # such a class is better learnt than tested
        back = is_short[codes]
        test &= ~(back if cluster_ids is None else np.isin(cluster_ids, cluster_ids[back]))
    is_enough = np.count_nonzero(np.bincount(codes[test])) > 1 and test.mean() > part / 2
    return test if is_enough else None


def _evenly(rows: Integers, codes: Integers, part: float, start: float) -> Integers:
    """Return that `part` of each class's rows."""
    by_class = rows[code_order(codes[rows])]
    places = np.arange(start, len(rows) * part) / part
    return by_class[places.astype(np.intp).clip(max=len(rows) - 1)]


def _thinned(splits: Splits, codes: Integers) -> Splits:
    """Score no more rows than are needed, unless a class is so rare that it needs them all."""
    part = _most_rows(codes) / sum(map(len, splits.tests))
    sizes = np.bincount(codes)
    part = max(part, _NEEDED_ROWS / (len(codes) - sizes.max()))
    if part >= 1:
        return splits
    tests = [np.sort(_evenly(test, codes, max(part, 1 / len(test)), 0)) for test in splits.tests]
    return replace(splits, tests=tests)


def _by_splitter(
    X: Matrix,
    codes: Integers,
    groups: Integers | None,
    cluster_ids: Integers | None,
    rows: Integers,
    cv: Any,
    random: np.random.RandomState,
) -> Splits:
    masks, counted_cluster_ids = [], cluster_ids
    # A test row with no weight need not keep its duplicates out of training.
    if cluster_ids is not None:
        counted_cluster_ids = cluster_ids.max() + 1 + np.arange(len(cluster_ids))
        counted_cluster_ids[rows] = cluster_ids[rows]
    # A splitter may look at the values, if they are at hand.
    table = X.local().values if X.is_local else np.zeros((len(codes), 1))
    for split in split_clusters(cv, table, codes, groups, counted_cluster_ids, random):
        train, test = mask = np.zeros((2, len(codes)), dtype=bool)
        train[split[0]] = test[split[1]] = True
        if train[rows].any() and test[rows].any():
            masks.append(mask[:, rows])
    if not masks:
        raise ValueError("No split of cv has both training and test rows with a weight above 0.")
    tests = [np.flatnonzero(test) for _, test in masks]
    return Splits(np.array([train for train, _ in masks]), tests, cluster_ids)
