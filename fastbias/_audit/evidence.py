"""The measurements that a verdict may call for, each taken once and only if it does."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .baseline import Baseline
from .errors import Errors, bias_correlation
from .figures import ClassFigures
from .outcomes import Outcomes
from .overlap import Overlap, own_curves
from .price import BUDGET, Price, price_offsets
from .roc import RocCurve


@dataclass
class Evidence:
    """The `outcomes`, and what is known of the model and of X.

    `maybe_seen` says that the model may have been trained on these rows, and `unconstrained` is
    its bias and accuracy without its fairness constraint, if it has one.
    """

    outcomes: Outcomes
    baseline: Baseline | None = None
    maybe_seen: bool = False
    unconstrained: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        self.correlation = bias_correlation(self.outcomes)
        self.errors = errors = Errors.of(self.outcomes, self.correlation)
        self.confusion = counts = errors.confusion.pooled()
        self.bias, self.accuracy = float(errors.bias[0]), float(counts.accuracy)
        (low,), (high,) = errors.interval()
        self.interval = float(low), float(high)
        self.effective_rows = float(errors.effective_rows[0])
        self.shares, self.predicted_shares = counts.true_shares, counts.predicted_shares
        self.chance = float(self.shares @ self.predicted_shares)
        self.trees: list[RocCurve] = []

    @cached_property
    def by_class(self) -> tuple[ClassFigures, ...]:
        counts, ((low,), (high,)) = self.confusion, self.errors.class_intervals()
        ratios = self.predicted_shares / np.where(self.shares > 0, self.shares, np.nan)
        table = [self.shares, self.predicted_shares, counts.class_bias]
        table += [low, high, ratios, counts.recall, counts.precision]
        return tuple(
            ClassFigures(label, true, predicted, bias, (low, high), *map(_defined, rates))
            for label, (true, predicted, bias, low, high, *rates) in zip(
                self.outcomes.classes, np.transpose(table).tolist(), strict=True
            )
        )

    @cached_property
    def refits(self) -> Errors:
        if not self.outcomes.refits.any():
            return self.errors
        parts = np.unique(self.outcomes.refits, return_inverse=True)[1]
        return Errors.of(self.outcomes, self.correlation, parts)

    @cached_property
    def price(self) -> Price | None:
        return price_offsets(self.outcomes, self.correlation, BUDGET)

    @cached_property
    def full_price(self) -> Price | None:
        return price_offsets(self.outcomes, self.correlation, None)

    @cached_property
    def own(self) -> list[RocCurve]:
        """The ROC curves of a two-class model's scores."""
        return own_curves(self.outcomes) if self.outcomes.binary else []

    @property
    def plain(self) -> list[RocCurve]:
        """The ROC curves of the plain models that have been asked."""
        return self.baseline.lines + self.trees if self.baseline else []

    def ask_trees(self) -> None:
        self.trees = self.baseline.trees if self.baseline else []

    @property
    def overlap(self) -> Overlap:
        """The two parts of a two-class bias, by whichever scores part the classes most."""
        distances = [self._own_distance, *(curve.distance() for curve in self.plain)]
        return Overlap(self.bias, float(self.shares[1]), max(distances))

    @cached_property
    def _own_distance(self) -> float:
        if self.own:
            return max(curve.distance() for curve in self.own)
        outcomes = self.outcomes
        decisions = outcomes.predicted.astype(np.float64)
        return RocCurve(decisions, outcomes.actual == 1, outcomes.weights).distance_at_cut()

    def skill(self, curves: list[RocCurve]) -> float:
        """Return by how many standard errors the best of these curves beats a random order."""
        best = max((curve.z_score() for curve in curves), default=0.0)
        return best / math.sqrt(self.errors.design_effect[0])

    @property
    def agreement(self) -> float:
        """By how many standard errors the accuracy beats that of the predictions, shuffled."""
        p, q, weights = self.shares, self.predicted_shares, self.outcomes.weights
        # Cohen's kappa under its null, with each class's rows as unequal as their weights are.
        squares = np.bincount(self.outcomes.actual, weights**2, len(p)) / (weights @ weights)
        variance = squares @ (q * (1 - 2 * p) + q @ p**2 - (q - self.chance) ** 2)
        if variance < 1e-12:
            return 0.0
        return (self.accuracy - self.chance) * math.sqrt(self.effective_rows / variance)


def _defined(rate: float) -> float | None:
    return None if math.isnan(rate) else rate
