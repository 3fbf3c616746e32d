"""What every solver is given: the design matrix, the labels, the weights and the splits."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._utils.aliases import Floats, Integers, Matrix
from .._utils.design import Design
from .._utils.folds import deal_folds, held_out_units, make_splits
from .._utils.moments import column_moments
from .._utils.target import Target
from .lengths import Lengths, compressed, divide_by_lengths
from .priors import broad_variances

_SPARSE_BELOW = 0.2  # the share of non-zeros under which X is treated as sparse
# A gross outlier's squared distance from the mean, over the median row's and over all rows' sum.
_OUTLIER_RATIO = 50
_OUTLIER_PART = 0.1


@dataclass(frozen=True)
class Splits:
    """`trains[split, row]` says whether a row trains; `tests[split]` lists the held-out rows."""

    trains: NDArray[np.bool_]
    tests: list[Integers]
    dealt: bool  # into folds by us, and not by the user's splitter
    independent: bool  # any one row may be held out by itself


@dataclass(frozen=True)
class Training:
    """The rows that train. Held-out scores are in the order of `held_out`."""

    design: Design
    mostly_zeros: bool
    variances: Floats  # of the broad prior
    columns: Integers  # of X, or one past its last for 1 / length
    lengths: Lengths | None  # that the rows were divided by
    codes: Integers
    n_classes: int
    weights: Floats  # with a mean of 1
    splits: Splits
    n_jobs: int | None

    @cached_property
    def held_out(self) -> Integers:
        return np.concatenate(self.splits.tests)

    @cached_property
    def held_out_labels(self) -> tuple[Integers, Floats | None]:
        """The held-out rows' codes, and their weights unless those are all the same."""
        even = (self.weights == self.weights[0]).all()
        return self.codes[self.held_out], None if even else self.weights[self.held_out]

    def by_column(self, values: NDArray[Any], width: int) -> NDArray[Any]:
        """Spread the last axis over the `width` columns of X, and one more for 1 / length."""
        spread = np.zeros((*values.shape[:-1], width + 1), values.dtype)
        spread[..., self.columns[: values.shape[-1]]] = values
        return spread

    @property
    def scored_classes(self) -> Integers:
        """The classes that have a score: of two, only the second."""
        return np.arange(int(self.n_classes == 2), self.n_classes)


def prepare(
    X: Matrix,
    target: Target,
    groups: Integers | None,
    cv: Any,
    use_lengths: bool,
    random_state: Any,
    n_jobs: int | None,
) -> Training:
    """Measure X and split its rows, leaving out those with no weight and any gross outliers."""
    codes, values, lengths = target.codes, X, None
    weights = (
        np.ones(len(codes)) if target.weights is None else target.weights / target.weights.max()
    )
    moments = column_moments(X, weights, n_jobs)
    columns, is_sparse = np.arange(X.shape[1]), bool(moments.density.mean() < _SPARSE_BELOW)
    if is_sparse:
        values = X = compressed(X, moments)
        # Hashed features leave most columns empty.
        if 0 < np.count_nonzero(moments.sd) < len(columns):
            columns = np.flatnonzero(moments.sd)
            values, moments = X[:, columns], moments.take(columns)
        if use_lengths and moments.sd.any() and values.data.min() >= 0:
            values, lengths = divide_by_lengths(values, moments, weights > 0)
            moments, columns = column_moments(values, weights), np.append(columns, X.shape[1])
    while True:
        rows = np.flatnonzero(weights)
        design = Design(values, rows, moments, n_jobs)
        variances = broad_variances(design, is_sparse)
        outliers = _gross_outliers(design.row_squares(variances), codes[rows])
        if not len(outliers):
            break
        weights[rows[outliers]] = 0
        moments = column_moments(values, weights, n_jobs)
    splits = _split(X, codes, groups, rows, cv, random_state)
    if len(rows) < len(codes):
        codes, weights = codes[rows], weights[rows]
    weights /= weights.mean()
    return Training(
        design,
        is_sparse,
        variances,
        columns,
        lengths,
        codes,
        len(target.classes),
        weights,
        splits,
        n_jobs,
    )


def _gross_outliers(squares: Floats, codes: Integers) -> Integers:
    """Return the rows that lie so far out that they would set the columns' scales."""
    far = np.flatnonzero(squares > _OUTLIER_PART * squares.sum())
    if not len(far):
        return far
    # A small class may lie far out as a whole, so a row is compared with its own class too.
    kin = [np.sort(squares[codes == codes[row]]) for row in far]
    typical = [max(some[: len(some) // 2 + 1][-1], np.median(squares)) for some in kin]
    return far[squares[far] > _OUTLIER_RATIO * np.array(typical)]


def _split(
    X: Matrix, codes: Integers, groups: Integers | None, rows: Integers, cv: Any, random_state: Any
) -> Splits:
    """Split the given rows, and number them by their places among those."""
    if isinstance(cv, Integral):
        units = held_out_units(X, codes, groups)
        if units is not None:
            units = np.unique(units[rows], return_inverse=True)[1]
        folds = deal_folds(codes[rows], units, int(cv), check_random_state(random_state))
        trains = folds != np.arange(folds.max() + 1)[:, np.newaxis]
        return Splits(trains, [np.flatnonzero(~train) for train in trains], True, units is None)
    masks = []
    for split in make_splits(cv, X, codes, groups, random_state):
        train, test = mask = np.zeros((2, len(codes)), dtype=bool)
        train[split[0]] = test[split[1]] = True
        if train[rows].any() and test[rows].any():
            masks.append(mask[:, rows])
    if not masks:
        raise ValueError("No split of cv has both training and test rows with a weight above 0.")
    tests = [np.flatnonzero(test) for _, test in masks]
    return Splits(np.array([train for train, _ in masks]), tests, False, False)
