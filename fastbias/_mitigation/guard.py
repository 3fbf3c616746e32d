"""Choose among keeping a model, moving its intercept and repairing it, on held-out rows.

The paper's rules look only at errors on the rows given, and a model with no features can win there.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from .._shares.threshold import least_biased_threshold
from .._utils.aliases import Floats, Integers, Mask
from .linear_fit import LinearFit
from .validation import FOLDS, CrossValidation, Repair, Rows, mean_and_spread, worth_refitting

_LEAST_ROWS = 2 * FOLDS  # of each class; fewer cannot vouch for a ranking
_MAX_AUC_LOSS = 0.01
_ONE_SIDED_95 = 1.645


def bias_evidence(bias: float, accuracy: float, n_rows: int) -> tuple[bool, str]:
    """Say whether errors lean one way by over two standard errors, and why in a sentence."""
    excess, errors = round(bias * n_rows), round((1 - accuracy) * n_rows)
    evident = abs(excess) > 2 * math.sqrt(errors)
    counts = (
        f"{(errors + excess) // 2} false positives and {(errors - excess) // 2} false negatives"
    )
    verdict = "more lopsided than chance" if evident else "no evidence of bias"
    return evident, f"The model's {counts} in {n_rows} rows are {verdict}."


def guarded_repair(
    original: LinearFit,
    repair: Repair,
    rows: Rows,
    learner: Any,
    random_state: Any,
    n_jobs: int | None,
) -> tuple[LinearFit, str]:
    """Return the weights to use, and why. `learner` is the unfitted model, or None if frozen."""
    own = original.scores(rows.features)
    excess = (own > 0).astype(np.int8) - rows.positive
    evident, reason = bias_evidence(excess.mean(), (excess == 0).mean(), len(own))
    learner = learner if worth_refitting(rows.features) else None
    if not evident and learner is None:
        return original, reason
    if np.bincount(rows.positive).min() < FOLDS:
        return original, f"{reason} A class has too few rows for cross-validation."

    # A model that fits its own rows perfectly shows its bias only on others.
    cv = CrossValidation(original, rows, learner, random_state, n_jobs)
    kept = cv.errors([fold.scores for fold in cv.folds])
    if not evident:
        if not _lopsided(kept):
            return original, f"{reason} Nor are its errors under cross-validation."
        reason += " But its errors under cross-validation are lopsided."

    standard = [fold.standard_scores for fold in cv.folds]
    labels = np.concatenate([fold.positive for fold in cv.folds])
    cut = least_biased_threshold(np.concatenate(standard), labels, int(kept.sum()))
    shifted = kept if cut is None else cv.errors([scores - cut for scores in standard])

    repaired = repair(original, rows.features, rows.positive)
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


def _lopsided(errors: Integers) -> bool:
    """Say whether the folds' errors lean one way, all together or each its own way."""
    excess, totals = errors[:, 0] - errors[:, 1], errors.sum(axis=1)
    each = chdtrc(len(errors), (excess**2 / totals.clip(min=1)).sum()) < 0.05
    return bool(each or abs(excess.sum()) > 2 * math.sqrt(totals.sum()))


def _cost(errors: Integers) -> int:
    """Return the folds' errors plus their |bias|, in rows."""
    return 2 * int(errors.max(axis=1).sum())


def _objection(
    cv: CrossValidation, repair: Repair, repaired: LinearFit, kept: Integers, shifted: Integers
) -> str | None:
    """Return why the repair should not be used, given the errors of the two other choices."""
    original, (_, features, _, positive) = cv.original, cv.rows
    if np.array_equal(repaired.coef, original.coef):
        return "has nothing to offer"
    if np.bincount(positive).min() < _LEAST_ROWS:
        return "cannot be tested on so few rows of a class"
    # The folds vouch for the rule, and this for the one result of it that would be used.
    gains = _placements(repaired.scores(features), positive)
    if (gains - _placements(original.scores(features), positive)).mean() < -_MAX_AUC_LOSS:
        return "would rank the rows worse"
    scores = cv.repaired_scores(repair)
    if _least_auc_change(cv, scores) < -_MAX_AUC_LOSS:
        return "may rank held-out rows worse"
    errors = cv.errors(scores)
    if errors.sum() > kept.sum() or _cost(errors) >= _cost(kept):
        return "does not help on held-out rows"
    return "helps less than an intercept can" if _cost(errors) > _cost(shifted) else None


def _placements(scores: Floats, positive: Mask) -> Floats:
    """Return the share of the other class that each row is ranked rightly against.

    Their mean is the area under the ROC curve, and their spread gives its error (DeLong et al.).
    """
    ranks = rankdata(scores)
    for rows in (positive, ~positive):
        ranks[rows] = (ranks[rows] - rankdata(scores[rows])) / np.count_nonzero(~rows)
    return np.where(positive, ranks, 1 - ranks)


def _least_auc_change(cv: CrossValidation, repaired: list[Floats]) -> float:
    """Return a lower confidence bound on what the repair adds to the held-out AUC."""
    gains = np.concatenate(
        [
            _placements(scores, fold.positive) - _placements(fold.scores, fold.positive)
            for scores, fold in zip(repaired, cv.folds, strict=True)
        ]
    )
    positive = np.concatenate([fold.positive for fold in cv.folds])
    variance = sum(gains[rows].var() / np.count_nonzero(rows) for rows in (positive, ~positive))
    return float(gains.mean() - _ONE_SIDED_95 * math.sqrt(variance))
