"""Choose the solvers for the data's shape, and average their fits."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._utils.aliases import Floats
from .averaging import Average, average_path, combine
from .blocks import Blocks
from .logistic import Logistic, class_correlations, signed_weights
from .multinomial import Multinomial
from .priors import boosted_variances, focused_variances, with_free_columns
from .ridge import Ridge
from .stacking import with_middle_classes
from .training import Training

# A solver is also told the least held-out loss so far, so that it can give up early.
Solver: TypeAlias = Callable[[Training, float], Average]

_FEW_ROWS, _MAX_GRAM_ROWS = 600, 3000
_COLUMNS_PER_GRAM_ROW = 16
_COLUMNS_PER_CLASS = 2
_LONG_WORK = 5e8  # multiplications in one pass
_OUTWEIGH_BOOST = 100  # rows for each column
# These are enough to show which columns stand out.
_BOOST_ROWS = 2000
_BOOST_ROWS_PER_COLUMN = 5


def choose_solvers(training: Training) -> list[Solver]:
    """Choose by X's values, never by its format."""
    if training.is_plentiful:
        return [multinomial]
    design = training.design
    (n, d), varying = design.shape, design.n_varying
    if not varying:
        return [broad_logistic]
    if training.mostly_zeros:
        return [focused_logistic]
    # The Gram matrix and its factors must be small, or small beside X.
    wide = n <= min(varying, max(_FEW_ROWS, d // _COLUMNS_PER_GRAM_ROW), _MAX_GRAM_ROWS)
    return [ridge if wide else broad_logistic, focused_logistic]


def train(training: Training) -> Average:
    averages, least = [], math.inf
    for solver in choose_solvers(training):
        averages.append(solver(training, least))
        least = min(least, averages[-1].loss)
        if least < 1:  # hardly a held-out row is in doubt, so another prior has little to add
            break
    average = combine(averages)
    return average if least < 1 or training.is_plentiful else with_middle_classes(average, training)


def multinomial(training: Training, rival: float) -> Average:
    with _progress(training) as report:
        path = Multinomial(training, multinomial_prior(training), report)
        average = average_path(path, training)
        # With few columns, the model has already found whatever a stack could.
        if training.design.n_varying > _COLUMNS_PER_CLASS * training.n_classes:
            stacked = with_middle_classes(average, training)
            if stacked is not average:  # and it is for these very weights
                return stacked
        return path.with_every_row(average) if training.splits.is_partial else path.tied(average)


def multinomial_prior(training: Training) -> Floats:
    variances = np.array([_boosted(training, train) for train in training.splits.trains])
    return with_free_columns(variances, training.is_free)


@contextmanager
def _progress(training: Training) -> Iterator[Callable[[int], Any] | None]:
    """Count the rows that are read, unless importing a progress bar could outlast the fit."""
    if training.design.work * training.n_classes < _LONG_WORK:
        yield None
        return
    from .._utils.progress import progress_bar

    with progress_bar("training", "row", unit_scale=True) as bar:
        yield bar.update


def _boosted(training: Training, train: NDArray[np.bool_]) -> Floats:
    """Return a split's prior, from its own training rows, so that its scores stay honest."""
    design, rows = training.design, np.flatnonzero(train)
    if len(rows) >= _OUTWEIGH_BOOST * design.n_varying:
        return training.variances
    n_rows = min(len(rows), max(_BOOST_ROWS_PER_COLUMN * design.n_varying, _BOOST_ROWS))
    rows = rows[np.linspace(0, len(rows) - 1, n_rows, dtype=np.intp)]
    present, codes = np.unique(training.codes[rows], return_inverse=True)
    sums = Blocks(design).class_sums(rows, codes).astype(np.float64)
    statistics = (1 / np.bincount(codes)) @ np.square(sums) - np.square(sums.sum(axis=0)) / n_rows
    return boosted_variances(
        statistics, max(len(present) - 1, 1), training.variances, training.mostly_zeros
    )


def ridge(training: Training, rival: float) -> Average:
    return average_path(Ridge(training), training, rival)


def broad_logistic(training: Training, rival: float) -> Average:
    signs = signed_weights(training, training.splits.trains)
    path = Logistic(training, signs, training.variances, thorough=True)
    return average_path(path, training, rival)


def focused_logistic(training: Training, rival: float) -> Average:
    # Each split measures the correlations on its own training rows, so its scores stay honest.
    design, signs = training.design, signed_weights(training, training.splits.trains)
    correlations, n = class_correlations(design, signs), design.shape[0]
    variances = focused_variances(correlations, training.variances, n, training.mostly_zeros)
    return average_path(Logistic(training, signs, variances), training, rival)
