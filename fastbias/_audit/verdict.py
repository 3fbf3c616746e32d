"""Weigh an audit's figures into a verdict, a finding and a remedy."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from .._shares.intervals import LEVEL
from ..theory import bayes_bias
from .errors import Errors
from .gaps import Gap
from .remedy import Remedy
from .roc import RocCurve

_NEGLIGIBLE = 0.02  # of the smaller class's share
_THEORY_SLACK = 0.25  # of the unavoidable bias, since real classes are not quite Gaussian
_SMALL_LOSS = 0.005  # of accuracy
_SURE = 3.0  # standard errors; held-out scores of noise stray further than a normal's


class Judgement(NamedTuple):
    verdict: str
    finding: str
    remedy: Remedy


@dataclass(frozen=True)
class Evidence:
    """`labels` ends with the positive class.

    The curves are those of the model's `decisions`, of its `own` scores, and of `plain` models'.
    `dropped` is the accuracy without a few features, if that removes the bias, and `unconstrained`
    the bias and accuracy without the model's fairness constraint, if it has one.
    """

    labels: tuple[Any, Any]
    errors: Errors
    prior: float
    decisions: RocCurve
    own: list[RocCurve]
    plain: list[RocCurve]
    out_of_fold: bool
    debiased: bool
    gap: Gap | None = None
    dropped: float | None = None
    unconstrained: tuple[float, float] | None = None

    @cached_property
    def distance(self) -> float:
        own = [curve.distance() for curve in self.own] or [self.decisions.distance_at_cut()]
        return max(own + [curve.distance() for curve in self.plain])

    @cached_property
    def bayes_bias(self) -> float:
        return float(bayes_bias(self.prior, self.distance))

    @property
    def unavoidable(self) -> float:
        return float(np.clip(self.bayes_bias, min(self.errors.bias, 0), max(self.errors.bias, 0)))

    @property
    def minority(self) -> float:
        return min(self.prior, 1 - self.prior)

    @property
    def excess(self) -> float:
        return abs(self.errors.bias - self.unavoidable)

    @property
    def retrain(self) -> Remedy:
        action = "more_training_rows" if self.debiased else "retrain"
        return Remedy(action, self.accuracy_of(self.plain))

    def accuracy_of(self, curves: list[RocCurve]) -> float | None:
        """Return the best accuracy that these scores give without the excess."""
        return max((c.accuracy(self.prior + self.unavoidable) for c in curves), default=None)

    def skill(self, curves: list[RocCurve]) -> float:
        """Return by how many standard errors the best of these curves beats guessing."""
        share = self.errors.effective_rows / self.errors.sizes.sum()
        return max((curve.z_score() for curve in curves), default=0.0) * math.sqrt(share)


def judge(evidence: Evidence) -> Judgement:
    """Return what the evidence shows, and what to do."""
    errors, negligible = evidence.errors, _NEGLIGIBLE * evidence.minority
    low, high = errors.interval()
    unbiased = low <= 0 <= high or abs(errors.bias) <= negligible
    if useless := _without_skill(evidence, unbiased):
        return useless
    if not evidence.out_of_fold and _looks_memorised(evidence):
        share = "all" if errors.accuracy == 1 else "nearly all"
        finding = f"The model gets {share} of these rows right"
        return Judgement("inconclusive", finding, Remedy("held_out_rows"))
    if evidence.unconstrained and (evidence.gap or not unbiased):
        bias, accuracy = evidence.unconstrained
        finding = (
            f"The price of the model's fairness constraint is a bias of {errors.bias:+.1%} and an "
            f"accuracy of {errors.accuracy:.1%}, against {bias:+.1%} and {accuracy:.1%} without it"
        )
        return Judgement("inconclusive", finding, Remedy("keep_constraint"))
    if errors.refits_disagree() and np.abs(errors.biases - errors.bias).mean() > negligible:
        finding = (
            f"The bias swings from {errors.biases.min():+.1%} to {errors.biases.max():+.1%} "
            "between refits, so no one fit can be trusted"
        )
        return Judgement("avoidable", finding, evidence.retrain)
    if unbiased:
        return _without_bias(evidence, low, high)
    lean = f"The model predicts class {evidence.labels[errors.bias > 0]!r} too often"
    noise = math.hypot((high - low) / 2, _theory_noise(evidence))
    if evidence.excess > max(noise, negligible, _THEORY_SLACK * abs(evidence.unavoidable)):
        return _with_excess(evidence, lean)
    if evidence.excess > abs(evidence.unavoidable):
        finding = f"{lean}, but these rows cannot show how much of that is avoidable"
        return Judgement("inconclusive", finding, Remedy("more_rows"))
    if not _confirmed(evidence):
        finding = f"{lean}, and no plain model could learn enough from X to show if it need not"
        return Judgement("inconclusive", finding, Remedy("better_features"))
    finding = f"{lean}, but so would the best classifier with classes this hard to tell apart"
    return Judgement("unavoidable", finding, Remedy("better_features"))


def _confirmed(evidence: Evidence) -> bool:
    """Say whether a plain model could read the rows, so that it is a second opinion."""
    return evidence.skill(evidence.plain) > _SURE


def _without_skill(evidence: Evidence, unbiased: bool) -> Judgement | None:
    accuracy, decided = evidence.errors.accuracy, evidence.skill([evidence.decisions])
    predicted = evidence.prior + evidence.errors.bias
    chance = evidence.prior * predicted + (1 - evidence.prior) * (1 - predicted)
    figures = f"than guessing, with an accuracy of {accuracy:.1%} against {chance:.1%}"
    if decided < -_SURE:
        return Judgement("inconclusive", f"The model does worse {figures}", Remedy("check_labels"))
    # Where a class is rare, even the best classifier may never predict it.
    if max(decided, evidence.skill(evidence.own)) > 2 or not (evidence.own or unbiased):
        return None
    finding = f"The model does no better {figures}"
    if evidence.skill(evidence.plain) > 2 + _SURE:
        verdict = "inconclusive" if unbiased else "avoidable"
        return Judgement(verdict, f"{finding}, though a plain model does", evidence.retrain)
    if evidence.errors.effective_rows * evidence.minority < 50:
        finding = f"These rows are too few to show that the model does better {figures}"
        return Judgement("inconclusive", finding, Remedy("more_rows")) if unbiased else None
    return Judgement("inconclusive", finding, Remedy("better_features"))


def _looks_memorised(evidence: Evidence) -> bool:
    """Say whether the model makes no errors, or very few where a plain model makes many."""
    errors, plain = 1 - evidence.errors.accuracy, evidence.accuracy_of(evidence.plain)
    return not errors or (errors < 0.02 and plain is not None and 1 - plain > 10 * errors)


def _theory_noise(evidence: Evidence) -> float:
    """Return how far the unavoidable bias could rise, as its prior and distance are estimates."""
    p, d, n = evidence.prior, evidence.distance, evidence.errors.effective_rows
    z, variance = ndtri((1 + LEVEL) / 2), p * (1 - p)
    step = z * math.copysign(math.sqrt(variance / n), evidence.errors.bias)
    by_prior = bayes_bias(np.clip(p + step, 0, 1), d)
    by_distance = bayes_bias(p, max(d - z / math.sqrt(n * variance), 0))
    rises = np.sign(step) * (np.array([by_prior, by_distance]) - evidence.unavoidable)
    return math.hypot(*rises.clip(min=0))


def _without_bias(evidence: Evidence, low: float, high: float) -> Judgement:
    if evidence.gap:
        finding = "These rows show no bias overall, but the model does not treat groups alike"
        return Judgement("inconclusive", finding, Remedy("group_thresholds"))
    if max(-low, high) > min(evidence.minority, 0.25) / 2:
        finding = (
            f"These rows are too few to tell, as the bias may be anywhere from {low:+.1%} to "
            f"{high:+.1%}"
        )
        return Judgement("inconclusive", finding, Remedy("more_rows"))
    return Judgement("absent", "These rows show no bias worth removing", Remedy("keep"))


def _with_excess(evidence: Evidence, lean: str) -> Judgement:
    """Proposition 1 assumes Gaussian classes, so check on the rows that the excess can go."""
    accuracy, excess = evidence.errors.accuracy, evidence.excess
    moved, retrain = evidence.accuracy_of(evidence.own), evidence.retrain
    # One standard error of flipping that many rows, or a loss that is small beside the gain.
    slack = max(math.sqrt(excess / evidence.errors.effective_rows), min(_SMALL_LOSS, excess / 10))
    best = max((a for a in (moved, retrain.accuracy) if a is not None), default=None)
    if best is None:
        finding = f"{lean}, and without its scores the price of removing that is unknown"
        return Judgement("inconclusive", finding, Remedy("offsets"))
    if best < accuracy - slack:
        finding = (
            f"{lean}, but removing the excess would lower accuracy from {accuracy:.1%} to about "
            f"{best:.1%}"
        )
        verdict = "unavoidable" if _confirmed(evidence) else "inconclusive"
        return Judgement(verdict, finding, Remedy("accept", best))
    enough = max(best, accuracy) - slack
    if evidence.dropped is not None and evidence.dropped > max(enough, moved or 0):
        remedy = Remedy("drop_features", evidence.dropped)
    else:
        remedy = Remedy("offsets", moved) if moved is not None and moved >= enough else retrain
    return Judgement(
        "avoidable", f"{lean}, and {100 * excess:.1f} points of that look avoidable", remedy
    )
