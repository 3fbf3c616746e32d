"""Deal rows into stratified folds, keeping each group in one."""

import numpy as np
from numpy.typing import NDArray


def deal_folds(
    positive: NDArray[np.bool_], n_folds: int, random: np.random.RandomState
) -> NDArray[np.intp]:
    """Return each row's fold."""
    n = len(positive)
    n_folds = max(min(n_folds, positive.sum(), (~positive).sum()), 2)
    order = random.permutation(n)
    folds = np.empty(n, dtype=np.intp)
    folds[order[np.argsort(positive[order], kind="stable")]] = np.arange(n) % n_folds
    return folds
