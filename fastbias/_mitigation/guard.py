"""Choose among keeping a model, moving its intercept and repairing it, on held-out rows.

The paper's rules look only at errors on the rows given, and a model with no features can win there.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._shares.confusion import Confusion
from .._shares.intervals import bias_evidence, folds_are_biased
from .._shares.threshold import least_biased_threshold
from .._utils.aliases import Floats, Matrix
from .._utils.target import Target
from .linear_fit import LinearFit, Rows
from .validation import FOLDS, CrossValidation, Repair, mean_and_spread, worth_refitting

_LEAST_ROWS = 2 * FOLDS  # of each class; fewer cannot vouch for a ranking
_MAX_AUC_LOSS = 0.01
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
    own = original.scores(features)
    evident, reason = bias_evidence(Confusion.of(rows.target, own > 0))
    learner = learner if worth_refitting(features) else None
    if not evident and learner is None:
        return original, reason
    if rows.target.sizes.min() < FOLDS:
        return original, f"{reason} A class has too few rows for cross-validation."

    # A model that fits its own rows perfectly shows its bias only on others.
    cv = CrossValidation(original, rows, features, learner, random_state, n_jobs)
    kept = cv.confusion([fold.scores for fold in cv.folds])
    if not evident:
        if not folds_are_biased(kept):
            return original, f"{reason} Nor are its errors under cross-validation."
        reason += " But its errors under cross-validation are lopsided."

    standard = [fold.standard_scores for fold in cv.folds]
    cut = least_biased_threshold(np.concatenate(standard), cv.target, kept.errors.sum())
    shifted = kept if cut is None else cv.confusion([scores - cut for scores in standard])

    repaired = repair(original, features, rows.target)
    objection = _objection(cv, repair, repaired, kept, shifted)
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


def _cost(folds: Confusion) -> int:
    """Return the folds' errors plus their |bias|, in rows."""
    return round((folds.errors + folds.bias * folds.total).sum())


def _objection(
    cv: CrossValidation, repair: Repair, repaired: LinearFit, kept: Confusion, shifted: Confusion
) -> str | None:
    """Return why the repair should not be used, given the errors of the two other choices."""
    original, features, target = cv.original, cv.features, cv.rows.target
    if np.array_equal(repaired.coef, original.coef):
        return "has nothing to offer"
    if target.sizes.min() < _LEAST_ROWS:
        return "cannot be tested on so few rows of a class"
    # The folds vouch for the rule, and this for the one result of it that would be used.
    gains = _placements(repaired.scores(features), target)
    if (gains - _placements(original.scores(features), target)).mean() < -_MAX_AUC_LOSS:
        return "would rank the rows worse"
    scores = cv.repaired_scores(repair)
    if _least_auc_change(cv, scores) < -_MAX_AUC_LOSS:
        return "may rank held-out rows worse"
    pruned = cv.confusion(scores)
    if pruned.errors.sum() > kept.errors.sum() or _cost(pruned) >= _cost(kept):
        return "does not help on held-out rows"
    return "helps less than an intercept can" if _cost(pruned) > _cost(shifted) else None


def _placements(scores: Floats, target: Target) -> Floats:
    """Return the share of the other class that each row is ranked rightly against.

    Their mean is the area under the ROC curve, and their spread gives its error (DeLong et al.).
    """
    ranks, positive = rankdata(scores), target.positive
    for rows in (positive, ~positive):
        ranks[rows] = (ranks[rows] - rankdata(scores[rows])) / np.count_nonzero(~rows)
    return np.where(positive, ranks, 1 - ranks)


def _least_auc_change(cv: CrossValidation, repaired: list[Floats]) -> float:
    """Return a lower confidence bound on what the repair adds to the held-out AUC."""
    gains = np.concatenate(
        [
            _placements(scores, fold.target) - _placements(fold.scores, fold.target)
            for scores, fold in zip(repaired, cv.folds, strict=True)
        ]
    )
    positive = cv.target.positive
    variance = sum(gains[rows].var() / np.count_nonzero(rows) for rows in (positive, ~positive))
    return float(gains.mean() - _ONE_SIDED_95 * math.sqrt(variance))
