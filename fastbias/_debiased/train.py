"""Choose the solvers for the data's shape, and average their fits."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .averaging import Average, average_path, combine
from .discriminant import with_discriminant
from .logistic import Logistic, class_correlations, signed_weights
from .newton import Newton
from .priors import focused_variances
from .ridge import Ridge
from .training import Training

# A solver is also told the least held-out loss so far, so that it can give up early.
Solver: TypeAlias = Callable[[Training, float], Average]

_FEW_ROWS, _MAX_GRAM_ROWS = 600, 3000
_MAX_NEWTON_WEIGHTS = 256


def choose_solvers(training: Training) -> list[Solver]:
    """Choose by X's values, never by its format."""
    design, k = training.design, training.n_classes
    (n, d), varying = design.shape, design.n_varying
    rows_per_column = np.bincount(training.codes, minlength=k).min() / (varying + 1)
    if rows_per_column >= 20 and (d + 1) * (k - 1) <= _MAX_NEWTON_WEIGHTS and training.splits.dealt:
        return [newton]
    if rows_per_column >= 5 or not varying:  # the data outweigh either prior
        return [broad_logistic]
    if training.mostly_zeros:
        return [focused_logistic]
    # The Gram matrix and its factors must be small, or small beside X.
    wide = n <= min(varying, max(_FEW_ROWS, d // 16), _MAX_GRAM_ROWS)
    return [ridge if wide else broad_logistic, focused_logistic]


def train(training: Training) -> Average:
    averages, least = [], math.inf
    for solver in choose_solvers(training):
        averages.append(solver(training, least))
        least = min(least, averages[-1].loss)
        if least < 1:  # hardly a held-out row is in doubt, so another prior has little to add
            break
    return combine(averages) if least < 1 else with_discriminant(combine(averages), training)


def newton(training: Training, rival: float) -> Average:
    return Newton(training).fit()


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
