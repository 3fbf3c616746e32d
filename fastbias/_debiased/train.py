"""From validated X and labels to a calibrated model: the steps of DebiasedClassifier in order."""

import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._kernels.logistic import N_LANES
from .._matrix import Matrix, stored_values
from .._memory import fits_in_memory, require_memory
from .._parallel import map_fits
from .._products import Floats
from . import experts
from .calibrate import platt
from .columns import Columns, measure_columns
from .folds import Integers, make_teams
from .path import Blend, mix
from .priors import Problem, choose_priors, is_mostly_zeros, may_use_gram

_PASSES = 50  # over X, or their worth in a Gram matrix


class Trained(NamedTuple):
    """Logits are (X − columns.mean) coef + intercept. `logits` holds the rows' out-of-fold ones."""

    coef: Floats
    intercept: float
    logits: Floats
    columns: Columns
    selection_frequency: Floats | None


def train(
    X: Matrix,
    positive: NDArray[np.bool_],
    folds: Integers,
    prune: bool,
    random: Any,
    n_jobs: int | None,
) -> Trained:
    n_folds = int(folds.max()) + 1
    require_memory(_working_bytes(X, n_folds, prune), "Training")
    columns = measure_columns(X, n_jobs)
    if isinstance(X, np.ndarray) and is_mostly_zeros(columns) and fits_in_memory(X.size * 8):
        X = sparse.csr_array(X)  # the same result, sooner
    # Pruning needs each fold's model. Otherwise half is their mean, and half a fit to all rows.
    readout = np.eye(n_folds) if prune else np.array([[0.5 / n_folds] * n_folds + [0.5]])
    problem = Problem(X, columns, positive, make_teams(positive, folds, readout))
    if columns.sd.any():
        tasks = [partial(fit, problem) for fit in choose_priors(problem)]
        blend = mix(map_fits(operator.call, tasks, n_jobs, _PASSES * stored_values(X)))
    else:
        coef = np.zeros((len(readout), X.shape[1]))
        blend = Blend(0.0, np.zeros(len(positive)), coef, np.zeros(len(readout)))
    frequency = None
    if prune:
        blend, frequency = experts.prune_folds(problem, folds, blend, random, n_jobs)
    slope, offset, _ = platt(blend.logits, positive)
    coef, intercept = slope * blend.coef[0], slope * blend.intercept[0] + offset
    return Trained(coef, intercept, slope * blend.logits + offset, columns, frequency)


def _working_bytes(X: Matrix, n_folds: int, prune: bool) -> int:
    """Return a bound on the memory needed beside X, with both priors running at once."""
    n, d = X.shape
    lanes = N_LANES * (n_folds // N_LANES + 1)
    values = n * (16 * lanes + 16) + d * (5 * lanes + 16 + 6 * n_folds * prune)
    values += 2 * n * n * may_use_gram(X.shape)
    return 8 * values + n_folds * experts.SCRATCH_BYTES * prune
