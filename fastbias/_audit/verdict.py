"""Weigh an audit's evidence into a verdict, a finding and a remedy."""

import math
from typing import NamedTuple

import numpy as np

from .errors import refits_disagree
from .evidence import Evidence
from .figures import quoted
from .groups import Gap
from .price import BUDGET
from .remedy import Remedy

_NEGLIGIBLE = 0.02  # of a class's share, or of the other classes' if that is less
_THEORY_SLACK = 0.25  # of the unavoidable bias, since real classes are not quite Gaussian
_SURE = 3.0  # standard errors; held-out scores of noise stray further than a normal's
_WORTH_RETRAINING = 0.02  # of accuracy
_WORTH_MOVING = 2 / 3  # of the bias, at most, may remain


class Judgement(NamedTuple):
    verdict: str
    finding: str
    remedy: Remedy


def judge(evidence: Evidence, gap: Gap | None) -> Judgement:
    """Return what the evidence shows, and what to do."""
    negligible = _NEGLIGIBLE * np.minimum(evidence.shares, 1 - evidence.shares)
    clear = evidence.errors.clear_biases()[0] != 0
    biased = bool((clear & (np.abs(evidence.confusion.class_bias) > negligible)).any())
    biased |= not evidence.outcomes.binary and evidence.interval[0] > _NEGLIGIBLE / 2
    verdict, finding, remedy = (
        _without_skill(evidence, biased)
        or _memorised(evidence)
        or (_constrained(evidence) if biased or gap else None)
        or _unstable(evidence, float(negligible.max()))
        or (_with_bias(evidence) if biased else _without_bias(evidence, gap))
    )
    return Judgement(verdict, f"{finding} {gap}" if gap else finding, remedy)


def _without_skill(evidence: Evidence, biased: bool) -> Judgement | None:
    figures = f"than guessing: its accuracy is {evidence.accuracy:.1%}, "
    figures += f"against {evidence.chance:.1%} by chance."
    if evidence.agreement < -_SURE:
        finding = f"The model does worse {figures}"
        return Judgement("inconclusive", finding, Remedy.of("check_labels"))
    if evidence.agreement > 2 or evidence.skill(evidence.own) > 2:
        return None
    # A model may favour one class so much that its predictions hide what it knows.
    if biased and not evidence.own:
        price = evidence.price
        if price is None or price.accuracy > evidence.shares.max() + 2 * price.noise:
            return None
    finding = f"The model does no better {figures}"
    evidence.ask_trees()
    if evidence.skill(evidence.plain) > 2 + _SURE:
        finding += " A plain model of the same rows does."
        return Judgement("avoidable" if biased else "inconclusive", finding, _retrain(evidence))
    if evidence.effective_rows * (1 - evidence.shares.max()) < 50:
        finding = f"These rows are too few to show that the model does better {figures}"
        return None if biased else Judgement("inconclusive", finding, Remedy.of("more_rows"))
    return Judgement("inconclusive", finding, Remedy.of("better_features"))


def _memorised(evidence: Evidence) -> Judgement | None:
    """Notice a model that hardly errs where plain models often do, or where any labels fit."""
    baseline, wrong = evidence.baseline, 1 - evidence.accuracy
    if not evidence.maybe_seen or baseline is None or wrong >= 0.02:
        return None
    n_rows, width = baseline.X.shape
    share = float(np.average(baseline.positive, weights=baseline.weights))

    limit = max(0.1 * min(share, 1 - share), 20 * (wrong + 0.5 / n_rows))

    def within_reach() -> bool:
        return 1 - max((curve.accuracy(share) for curve in evidence.plain), default=1) <= limit

    finding = f"The model gets {'nearly all' if wrong else 'all'} of these rows right, "
    if not wrong and 4 * len(evidence.outcomes.rows) <= width:
        finding += "as most models with so many features do on its training rows."
    elif within_reach():
        return None
    else:
        evidence.ask_trees()
        if within_reach():
            return None
        finding += "which a plain model cannot do on rows that it has not seen."
    return Judgement("inconclusive", finding, Remedy.of("held_out_rows"))


def _constrained(evidence: Evidence) -> Judgement | None:
    if evidence.unconstrained is None:
        return None
    bias, accuracy = evidence.unconstrained
    finding = (
        f"The price of the model's fairness constraint is a bias of {evidence.bias:+.1%} and an "
        f"accuracy of {evidence.accuracy:.1%}, against {bias:+.1%} and {accuracy:.1%} without it."
    )
    return Judgement("inconclusive", finding, Remedy.of("keep_constraint"))


def _unstable(evidence: Evidence, negligible: float) -> Judgement | None:
    if not evidence.outcomes.binary or not refits_disagree(evidence.errors, evidence.refits):
        return None
    biases = evidence.refits.bias
    if np.abs(biases - evidence.bias).mean() <= negligible:
        return None
    finding = (
        f"The bias swings from {biases.min():+.1%} to {biases.max():+.1%} between refits, so no "
        "one fit can be trusted."
    )
    return Judgement("avoidable", finding, Remedy.of("retrain"))


def _without_bias(evidence: Evidence, gap: Gap | None) -> Judgement:
    if gap:
        finding = "These rows show no bias overall."
        return Judgement("inconclusive", finding, Remedy.of("group_thresholds"))
    low, high = evidence.interval
    reach = max(-low, high) if evidence.outcomes.binary else high - evidence.bias / 2
    if reach > min(1 - evidence.shares.max(), 0.25) / 2:
        sign = "+" if evidence.outcomes.binary else ""
        finding = (
            f"These rows are too few to tell: the bias may be anywhere from {low:{sign}.1%} to "
            f"{high:{sign}.1%}."
        )
        return Judgement("inconclusive", finding, Remedy.of("more_rows"))
    finding = f"These rows show no bias worth removing.{_missed(evidence)}"
    return Judgement("absent", finding, Remedy.of("keep"))


def _missed(evidence: Evidence) -> str:
    """Name the class that is missed most, if it mostly is: shares and accuracy can hide that."""
    # The recall must lie two standard errors below a half.
    missed = {
        c.label: 1 - c.recall
        for c in evidence.by_class
        if c.recall is not None
        and (0.5 - c.recall) * math.sqrt(c.true_share * evidence.effective_rows) > 1
    }
    if not missed:
        return ""
    worst = max(missed, key=missed.__getitem__)
    return f" It misses {missed[worst]:.0%} of the rows of class {quoted(worst)}."


def _lean(evidence: Evidence) -> str:
    """Name the positive class, or of many, one that is surely predicted too often or too seldom."""
    clear, biases = evidence.errors.clear_biases()[0], evidence.confusion.class_bias
    place = clear.argmin() if clear.max() <= 0 and clear.any() else np.lexsort((biases, clear))[-1]
    named = evidence.by_class[1 if evidence.outcomes.binary else place]
    seldom = named.bias < 0
    return (
        f"The model predicts class {quoted(named.label)} too {'seldom' if seldom else 'often'}: "
        f"for {named.predicted_share:.1%} of the rows, where {named.true_share:.1%} have it."
    )


def _with_bias(evidence: Evidence) -> Judgement:
    finding = _lean(evidence) + _missed(evidence)
    verdict = _by_overlap(evidence) if evidence.outcomes.binary else "inconclusive"
    if verdict == "unavoidable":
        evidence.ask_trees()
        verdict = _by_overlap(evidence)
    price = evidence.price
    if verdict == "avoidable" and (plain := evidence.overlap.accuracy(evidence.plain)) is not None:
        noise = math.sqrt(plain * (1 - plain) / evidence.effective_rows)
        own = max(price.accuracy, evidence.accuracy) if price else evidence.accuracy
        if price is None or plain > own + max(_WORTH_RETRAINING, 2 * noise):
            finding += f" A plain model of these rows reaches {plain:.1%} accuracy with less bias."
            return Judgement(verdict, finding, _retrain(evidence))
    if verdict == "unavoidable":
        finding += (
            " Plain models agree that the classes overlap so much that even the most "
            "accurate rule leans that way."
        )
    return _priced(evidence, verdict, finding)


def _priced(evidence: Evidence, verdict: str, finding: str) -> Judgement:
    """Advise offsets if they are cheap and help, and otherwise say why not."""
    price, size = evidence.price, abs(evidence.bias)
    if price is None:
        lacking = "scores" if evidence.outcomes.scores is None else "more_rows"
        action = "better_features" if verdict == "unavoidable" else lacking
        return Judgement(verdict, finding, Remedy.of(action))
    doubt = price.noise * (1 if verdict == "unavoidable" else 2)
    cheap = price.accuracy > evidence.accuracy - BUDGET - doubt
    helps = price.systematic < _WORTH_MOVING * size or verdict == "avoidable"
    if cheap and helps and abs(price.bias) < size:
        verdict = "unavoidable" if verdict == "unavoidable" else "avoidable"
        return Judgement(verdict, finding, Remedy.of("offsets", price.bias, price.accuracy))
    full = evidence.full_price
    if full is None or full.systematic >= _WORTH_MOVING * size:
        finding += " Offsets tuned on these rows would not remove that."
        action = "better_features" if verdict == "unavoidable" else "retrain"
        return Judgement(verdict, finding, Remedy.of(action))
    if abs(full.bias) >= size or full.accuracy >= evidence.accuracy:
        finding += " These rows are too few to show what offsets would do."
        return Judgement("inconclusive", finding, Remedy.of("more_rows"))
    return Judgement(verdict, finding, Remedy.of("accept", full.bias, full.accuracy))


def _by_overlap(evidence: Evidence) -> str:
    """Return the verdict of Proposition 1, checked on the rows as it assumes Gaussian classes."""
    overlap, (low, high), n = evidence.overlap, evidence.interval, evidence.effective_rows
    excess, unavoidable = abs(overlap.excess), abs(overlap.unavoidable)
    noise = math.hypot((high - low) / 2, overlap.noise(n))
    if excess > max(noise, _NEGLIGIBLE * evidence.shares.min(), _THEORY_SLACK * unavoidable):
        best = overlap.accuracy(evidence.own + evidence.plain)
        # One standard error of flipping that many rows, or a loss that is small beside the gain.
        slack = max(math.sqrt(excess / n), min(BUDGET, excess / 10))
        if best is not None and best >= evidence.accuracy - slack:
            return "avoidable"
    elif excess > unavoidable:
        return "inconclusive"
    # The model's own word is not enough, and a plain model that learnt nothing adds none.
    return "unavoidable" if evidence.skill(evidence.plain) > _SURE else "inconclusive"


def _retrain(evidence: Evidence) -> Remedy:
    lines = max((c.area for c in evidence.plain if c not in evidence.trees), default=0.5)
    curved = any(curve.area > lines + _WORTH_RETRAINING for curve in evidence.trees)
    return Remedy.of("nonlinear" if curved else "retrain")
