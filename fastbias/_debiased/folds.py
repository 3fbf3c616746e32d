"""Deal rows into stratified folds that keep groups whole, and folds into teams of eight."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._kernels.logistic import N_LANES
from .._products import Floats

Integers = NDArray[np.intp]


class Team(NamedTuple):
    """Models that train side by side, one a lane.

    `signs[row, lane]` is the label as ±1, or 0 at `held_out`. Each row of `readout` gives the
    lanes' shares in one of the models to return.
    """

    signs: NDArray[np.float32]
    held_out: tuple[Integers, Integers]
    n_training: Floats
    prior_logits: Floats
    readout: Floats


def deal_folds(
    positive: NDArray[np.bool_], groups: ArrayLike | None, n_folds: int, random: Any
) -> Integers:
    """Return each row's fold. There are fewer than `n_folds` if a class is too small for that."""
    if groups is not None:
        return _deal_groups(positive, _group_codes(groups), n_folds, random)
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


def _group_codes(groups: ArrayLike) -> Integers:
    """Number the groups in order of appearance, so that their names do not matter."""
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


def make_teams(positive: NDArray[np.bool_], folds: Integers, readout: Floats) -> list[Team]:
    """Train model k on the rows outside fold k, for each column of `readout`.

    Any model past the last fold's therefore trains on all rows.
    """
    padded = np.zeros((len(readout), readout.shape[1] + -readout.shape[1] % N_LANES))
    padded[:, : readout.shape[1]] = readout
    sizes = np.bincount(2 * folds + positive, minlength=2 * padded.shape[1]).reshape(-1, 2)
    zeros, ones = (sizes.sum(axis=0, dtype=np.float64) - sizes).T
    labels = np.where(positive, np.float32(1), np.float32(-1))
    teams = []
    for first in range(0, padded.shape[1], N_LANES):
        rows = np.flatnonzero(folds // N_LANES == first // N_LANES)
        held_out, models = (rows, folds[rows] - first), slice(first, first + N_LANES)
        signs = np.repeat(labels, N_LANES).reshape(-1, N_LANES)
        signs[held_out] = 0
        n_training, prior_logits = (zeros + ones)[models], np.log(ones / zeros)[models]
        teams.append(Team(signs, held_out, n_training, prior_logits, padded[:, models]))
    return teams
