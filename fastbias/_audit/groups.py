"""Each sensitive group's figures, and any gap between them that is more than sampling error."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from .._core.held_out import HeldOut
from .._core.intervals import LEVEL, BiasEstimate, unit_correlation
from .._utils.aliases import Floats, Integers, Mask
from .._utils.folds import take_rows
from .._utils.target import Target
from .figures import GroupFigures, quoted

_NEGLIGIBLE = 0.01  # a smaller gap is not worth a sentence, however sure


@dataclass(frozen=True)
class Gap:
    """A `measure` that is `high` in one sensitive group and `low` in another."""

    measure: str
    high_group: Any
    high: float
    low_group: Any
    low: float

    def __str__(self) -> str:
        form = "+z.1%" if self.measure.startswith("bias") else ".1%"
        return (
            f"The groups differ: the {self.measure} is {self.high:{form}} in "
            f"{quoted(self.high_group)} and {self.low:{form}} in {quoted(self.low_group)}."
        )


class Comparison(NamedTuple):
    by_group: tuple[GroupFigures, ...] = ()
    gap: Gap | None = None
    group_report: Any = None


def check_sensitive_features(sensitive_features: Any, **columns: Any) -> None:
    """Refuse groups that do not match the other arguments' rows, before any model is fitted."""
    if sensitive_features is not None:
        from ..fairness._groups import encode_groups

        encode_groups(sensitive_features, **columns)


def compare_groups(
    held_out: HeldOut, sensitive_features: Any, correlation: float, stands_for: Floats | None
) -> Comparison:
    """Compare the groups. The two arrays have a value for every row, audited or not."""
    from ..fairness import group_report
    from ..fairness._groups import encode_groups

    held_out = held_out.take(np.unique(held_out.rows, return_index=True)[1])
    features = take_rows(sensitive_features, held_out.rows)
    groups = encode_groups(features)
    report = None
    if held_out.is_binary:
        report = group_report(
            held_out.target.labels,
            held_out.classes[held_out.predicted],
            sensitive_features=features,
            pos_label=held_out.classes.tolist()[1],
            sample_weight=held_out.target.weights,
        )
    names = groups.index.tolist()
    sizes = np.bincount(groups.codes, take_rows(stands_for, held_out.rows)).round().astype(np.intp)
    estimate = BiasEstimate.of(held_out, correlation, groups.codes)
    columns = sizes, estimate.bias, *estimate.interval(), estimate.confusion.accuracy
    by_group = tuple(
        GroupFigures(name, size, bias, (low, high), accuracy)
        for name, size, bias, low, high, accuracy in zip(
            names, *(column.tolist() for column in columns), strict=True
        )
    )
    return Comparison(by_group, find_gap(held_out, names, groups.codes, correlation), report)


def find_gap(
    held_out: HeldOut, names: list[Any], codes: Integers, correlation: float
) -> Gap | None:
    """Return a gap in bias, or else in a rate of error, allowing for the number of tests."""
    right = held_out.is_right
    correlation = max(correlation, unit_correlation(right.astype(np.float64), held_out.units))
    # Each measure is a bias: a rate of error is that of the rows whose truth is taken as 0.
    no_errors = Target(np.arange(2), np.zeros_like(codes), held_out.target.weights)
    mistakes = replace(held_out, target=no_errors, predicted=(~right).astype(np.intp), scores=None)
    every_row = np.ones(len(codes), dtype=bool)
    tests: list[tuple[list[str], HeldOut, Mask]]
    if held_out.is_binary:
        tests = [
            (["bias"], held_out, every_row),
            (["false positive rate"], mistakes, ~held_out.target.positive),
            (["false negative rate"], mistakes, held_out.target.positive),
        ]
    else:
        biases = [f"bias of class {quoted(label)}" for label in held_out.classes.tolist()]
        tests = [(biases, held_out, every_row)]
    tests.append((["error rate"], mistakes, every_row))
    for measures, measured, rows in tests:
        present, parts = np.unique(codes[rows], return_inverse=True)
        if len(present) < 2:
            continue
        estimate = BiasEstimate.of(
            measured if rows is every_row else measured.take(rows), correlation, parts
        )
        means, z = (values[:, -len(measures) :] for values in _against_the_rest(estimate))
        column = np.abs(z).max(axis=0).argmax()
        high, low = z[:, column].argmax(), z[:, column].argmin()
        sure = np.abs(z).max() > -ndtri((1 - LEVEL) / 2 / len(tests) / z.size)
        most, least = means[[high, low], column].tolist()
        if sure and most - least > _NEGLIGIBLE:
            return Gap(measures[column], names[present[high]], most, names[present[low]], least)
    return None


def _against_the_rest(estimate: BiasEstimate) -> tuple[Floats, Floats]:
    """Return each group's biases, and how many standard errors they lie from the other rows'."""
    rest = estimate.rest()
    # A small group with no errors shows no variance, so it takes that of the rest.
    variance = np.maximum(estimate.class_variances, rest.class_variances)
    sizes = estimate.effective_rows[:, None], rest.effective_rows[:, None]
    squared_error = sum((variance + 1 / n) / n for n in sizes)
    biases = estimate.confusion.class_bias
    return biases, (biases - rest.confusion.class_bias) / np.sqrt(squared_error)
