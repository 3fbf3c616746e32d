"""Fit every fold at a falling penalty, and average the fits by their out-of-fold log loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.logistic import N_LANES
from .._utils.aliases import Floats
from .._utils.memory import aligned_empty
from .._utils.threads import check_cancelled, spans
from .calibrate import platt
from .forms import FeatureForm, GramForm
from .teams import Team

# A fit whose out-of-fold log loss is this much higher gets 1 / e of the weight. Folds are noisy,
# so this is gentler than the 1 of a posterior.
_TEMPERATURE = 3.0
_PENALTIES = tuple(4.0 ** (1 - stage) for stage in range(17))
# Each penalty starts from the last fit, and the weaker ones converge more slowly.
_ITERATIONS = (2, 3, 3, 4, 4, 5, 5, 6, 6, 6, 10, 10, 10, 10, 10, 10, 10)

Form = FeatureForm | GramForm


class Blend(NamedTuple):
    """A weighted mean of fits, and the log of its total weight.

    `logits` are out of fold. Each model that was asked for has a row of `coef`, which applies to
    X − its mean, and a row of `fitted`, its logits for all the rows.
    """

    log_weight: float
    logits: Floats
    coef: Floats
    fitted: Floats


def mix(blends: Sequence[Blend]) -> Blend:
    total = float(np.logaddexp.reduce([blend.log_weight for blend in blends]))
    parts = [[math.exp(weight - total) * part for part in rest] for weight, *rest in blends]
    return Blend(total, *(np.sum(terms, axis=0) for terms in zip(*parts, strict=True)))


class _Fits:
    """A team's models as they descend, and the running mean of their rows' shares."""

    def __init__(self, form: Form, team: Team) -> None:
        self.form, self.team = form, team
        arrays = aligned_empty((7, len(team.signs), N_LANES))
        # First touches of memory are slow, and here they can be interrupted.
        for rows in spans(len(team.signs), arrays.size, 1):
            check_cancelled()
            arrays[:, rows] = 0
        *state, self.mean_shares = arrays
        self.shares, self.scores = state[:2]
        self.scores += team.prior_logits
        self.descent = form.descent(team, state)

    def record_held_out(self, scores: Floats) -> None:
        # A fold that holds out more of one class trains on less of it, which says nothing of a row.
        rows, lanes = self.team.held_out
        scores[rows] = self.scores[rows, lanes] - self.team.prior_logits[lanes]

    def mean_miss(self, penalty: float) -> float:
        """Return the mean |label − probability|: near the optimum, a share is that / penalty."""
        return penalty * float(np.abs(self.shares).mean())

    def fitted(self) -> Floats:
        """Return this team's part of each returned model's scores, less the same priors."""
        priors = (self.team.readout * self.team.prior_logits).sum(axis=1, keepdims=True)
        return np.einsum("ml,il->mi", self.team.readout, self.scores) - priors

    def blend_in(self, share: float, slope: float) -> None:
        self.mean_shares *= 1 - share
        self.mean_shares += share * slope * self.shares


def follow_path(
    forms: Sequence[Form],
    teams: Sequence[Team],
    positive: NDArray[np.bool_],
    n_columns: int,
    least_penalty: float = 0.0,
) -> Blend:
    """Return the blend of one prior's fits. K's diagonal must average 1."""
    all_fits = [_Fits(form, team) for form, team in zip(forms, teams, strict=True)]
    n = len(positive)
    scores, logits, fitted = np.empty(n), np.zeros(n), np.zeros((len(teams[0].readout), n))
    log_weight, best = -math.inf, math.inf
    for penalty, iterations in zip(_PENALTIES, _ITERATIONS, strict=True):
        for fits in all_fits:
            fits.descent.run(penalty, iterations, 1e-5 * n)
            fits.record_held_out(scores)
        slope, offset, loss = platt(scores, positive)
        log_weight = float(np.logaddexp(log_weight, -loss / _TEMPERATURE))
        share = math.exp(-loss / _TEMPERATURE - log_weight)
        logits += share * (slope * scores + offset - logits)
        fitted += share * (slope * sum(fits.fitted() for fits in all_fits) + offset - fitted)
        for fits in all_fits:
            fits.blend_in(share, slope)
        if loss > best + 4 * _TEMPERATURE or penalty < least_penalty:
            break
        # Many copies of one column hide the others until the penalty is 1 / columns. Before that,
        # a level stretch ends the path only if the training rows have nothing left to explain.
        if loss > best - max(0.5, 1e-4 * n) and (
            penalty * n_columns < 1 or all(fits.mean_miss(penalty) < 0.01 for fits in all_fits)
        ):
            break
        best = min(best, loss)
    coef = [fits.form.weights(fits.mean_shares, fits.team.readout) for fits in all_fits]
    return Blend(log_weight, logits, np.sum(coef, axis=0), fitted)
