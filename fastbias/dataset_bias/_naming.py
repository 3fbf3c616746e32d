"""Name that data set: can a classifier tell which one a row came from?"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom
from sklearn.base import clone
from sklearn.metrics import ConfusionMatrixDisplay, confusion_matrix
from sklearn.utils import check_random_state, check_scalar

from .._utils.extras import needs_extra
from .._utils.text import text_table
from ._shared import (
    check_arguments,
    default_estimator,
    feature_matrices,
    row_codes,
    stack,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class NamingResult:
    """The outcome of `name_that_dataset`. Printing it gives a summary.

    Attributes
    ----------
    names : list of str
        The data sets, in the order of the confusion matrix.
    accuracy, chance : float
        The share of held-out rows named correctly, and the share that guessing would get.
    p_value : float
        An upper bound on the probability of doing as well if the rows were independent draws
        from one source: the least of the folds' binomial p-values, times the number of folds.
    confusion : ndarray of shape (n_datasets, n_datasets)
        The count of rows by true data set (rows) and predicted data set (columns).
    train_sizes, learning_curve : ndarray
        Training rows per data set, and the held-out accuracy with that many.
    """

    names: list[str]
    accuracy: float
    chance: float
    p_value: float
    confusion: NDArray[np.int64]
    train_sizes: NDArray[np.int64]
    learning_curve: NDArray[np.float64]

    def __str__(self) -> str:
        rows = [[name, *row] for name, row in zip(self.names, self.confusion.tolist(), strict=True)]
        return (
            f"accuracy {self.accuracy:.1%}, chance {self.chance:.1%}, p = {self.p_value:.2g}\n"
            + text_table([["true \\ predicted", *self.names], *rows])
        )

    def plot(self) -> "Figure":
        """Return a figure of the learning curve and confusion matrix. Needs the `plot` extra."""
        with needs_extra("plot"):
            import matplotlib.pyplot as plt

        side = max(3.5, 0.5 * len(self.names))
        figure, (curve, matrix) = plt.subplots(
            1, 2, figsize=(2.4 * side, side), layout="constrained"
        )
        curve.semilogx(self.train_sizes, self.learning_curve, marker="o", label="held-out accuracy")
        curve.axhline(self.chance, color="gray", linestyle="--", label="chance")
        curve.set(xlabel="training rows per data set", ylabel="accuracy", ylim=(0, 1.02))
        curve.set_xticks(self.train_sizes, [f"{size:,}" for size in self.train_sizes])
        curve.minorticks_off()
        curve.legend()
        ConfusionMatrixDisplay(self.confusion).plot(
            ax=matrix, cmap="Blues", colorbar=False, values_format="d", im_kw={"vmin": 0}
        )
        ticks = range(len(self.names))
        matrix.set_xticks(ticks, self.names, parse_math=False, rotation=30, ha="right")
        matrix.set_yticks(ticks, self.names, parse_math=False)
        matrix.set(xlabel="predicted", ylabel="true")
        return figure


def name_that_dataset(
    datasets: Mapping[str, Any],
    *,
    estimator: Any = None,
    cv: int = 5,
    curve_points: int = 5,
    random_state: int | np.random.RandomState | None = 0,
) -> NamingResult:
    """Train a classifier to tell which data set a row came from.

    Each data set is sampled down to the size of the smallest, so that size gives nothing away
    and chance is 1 / n_datasets. Copies within a data set count once, and no model is tested on a
    row that it saw in another data set.

    Parameters
    ----------
    datasets : mapping of name to X
        Two or more feature matrices, dense or sparse, with the same columns.
    estimator : classifier, optional
        Cloned for each fit. By default, logistic SGD on standardised features.
    cv : int
        The number of folds.
    curve_points : int
        The most points on the learning curve. Each halves the training rows of the next.
    random_state : int, numpy.random.RandomState or None
        Seeds the sampling, the folds and the default estimator.

    Returns
    -------
    NamingResult
    """
    check_arguments(datasets, cv, "X")
    check_scalar(curve_points, "curve_points", Integral, min_val=1)
    matrices = feature_matrices(datasets, cv, allow_nan=estimator is not None)
    rng = check_random_state(random_state)
    estimator = default_estimator(matrices, rng) if estimator is None else estimator

    distinct = [np.unique(row_codes(X), return_index=True)[1] for X in matrices]
    n_sets, n_rows = len(matrices), min(map(len, distinct))
    X = stack([X[rng.permutation(r)[:n_rows]] for X, r in zip(matrices, distinct, strict=True)])
    y = np.repeat(np.arange(n_sets), n_rows)
    # Each row of this grid holds one row of every data set, so any slice of it is balanced.
    folds = np.array_split(np.arange(len(y)).reshape(n_sets, n_rows).T, cv)

    codes, pools = row_codes(X), []
    for index, fold in enumerate(folds):
        others = np.vstack(folds[index + 1 :] + folds[:index])
        pools.append([rows[~np.isin(codes[rows], codes[fold])] for rows in others.T])
    largest = min(len(rows) for pool in pools for rows in pool)
    if n_rows < cv or not largest:
        raise ValueError(f"Apart from copies, the data sets have too few rows for cv={cv}.")
    sizes = sorted({max(1, largest >> halvings) for halvings in range(curve_points)})
    predicted = np.empty((len(sizes), len(y)), dtype=np.int64)
    for fold, pool in zip(folds, pools, strict=True):
        others, test = np.column_stack([rows[:largest] for rows in pool]), fold.ravel()
        for point, size in enumerate(sizes):
            train = others[:size].ravel()
            predicted[point, test] = clone(estimator).fit(X[train], y[train]).predict(X[test])

    correct = predicted == y
    # Folds share training rows, so one binomial test over all of them would cry wolf.
    fold_p_values = [binom.sf(correct[-1, fold].sum() - 1, fold.size, 1 / n_sets) for fold in folds]
    return NamingResult(
        names=list(datasets),
        accuracy=float(correct[-1].mean()),
        chance=1 / n_sets,
        p_value=min(1.0, float(cv * min(fold_p_values))),
        confusion=confusion_matrix(y, predicted[-1]),
        train_sizes=np.array(sizes),
        learning_curve=correct.mean(axis=1),
    )
