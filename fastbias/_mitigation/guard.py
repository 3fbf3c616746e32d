"""Choose among keeping a model, moving its intercept and repairing it, on held-out rows.

The paper's rules look only at errors on the rows given, and a model with no features can win there.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.evidence import bias_evidence, leans_by_fold
from .._core.held_out import HeldOut
from .._core.roc import RocCurve
from .._core.rows import Rows
from .._core.threshold import least_biased_threshold
from .._core.trials import FOLDS, LEAST_ROWS, MAX_AUC_LOSS
from .._utils.aliases import Floats, Integers, Matrix
from .._utils.folds import held_out_units
from .._utils.target import Target
from .folds import Folds, Repair, is_worth_refitting, mean_and_spread
from .linear_fit import LinearFit

_ONE_SIDED_95 = 1.645


def guarded_repair(
    original: LinearFit,
    repair: Repair,
    rows: Rows,
    features: Matrix,
    learner: Any,
    random_state: Any,
    n_jobs: int | None,
) -> tuple[LinearFit, str]:
    """Return the weights to use, and why. `learner` is the unfitted model, or None if frozen."""
    target = rows.target
    own = original.scores(features)
    X = rows.X if rows.matrix is None else rows.matrix
    units = held_out_units(X, target.codes, rows.group_codes())
    evidence = bias_evidence(HeldOut.of(target, predicted=(own > 0).astype(np.intp), units=units))
    reason = evidence.reason
    refits = learner is not None and is_worth_refitting(learner, rows, features)
    if not evidence.is_biased and not refits:
        return original, reason
    if target.sizes.min() < FOLDS:
        return original, f"{reason} A class has too few rows for cross-validation."
    if _fewest_units(target, units) < 2:
        return original, f"{reason} A class lies in one group, so it cannot be cross-validated."

    # A model that fits its own rows perfectly shows its bias only on others.
    folds = Folds(original, rows, features, units, random_state, n_jobs)
    fits = folds.refit(learner) if refits else folds.share_original(own)
    kept = folds.trials.pool([fit.scores for fit in fits])
    if not evidence.is_biased:
        if not bias_evidence(kept).is_biased and not leans_by_fold(kept):
            return original, f"{reason} Nor are its errors under cross-validation."
        reason += " But its errors under cross-validation are lopsided."

    standard = [fit.standard_scores for fit in fits]
    cut = least_biased_threshold(np.concatenate(standard), kept.target, _errors(kept))
    shifted = kept if cut is None else folds.trials.pool([scores - cut for scores in standard])

    repaired = repair(original, features, target, None)
    objection = _objection_on_sight(original, own, repaired, features, target, units)
    if objection is None:
        objection = _objection_on_trial(folds.try_repair(repair, fits), kept, shifted)
    if objection is None:
        return repaired, f"{reason} Pruning does best on held-out rows, and keeps their ranking."
    if cut is None or _cost(shifted) >= _cost(kept):
        return original, (
            f"{reason} Pruning {objection}, and no intercept has less bias without more errors, "
            "so the model is kept."
        )
    mean, spread = mean_and_spread(own)
    moved = replace(original, intercept=original.intercept - (mean + cut * spread))
    return moved, f"{reason} Pruning {objection}, so the intercept is moved instead."


def _objection_on_sight(
    original: LinearFit,
    own: Floats,
    repaired: LinearFit,
    features: Matrix,
    target: Target,
    units: Integers | None,
) -> str | None:
    """Return why the repair is not worth a trial. `own` are the original's scores."""
    if np.array_equal(repaired.coef, original.coef):
        return "has nothing to offer"
    if target.sizes.min() < LEAST_ROWS:
        return "cannot be tested on so few rows of a class"
    if _fewest_units(target, units) < LEAST_ROWS:
        return "cannot be tested on so few groups of a class"
    # The folds vouch for the rule, and this for the one result of it that would be used.
    before = RocCurve(own, target.positive)
    after = RocCurve(repaired.scores(features), target.positive)
    if after.area - before.area < -MAX_AUC_LOSS:
        return "would rank the rows worse"
    return None


def _objection_on_trial(pruned: HeldOut, kept: HeldOut, shifted: HeldOut) -> str | None:
    """Return why the repair should not be used, given the trials of all three choices."""
    if _least_auc_change(kept, pruned) < -MAX_AUC_LOSS:
        return "may rank held-out rows worse"
    if _errors(pruned) > _errors(kept) or _cost(pruned) >= _cost(kept):
        return "does not help on held-out rows"
    if _cost(pruned) > _cost(shifted):
        return "helps less than an intercept can"
    return None


def _fewest_units(target: Target, units: Integers | None) -> int:
    """Return how many independent rows or groups the rarer class has."""
    if units is None:
        return int(target.sizes.min())
    return min(len(np.unique(units[rows])) for rows in (target.positive, ~target.positive))


def _errors(trial: HeldOut) -> int:
    return int(np.count_nonzero(~trial.is_right))


def _cost(trial: HeldOut) -> int:
    """Return the folds' errors plus their |bias|, in rows."""
    folds = trial.confusion(trial.folds)
    return round((folds.errors + folds.bias * folds.total).sum())


def _least_auc_change(kept: HeldOut, repaired: HeldOut) -> float:
    """Return a lower confidence bound on what the repair adds to the held-out AUC."""
    gains = _placements(repaired) - _placements(kept)
    positive = kept.target.positive
    deviations = np.empty(len(gains))
    for rows in (positive, ~positive):
        deviations[rows] = (gains[rows] - gains[rows].mean()) / np.count_nonzero(rows)
    # A group's rows gain or lose together, so they count as one term.
    variance = np.square(np.bincount(kept.units, deviations)).sum()
    return float(gains.mean() - _ONE_SIDED_95 * math.sqrt(variance))


def _placements(trial: HeldOut) -> Floats:
    """Rank each fold's rows by themselves, since each refit has a scale of its own."""
    assert trial.scores is not None
    placements = np.zeros(len(trial))
    for fold in range(trial.folds.max() + 1):
        rows = trial.folds == fold
        positive = trial.target.positive[rows]
        if positive.any() and not positive.all():  # whole groups may bring only one class
            placements[rows] = RocCurve(trial.scores.values[rows], positive).placements()
    return placements
