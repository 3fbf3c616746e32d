"""Weigh an audit's figures, and say in one sentence what to do."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..theory import bayes_bias
from .counts import LEVEL, Counts, adjusted_wald

_NEGLIGIBLE = 0.02  # of the smaller class's share
_THEORY_SLACK = 0.25  # of the unavoidable bias, since real classes are not quite Gaussian
_SMALL_LOSS = 0.005  # of accuracy


@dataclass(frozen=True)
class Evidence:
    """`moved` and `retrained` are accuracies without the excess, where they can be measured.

    The first moves the model's own threshold, and the second that of a plain linear model.
    `labels` ends with the positive class.
    """

    model: str
    labels: tuple[Any, Any]
    counts: Counts
    prior: float
    distance: float
    unavoidable: float
    moved: float | None
    retrained: float | None
    out_of_fold: bool
    skewed_group: str | None

    @property
    def minority(self) -> float:
        return min(self.prior, 1 - self.prior)

    @property
    def excess(self) -> float:
        return abs(self.counts.bias - self.unavoidable)

    @property
    def retrain(self) -> str:
        if self.model == "DebiasedClassifier":
            return "train it on more rows like these"
        return "train a DebiasedClassifier instead"

    @property
    def get_rows(self) -> str:
        return "audit more rows" + ("" if self.out_of_fold else ", or all of them with cv=5")


def advise(evidence: Evidence) -> tuple[str, str]:
    """Return a verdict, and a sentence of advice."""
    counts, negligible = evidence.counts, _NEGLIGIBLE * evidence.minority
    if not evidence.out_of_fold and _looks_memorised(evidence):
        share = "all" if counts.accuracy == 1 else "nearly all"
        return "inconclusive", (
            f"The model gets {share} of these rows right: if they were held out, it has little "
            "bias, but if it was trained on them, audit it on held-out rows or with cv=5."
        )
    if counts.refits_disagree() and np.abs(counts.biases - counts.bias).mean() > negligible:
        return "avoidable", (
            f"The bias swings from {counts.biases.min():+.1%} to {counts.biases.max():+.1%} "
            f"between refits, so no one fit can be trusted: {evidence.retrain}."
        )
    low, high = counts.interval()
    if low <= 0 <= high or abs(counts.bias) <= negligible:
        return _without_bias(evidence, low, high)
    lean = f"The model predicts class {evidence.labels[counts.bias > 0]!r} too often"
    noise = math.hypot((high - low) / 2, _theory_noise(evidence))
    if evidence.excess > max(noise, negligible, _THEORY_SLACK * abs(evidence.unavoidable)):
        return _with_excess(evidence, lean)
    if evidence.excess > abs(evidence.unavoidable):
        return "inconclusive", (
            f"{lean}, but these rows cannot show how much of that is avoidable: "
            f"{evidence.get_rows}."
        )
    return "unavoidable", (
        f"{lean}, but so would the best classifier with classes this hard to tell apart: leave "
        "its threshold alone, and look for more informative features."
    )


def _looks_memorised(evidence: Evidence) -> bool:
    """Say whether the model makes no errors, or very few where a plain model makes many."""
    counts, plain = evidence.counts, evidence.retrained
    errors = 1 - counts.accuracy
    return not errors or (errors < 0.02 and plain is not None and 1 - plain > 10 * errors)


def _theory_noise(evidence: Evidence) -> float:
    """Return how far the unavoidable bias could rise, as its prior and distance are estimates."""
    p, d, n = evidence.prior, evidence.distance, evidence.counts.effective_rows
    z, variance = ndtri((1 + LEVEL) / 2), p * (1 - p)
    step = z * math.copysign(math.sqrt(variance / n), evidence.counts.bias)
    by_prior = bayes_bias(np.clip(p + step, 0, 1), d)
    by_distance = bayes_bias(p, max(d - z / math.sqrt(n * variance), 0))
    rises = np.sign(step) * (np.array([by_prior, by_distance]) - evidence.unavoidable)
    return math.hypot(*rises.clip(min=0))


def _without_bias(evidence: Evidence, low: float, high: float) -> tuple[str, str]:
    if evidence.skewed_group:
        return "inconclusive", (
            "These rows show no bias overall, but they do within the group "
            f"{evidence.skewed_group}: see its rates, and consider a threshold for each group."
        )
    if max(-low, high) > min(evidence.minority, 0.25) / 2:
        return "inconclusive", (
            f"These rows are too few to tell, as the bias may be anywhere from {low:+.1%} to "
            f"{high:+.1%}: {evidence.get_rows}."
        )
    proviso = "" if evidence.out_of_fold else ", provided that it was not trained on them"
    return "absent", f"These rows show no bias worth removing: keep the model as it is{proviso}."


def _with_excess(evidence: Evidence, lean: str) -> tuple[str, str]:
    """Proposition 1 assumes Gaussian classes, so check on the rows that the excess can go."""
    accuracy, excess = evidence.counts.accuracy, evidence.excess
    moved, retrained = evidence.moved, evidence.retrained
    # One standard error of flipping that many rows, or a loss that is small beside the gain.
    slack = max(math.sqrt(excess / evidence.counts.effective_rows), min(_SMALL_LOSS, excess / 10))
    best = max((a for a in (moved, retrained) if a is not None), default=None)
    if best is None:
        remedy = "try moving its threshold, and check the accuracy on held-out rows"
    elif best < accuracy - slack:
        return "unavoidable", (
            f"{lean}, by more than Proposition 1 explains, but removing that excess would lower "
            f"accuracy from {accuracy:.1%} to about {best:.1%}: leave its threshold alone, "
            "unless the bias matters more to you than accuracy."
        )
    elif moved is not None and moved >= max(best, accuracy) - slack:
        remedy = "move its threshold, choosing the new one on held-out rows"
    else:
        remedy = evidence.retrain
    return "avoidable", f"{lean}, and {100 * excess:.1f} points of that look avoidable: {remedy}."


def most_skewed_group(by_group: Any, inflation: float) -> str | None:
    """Return the group whose bias is the most evident, if it is, allowing for their number."""
    bias, accuracy, count = (
        by_group[name].to_numpy() for name in ("bias_amplification", "accuracy_score", "count")
    )
    centre, error = adjusted_wald(bias, 1 - accuracy, count / inflation)
    z = np.abs(centre / error) * (np.abs(bias) > _NEGLIGIBLE / 2)
    evident = z.max() > -ndtri((1 - LEVEL) / 2 / len(z))
    return repr(by_group.index.tolist()[z.argmax()]) if evident else None
