"""What every solver is given: the design matrix, the labels, the weights and the splits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from .._input.target import Target
from .._matrix.design import Design
from .._matrix.interface import Matrix
from .._matrix.moments import Moments
from .._resampling.duplicates import exact_duplicates, originals
from .._resampling.folds import joined_clusters
from .._resampling.near_duplicates import join, near_duplicate_groups
from .._runtime.aliases import Floats, Integers, Mask
from .._runtime.memory import require_memory
from .lengths import Lengths, are_counts, divide_by_lengths
from .outliers import gross_outliers, wild_cells
from .priors import broad_variances
from .splits import Splits, split_rows

_SPARSE_BELOW = 0.2  # the share of non-zeros under which X is treated as sparse
_SPARSE_IN_FEW_PASSES = 0.02  # compressing a dense X costs as much as some tens of passes
_FEW_EMPTY = 0.9  # of the columns; if more vary, a copy without the others saves nothing
MANY_ROWS = 5000
_ROWS_PER_COLUMN = (10, 2)  # for two classes, and for more
_COLUMN_BYTES = 80  # for its moments, which a sparse X does not pay for
_FEW_ROWS, _MAX_GRAM_ROWS = 600, 3000
_COLUMNS_PER_GRAM_ROW = 16

SOLVERS = ("ridge", "logistic", "multinomial")


class Settings(NamedTuple):
    """What the user asked of a fit. `unpenalized` has columns of X."""

    cv: Any
    normalize_rows: bool | str
    unpenalized: Integers
    selects: bool
    random_state: Any
    n_jobs: int | None
    solver: str  # or "auto"
    stays: bool = False  # whether X is too large to bring to this process
    # For a sample of more rows, whose duplicates cannot be merged: what measures columns on all.
    measure_all: Callable[[Integers], Moments] | None = None


@dataclass(frozen=True)
class Training:
    """The rows that train. Held-out scores are in the order of `held_out`."""

    design: Design
    mostly_zeros: bool
    solver: str
    variances: Floats  # of the broad prior
    is_free: Mask  # whether each column is unpenalised
    columns: Integers  # of X, or one past its last for 1 / length
    lengths: Lengths | None  # that the rows were divided by
    rows: Integers  # of X
    n_rows: int  # with their duplicates
    codes: Integers
    n_classes: int
    weights: Floats  # with a mean of 1
    splits: Splits
    seed: int
    n_jobs: int | None

    @cached_property
    def held_out(self) -> Integers:
        return np.concatenate(self.splits.tests)

    @property
    def knows_intercepts(self) -> bool:
        """Whether the model's own intercepts are better known than the held-out rows would fix."""
        return self.splits.is_partial or (self.solver == "multinomial" and self.n_classes > 2)

    @property
    def n_tested(self) -> int:
        """The number of rows that the held-out scores are worth."""
        return min(len(self.held_out), len(self.codes))

    @cached_property
    def held_out_splits(self) -> Integers:
        tests = self.splits.tests
        return np.repeat(np.arange(len(tests)), [len(test) for test in tests])

    @property
    def held_out_clusters(self) -> Integers | None:
        """Number the held-out scores that may err together, if any may."""
        if self.splits.independent:
            return None
        cluster_ids = self.splits.cluster_ids
        return self.held_out if cluster_ids is None else cluster_ids[self.rows[self.held_out]]

    @cached_property
    def held_out_labels(self) -> tuple[Integers, Floats | None]:
        """The held-out rows' codes, and their weights unless those are all the same.

        A row has no weight if its split never saw its class, since it then had to be missed.
        """
        weights = self.weights[self.held_out] * self.learnt
        if not weights.any():
            raise ValueError("cv never tests a class that the same split was trained on.")
        if self.splits.is_partial:  # give it the classes' shares, which whole groups would miss
            codes = self.codes[self.held_out]
            totals = np.bincount(self.codes, self.weights)[codes]
            weights *= totals / np.bincount(codes, weights)[codes]
            weights /= weights.mean()
        is_even = (weights == weights[0]).all()
        return self.codes[self.held_out], None if is_even else weights

    @cached_property
    def learnt(self) -> Mask:
        """Whether each held-out row's class is among the training rows of its split."""
        parts = []
        for train, test in zip(self.splits.trains, self.splits.tests, strict=True):
            trained = np.bincount(self.codes, train, self.n_classes) > 0
            parts.append(trained[self.codes[test]])
        return np.concatenate(parts)

    def by_column(self, values: NDArray[Any], width: int) -> NDArray[Any]:
        """Expand the last axis to the `width` columns of X, and one more for 1 / length."""
        expanded = np.zeros((*values.shape[:-1], width + 1), values.dtype)
        expanded[..., self.columns[: values.shape[-1]]] = values
        return expanded

    @property
    def scored_classes(self) -> Integers:
        """The classes that have a score: of two, only the second."""
        return np.arange(int(self.n_classes == 2), self.n_classes)


def prepare(X: Matrix, target: Target, groups: Integers | None, settings: Settings) -> Training:
    """Measure X and split its rows, leaving out those with no weight and any outliers.

    The first of a row's exact duplicates takes the weight of all, so that they are not taken for
    more evidence than they are.
    """
    codes, n_classes, n_jobs = target.codes, len(target.classes), settings.n_jobs
    require_memory(_COLUMN_BYTES * X.shape[1], f"Measuring {X.shape[1]:,} columns")
    weights = np.ones(len(codes))
    if target.weights is not None:
        weights = target.weights / target.weights.max()
    table = X.comparable()
    n_duplicates: Any = weights > 0
    duplicates = exact_duplicates(table, X)
    if duplicates is not None and settings.measure_all is None:
        counted = np.flatnonzero(weights)
        firsts = originals(X, duplicates, codes, counted)
        n_duplicates = np.bincount(firsts, minlength=len(codes))
        weights = np.bincount(firsts, weights[counted], len(codes)).astype(np.float64)
        weights /= weights.max()
    moments = X.moments(weights, n_jobs)
    unsampled = _unsampled(moments, settings)
    moments = moments.where_constant(unsampled)
    varies = moments.sd > 0
    density = moments.density[varies].mean() if varies.any() else 1
    mostly_zeros = bool(density < _SPARSE_BELOW)
    solver = settings.solver
    if not varies.any() or settings.selects:
        solver = "logistic"
    elif solver == "auto":
        solver = _solver_for(weights, varies, n_classes, mostly_zeros, settings.stays)
    if solver == "multinomial":
        X = X.local().by_rows()
    normalizes = settings.normalize_rows
    if normalizes == "auto":
        normalizes = not len(settings.unpenalized) and are_counts(X, moments, weights > 0)
    least_dense = _SPARSE_IN_FEW_PASSES if solver == "multinomial" else _SPARSE_BELOW
    if not X.is_sparse and (normalizes or density < least_dense):
        X = X.compressed(int(len(codes) * moments.density.sum()))
        table = X.comparable()  # a few dense columns held too few of a row's values

    values, columns, lengths = X, np.arange(X.shape[1]), None
    # Hashed features leave most columns empty, and a constant would vary once it is divided.
    is_worth_narrowing = varies.mean() < _FEW_EMPTY or moments.mean[~varies].any()
    if X.is_sparse and varies.any() and is_worth_narrowing:
        columns = np.flatnonzero(varies)
        values = X.take(None, columns)
        moments, unsampled = moments.take(columns), unsampled and unsampled.take(columns)
    if normalizes and varies.any():
        values, lengths = divide_by_lengths(values, moments, weights > 0)
        moments = values.moments(weights).where_constant(unsampled)
        columns = np.append(columns, X.shape[1])
    while True:
        rows = np.flatnonzero(weights)
        design = values.standardised(rows, moments, n_jobs)
        variances = broad_variances(design, mostly_zeros)
        outliers = gross_outliers(design.row_squares(variances), codes[rows])
        if not len(outliers) and lengths is None:  # a wild count is divided by its own length
            outliers = wild_cells(design, codes[rows])
        if not len(outliers):
            break
        weights[rows[outliers]] = 0
        moments = values.moments(weights, n_jobs).where_constant(unsampled)

    random = check_random_state(settings.random_state)
    n_weights = None
    if solver == "multinomial":
        n_weights = design.n_varying * (1 if n_classes == 2 else n_classes)
    cluster_ids = joined_clusters(
        codes, groups, join(duplicates, near_duplicate_groups(table, codes, rows, n_jobs))
    )
    worth = weights.sum() ** 2 / (weights @ weights) / len(rows)
    splits = split_rows(X, codes, groups, cluster_ids, rows, settings.cv, n_weights, worth, random)
    if len(rows) < len(codes):
        codes, weights = codes[rows], weights[rows]
    return Training(
        design=design,
        mostly_zeros=mostly_zeros,
        solver=solver,
        variances=variances,
        is_free=np.isin(columns, settings.unpenalized) & (moments.sd > 0),
        columns=columns,
        lengths=lengths,
        rows=rows,
        n_rows=int(n_duplicates[rows].sum()),
        codes=codes,
        n_classes=n_classes,
        weights=weights / weights.mean(),
        splits=splits,
        seed=int(random.randint(np.iinfo(np.int32).max)),
        n_jobs=n_jobs,
    )


def _unsampled(moments: Moments, settings: Settings) -> Moments | None:
    """Measure on all the rows any columns that never vary in a sample, such as rare levels."""
    constant = np.flatnonzero(moments.sd == 0)
    if settings.measure_all is None or not len(constant):
        return None
    found = np.zeros((3, len(moments.sd)))
    found[:, constant] = settings.measure_all(constant)
    return Moments(*found)


def _solver_for(
    weights: Floats, varies: Mask, n_classes: int, mostly_zeros: bool, stays: bool
) -> str:
    """Choose by X's values, and not by its format, unless its rows cannot be sampled."""
    n_rows, n_varying = int(np.count_nonzero(weights)), int(varies.sum())
    # Two classes need more rows, since till then the folds' lanes solve the same objective.
    is_tall = n_rows >= _ROWS_PER_COLUMN[n_classes > 2] * n_varying
    if (is_tall or n_rows >= MANY_ROWS) and not stays:
        return "multinomial"
    # The Gram matrix and its factors must be small, or small beside X.
    affordable = min(max(_FEW_ROWS, len(varies) // _COLUMNS_PER_GRAM_ROW), _MAX_GRAM_ROWS)
    return "ridge" if n_rows <= min(n_varying, affordable) and not mostly_zeros else "logistic"
