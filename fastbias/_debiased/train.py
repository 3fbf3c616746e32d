"""From validated X and labels to a calibrated model: the steps of DebiasedClassifier in order."""

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._kernels.logistic import N_LANES
from .._kernels.standardised import PANEL_WIDTH
from .._utils.aliases import Floats, Integers, Matrix
from .._utils.matrix import stored_values
from .._utils.memory import fits_in_memory, require_memory
from .._utils.threads import map_fits, spans
from . import experts
from .calibrate import platt
from .columns import SPARSE_BELOW, Columns, gross_outliers, measure_columns
from .forms import gram_threads
from .path import Blend, mix
from .priors import Problem, may_use_gram, plan_fits
from .teams import make_teams

_PASSES = 50  # over X, or their worth in a Gram matrix


class Trained(NamedTuple):
    """The weights, and the rows' logits: under those weights in `fitted`, and out of fold."""

    coef: Floats
    fitted: Floats
    logits: Floats
    columns: Columns
    selection_frequency: Floats | None
    positive: NDArray[np.bool_]  # of the rows that were used


def train(
    X: Matrix,
    positive: NDArray[np.bool_],
    folds: Integers,
    prune: bool,
    random: Any,
    n_jobs: int | None,
) -> Trained:
    n_folds = int(folds.max()) + 1
    working_bytes = _working_bytes(X, n_folds, prune, n_jobs)
    require_memory(working_bytes, "Training")
    columns = measure_columns(X, positive, folds, n_jobs)
    kept = ~gross_outliers(X, columns)
    if not kept.all() and np.unique(2 * folds[kept] + positive[kept]).size == 2 * n_folds:
        X, positive, folds = X[kept], positive[kept], folds[kept]
        columns = measure_columns(X, positive, folds, n_jobs)
    if isinstance(X, np.ndarray) and columns.mostly_zeros:
        X = _compressed(X, columns, working_bytes)
    # Pruning needs each fold's model. Otherwise half is their mean, and half a fit to all rows.
    readout = np.eye(n_folds) if prune else np.array([[0.5 / n_folds] * n_folds + [0.5]])
    problem = Problem(X, columns, positive, make_teams(positive, folds, readout))
    if columns.sd.any():
        tasks = plan_fits(problem, n_jobs)
        blend = mix(map_fits(operator.call, tasks, n_jobs, _PASSES * stored_values(X)))
    else:
        coef = np.zeros((len(readout), X.shape[1]))
        blend = Blend(0.0, np.zeros(len(positive)), coef, np.zeros((len(readout), X.shape[0])))
    frequency = None
    if prune:
        blend, frequency = experts.prune_folds(problem, folds, blend, random, n_jobs)
    slope, offset, _ = platt(blend.logits, positive)
    coef, fitted = slope * blend.coef[0], slope * blend.fitted[0] + offset
    return Trained(coef, fitted, slope * blend.logits + offset, columns, frequency, positive)


def _compressed(X: Matrix, columns: Columns, reserved_bytes: int) -> Matrix:
    """Return X as CSR if there is room. That gives the same model, sooner."""
    if not fits_in_memory(reserved_bytes + int(32 * len(X) * columns.density.sum())):
        return X
    return sparse.vstack([sparse.csr_array(X[rows]) for rows in spans(len(X), X.size, 1)], "csr")


def _working_bytes(X: Matrix, n_folds: int, prune: bool, n_jobs: int | None) -> int:
    """Return a bound on the memory needed beside X, with both priors running at once."""
    n, d = X.shape
    lanes = N_LANES * (n_folds // N_LANES + 1)
    values = n * (17 * lanes + 20) + d * (4 * lanes + 2 * n_folds + 20)
    if may_use_gram(X.shape) and stored_values(X) >= SPARSE_BELOW * n * d:
        values += (gram_threads(X, n_jobs) + 1) * n * (n + 2 * PANEL_WIDTH)
        values += 0 if isinstance(X, np.ndarray) else 2 * X.nnz  # a copy by columns
    if prune:
        values += n_folds * (8 * (n + d) + experts.scratch_values(X.shape))
    return 8 * values
