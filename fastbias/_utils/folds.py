"""Deal rows into stratified folds that keep groups, and copies of a row, together."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, check_random_state, check_scalar

from .aliases import Floats, Integers, Mask
from .copies import copy_groups

_LARGEST_GROUPS = 1000  # are placed one by one; the rest are too small to unbalance a fold


def make_splits(
    cv: Any, X: Any, y: ArrayLike, groups: ArrayLike | None, random_state: Any
) -> Iterator[tuple[Integers, Integers]]:
    """Yield the training and test rows of each split. `cv` is a number of folds or a splitter.

    No test row has its group, or a copy of itself, among the training rows. With more than two
    classes, a rare one may be missing from them.
    """
    codes = np.unique(y, return_inverse=True)[1]
    given = None if groups is None else group_codes(groups, len(codes))
    units = held_out_units(X, codes, given)
    if isinstance(cv, Integral):
        check_scalar(cv, "cv", Integral, min_val=2)
        folds = deal_folds(codes, units, int(cv), check_random_state(random_state))
        for fold in np.unique(folds):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        return
    rows, any_split = np.arange(len(codes)), False
    for train, test in check_cv(cv, codes, classifier=True).split(X, codes, given):
        train, test = rows[train], rows[test]
        if not len(test):
            continue
        if _shared(rows if given is None else given, train, test).any():
            unit = "row" if given is None else "group"
            raise ValueError(f"cv puts a {unit} in both the training and the test rows of a split.")
        if units is not None:
            train = train[~_shared(units, train, test)]
        if np.count_nonzero(np.bincount(codes[train])) < 2:
            raise ValueError("cv leaves only one class in the training rows of a split.")
        any_split = True
        yield train, test
    if not any_split:
        raise ValueError("cv gave no splits.")


def _shared(units: Integers, train: Integers, test: Integers) -> Mask:
    return np.isin(units[train], units[test], kind="table")


def take_rows(X: Any, rows: Integers) -> Any:
    """Return some rows of anything that an estimator might take. None stays None."""
    if sparse.issparse(X):
        return X.tocsr()[rows]
    if isinstance(X, dict):
        return {name: take_rows(column, rows) for name, column in X.items()}
    if hasattr(X, "__array__") and not hasattr(X, "shape"):
        X = np.asarray(X)
    return None if X is None else _safe_indexing(X, rows)


def held_out_units(X: Any, codes: NDArray[Any], groups: Integers | None) -> Integers | None:
    """Number the sets of rows that must be held out together, or return None if all stand alone.

    These are the `groups`, joined by any copies, unless that leaves a class with only one set.
    """
    units = copy_groups(X)
    if units is None:
        return groups
    if groups is not None:
        n = len(codes)
        links = sparse.coo_array((np.ones(n), (groups, units + n)), shape=(2 * n, 2 * n))
        units = np.unique(connected_components(links)[1][groups], return_inverse=True)[1]
    return (
        units if _second_largest(np.bincount(_class_counts(codes, units).indices)) > 1 else groups
    )


def group_codes(groups: ArrayLike | None, n_rows: int) -> Integers:
    """Number the groups in order of appearance, so that their names do not matter.

    Without groups, each row is its own.
    """
    if groups is None:
        return np.arange(n_rows)
    values = np.asarray(groups, dtype=None if hasattr(groups, "dtype") else object)
    keys = values.tolist() if values.ndim == 1 else map(tuple, values.reshape(len(values), -1))
    numbers: dict[Any, int] = {}
    codes = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    for key in numbers:
        # NaN and NaT differ from themselves, and pandas' NA will not say.
        if any(v is None or str(v == v) != "True" for v in (key if values.ndim > 1 else [key])):
            raise ValueError("groups has missing values (NaN or None).")
    return codes


def deal_folds(codes: NDArray[Any], groups: Integers | None, n_folds: int, random: Any) -> Integers:
    """Return each row's fold, given its class's and its group's codes.

    There are fewer than `n_folds` unless two classes are large enough to be in every fold.
    """
    if groups is None:
        return _deal_in_turn(codes, _fold_count(n_folds, np.bincount(codes), "rows"), random)
    counts = _class_counts(codes, groups)
    n_folds = _fold_count(n_folds, np.bincount(counts.indices), "groups")
    shares = sparse.csr_array(counts / counts.sum(axis=0))
    order = random.permutation(shares.shape[0])
    # Groups of several classes go first, so that each class starts in two folds.
    order = order[np.lexsort((-shares.sum(axis=1)[order], np.diff(shares.indptr)[order] == 1))]
    large, small = order[:_LARGEST_GROUPS], order[_LARGEST_GROUPS:]
    folds = np.empty(len(order), dtype=np.intp)
    folds[large] = _deal_to_emptiest(shares[large].toarray(), n_folds)
    folds[small] = _deal_in_turn(shares.indices[shares.indptr[small]], n_folds, random)
    return folds[groups]


def _class_counts(codes: NDArray[Any], groups: Integers) -> sparse.csr_array:
    # SciPy 1.13's CSR constructor would not add up the duplicates.
    return sparse.coo_array((np.ones(len(codes)), (groups, codes.astype(np.intp)))).tocsr()


def _second_largest(sizes: Integers) -> int:
    return int(np.sort(np.append(sizes, 0))[-2])


def _fold_count(asked: int, class_sizes: Integers, unit: str) -> int:
    if (size := _second_largest(class_sizes)) < 2:
        raise ValueError(
            f"Each class must occur in at least 2 {unit}, so that a fold can hold one out, "
            "but one class occurs in only 1."
        )
    return min(asked, size)


def _deal_in_turn(codes: NDArray[Any], n_folds: int, random: Any) -> Integers:
    order = random.permutation(len(codes))
    # Narrow integers are sorted in linear time.
    keys = codes.astype(np.min_scalar_type(int(codes.max(initial=0))))[order]
    folds = np.empty(len(codes), dtype=np.intp)
    folds[order[np.argsort(keys, kind="stable")]] = np.arange(len(codes)) % n_folds
    return folds


def _deal_to_emptiest(shares: Floats, n_folds: int) -> list[int]:
    """Give each group in turn to the fold that has least of the group's classes.

    This is the idea of StratifiedGroupKFold, which is slow and can leave a class in one fold.
    """
    loads, folds = np.zeros((n_folds, shares.shape[1])), []
    for group in shares:
        folds.append(int(np.lexsort((loads.sum(axis=1), (loads * group).sum(axis=1)))[0]))
        loads[folds[-1]] += group
    return folds
