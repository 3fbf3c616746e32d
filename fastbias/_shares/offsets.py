"""Move calibrated scores toward the class shares, as far as the accuracy budget goes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.aliases import Floats, Integers
from .._utils.text import listed
from .calibration import Calibration, calibrate
from .matching import match_shares, match_smoothly
from .softmax import (
    Scores,
    as_margins,
    by_class,
    class_count,
    predict_codes,
    shaped_for,
    softmax_sums,
)
from .threshold import affordable_offset, flips

_LEAST_SHARE = 1e-12  # stands in for 0, so that offsets stay finite
_BISECTIONS = 12


@dataclass(frozen=True)
class Aim:
    """How a model decides, and what it believes, where the classes have these shares."""

    offsets: Floats  # added to the scores, to decide
    prior_shift: Floats  # added to the calibrated logits, for probabilities
    shares: Floats
    budget_binds: bool

    @property
    def summary(self) -> str:
        if self.budget_binds:
            return "Offsets move it toward the shares, as far as max_accuracy_loss allows."
        return "Offsets move it to the shares, or as near as tied scores allow."


def aim(
    scores: Scores,
    codes: Integers,
    weights: Floats | None = None,
    *,
    calibration: Calibration | None = None,
    shares: Floats | None = None,
    max_accuracy_loss: float | None = 0.005,
    exact: bool = False,
    n_jobs: int | None = None,
) -> Aim:
    """Choose offsets for held-out scores, which are logits already unless given a `calibration`.

    The rows are reweighted to `shares`. The budget is on expected accuracy, against that of the
    scores as they are, once corrected for those shares. Unless `exact`, three or more classes are
    matched only to within the rows' noise.
    """
    k = class_count(scores)
    prior = np.bincount(codes, weights, k)
    prior, shift = prior / prior.sum(), np.zeros(k)
    if shares is None or np.allclose(shares, prior, rtol=1e-9, atol=0):
        shares = prior
    elif shares[prior == 0].any():
        raise ValueError("shares gives a share to a class that has no rows to learn from.")
    else:
        weights = reweighted(codes, weights, shares)
        shift = np.log(np.maximum(shares / np.where(prior > 0, prior, 1), _LEAST_SHARE))
    slope, intercepts = 1.0, np.zeros(k)
    if calibration is not None:
        slope, intercepts = calibration.slope, by_class(calibration.intercepts)
    best = (intercepts + shift) / slope
    if exact or k == 2:
        offsets = by_class(match_shares(scores, shares, weights, start=best, n_jobs=n_jobs))
    else:
        offsets = match_smoothly(scores, shares, weights, best, 1 / slope, n_jobs)
    binds = False
    if max_accuracy_loss is not None:
        errors = max_accuracy_loss * (len(codes) if weights is None else weights.sum())
        path = shift / slope, best, offsets
        short, binds = _within_budget(scores, weights, slope, path, errors, n_jobs)
        # The labels overrule a calibration that misprices the move, as on saturated probabilities.
        binds = binds and not (k > 2 and _is_better(scores, codes, weights, offsets, short, n_jobs))
        offsets = short if binds else offsets
    return Aim(shaped_for(scores, offsets), shaped_for(scores, shift), shares, binds)


def reweighted(codes: Integers, weights: Floats | None, shares: Floats) -> Floats:
    """Return row weights under which the classes have `shares`."""
    totals = np.bincount(codes, weights, len(shares))
    ratios = (shares * totals.sum() / np.where(totals > 0, totals, 1))[codes]
    return ratios if weights is None else ratios * weights


def _within_budget(
    scores: Scores,
    weights: Floats | None,
    slope: float,
    offsets: tuple[Floats, Floats, Floats],
    errors: float,
    n_jobs: int | None,
) -> tuple[Floats, bool]:
    """Go from the `best` offsets toward the `goal`, until `errors` more are made than at `own`."""
    own, best, goal = offsets
    if len(best) == 2:
        margins, start = as_margins(scores), best[1] - best[0]
        errors += flips(margins, weights, slope, start, own[1] - own[0])[1].sum()
        offset, binds = affordable_offset(margins, weights, slope, start, goal[1] - goal[0], errors)
        return np.array([0, offset]), binds
    likeliest, confidence = predict_codes(scores, best, n_jobs), np.empty(len(scores))
    softmax_sums(scores, slope * best, None, slope=slope, confidence=confidence, n_jobs=n_jobs)
    stakes = confidence if weights is None else confidence * weights

    def cost(offsets: Floats) -> float:
        chosen = predict_codes(scores, offsets, n_jobs)
        rows = np.flatnonzero(chosen != likeliest)
        new, old = chosen[rows], likeliest[rows]
        gaps = (scores[rows, new] + best[new]) - (scores[rows, old] + best[old])
        return float(-np.expm1(slope * gaps) @ stakes[rows])

    errors += cost(own)
    if cost(goal) <= errors:
        return goal, False
    # Along this line each row only ever moves to less likely classes, so the cost only rises.
    near, far = best, goal
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        near, far = (middle, far) if cost(middle) <= errors else (near, middle)
    return near, True


def _is_better(
    scores: Scores,
    codes: Integers,
    weights: Floats | None,
    offsets: Floats,
    others: Floats,
    n_jobs: int | None,
) -> bool:
    """Say whether `offsets` make fewer errors than `others`, by two standard errors."""
    right, also_right = (predict_codes(scores, b, n_jobs) == codes for b in (offsets, others))
    gains = np.subtract(right, also_right, dtype=np.float64) * (1 if weights is None else weights)
    return bool(gains.sum() > 2 * np.linalg.norm(gains))


def tune_offsets(
    scores: Scores,
    codes: Integers,
    weights: Floats | None = None,
    *,
    shares: Floats | None = None,
    max_accuracy_loss: float | None = 0.005,
    n_jobs: int | None = None,
) -> tuple[Floats, bool]:
    """Calibrate and aim, with no guard. Return the offsets, and whether the budget binds."""
    aimed = aim(
        scores,
        codes,
        weights,
        calibration=calibrate(scores, codes, weights, n_jobs=n_jobs),
        shares=shares,
        max_accuracy_loss=max_accuracy_loss,
        n_jobs=n_jobs,
    )
    return aimed.offsets, aimed.budget_binds


def check_shares(shares: Any, classes: NDArray[Any]) -> Floats:
    """Return a mapping from label to share, or an array in the order of `classes`, as floats."""
    labels = classes.tolist()
    if hasattr(shares, "keys"):
        given = dict(shares.items())
        if unknown := list(given.keys() - set(labels)):
            raise ValueError(
                f"shares names unknown classes, {listed(unknown)}; the classes are {listed(labels)}"
            )
        if missing := [label for label in labels if label not in given]:
            raise ValueError(
                f"shares leaves out {listed(missing)}. Give every class a share, or 0."
            )
        shares = [given[label] for label in labels]
    try:
        values = np.array(shares, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"shares must be numbers, one a class; got {shares!r}.") from None
    if values.shape != (len(labels),):
        raise ValueError(
            f"shares must have one number for each of {len(labels)} classes ({listed(labels)}), "
            f"but has shape {values.shape}."
        )
    if not (values >= 0).all():
        raise ValueError("shares must not be negative or NaN.")
    if abs(values.sum() - 1) > 1e-3 + 1e-9:  # 0.333 three times will do
        raise ValueError(f"shares must sum to 1, but sum to {values.sum():.6g}.")
    return values / values.sum()
