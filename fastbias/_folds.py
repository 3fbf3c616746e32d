"""Deal rows into stratified folds that keep groups whole."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.intp]


def deal_folds(
    positive: NDArray[np.bool_], groups: ArrayLike | None, n_folds: int, random: Any
) -> Integers:
    """Return each row's fold. There are fewer than `n_folds` if a class is too small for that."""
    if groups is not None:
        return _deal_groups(positive, group_codes(groups, len(positive)), n_folds, random)
    n, n_positive = len(positive), int(positive.sum())
    n_folds = _fold_count(n_folds, min(n_positive, n - n_positive), "rows")
    order = random.permutation(n)
    folds = np.empty(n, dtype=np.intp)
    folds[order[np.argsort(positive[order], kind="stable")]] = np.arange(n) % n_folds
    return folds


def _fold_count(asked: int, smaller_class: int, unit: str) -> int:
    if smaller_class < 2:
        raise ValueError(
            f"Each class must occur in at least 2 {unit}, so that a fold can hold one out, "
            "but one class occurs in only 1."
        )
    return min(asked, smaller_class)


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


def _deal_groups(
    positive: NDArray[np.bool_], codes: Integers, n_folds: int, random: Any
) -> Integers:
    """Give each group, largest first, to the fold that has least of the group's classes.

    This is the idea of StratifiedGroupKFold, which is slow and can leave a class in one fold.
    """
    counts = np.bincount(2 * codes + positive, minlength=2 * codes.max() + 2).reshape(-1, 2)
    n_folds = _fold_count(n_folds, int(np.count_nonzero(counts, axis=0).min()), "groups")
    shares = counts / counts.sum(axis=0)
    order = random.permutation(len(shares))
    # Groups with both classes go first, so that each class starts in two folds.
    order = order[np.lexsort((-shares[order].sum(axis=1), ~counts[order].all(axis=1)))]
    zeros, ones = [0.0] * n_folds, [0.0] * n_folds
    dealt = []
    for zero, one in shares[order].tolist():
        loads = [(zero * z + one * o, z + o) for z, o in zip(zeros, ones, strict=True)]
        fold = loads.index(min(loads))
        zeros[fold] += zero
        ones[fold] += one
        dealt.append(fold)
    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = dealt
    return folds[codes]
