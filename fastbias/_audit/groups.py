"""Each sensitive group's figures, and any gap between them that is more than sampling error."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from .._shares.intervals import LEVEL
from .._utils.aliases import Floats, Integers
from .._utils.folds import take_rows
from .errors import Errors, unit_correlation
from .figures import GroupFigures, quoted
from .outcomes import Outcomes

_NEGLIGIBLE = 0.01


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


def compare_groups(outcomes: Outcomes, sensitive_features: Any, correlation: float) -> Comparison:
    """Compare the groups. `sensitive_features` has a value for every row, audited or not."""
    from ..fairness import group_report
    from ..fairness._groups import encode_groups

    outcomes = outcomes.take(np.unique(outcomes.rows, return_index=True)[1])
    features = take_rows(sensitive_features, outcomes.rows)
    groups, report = encode_groups(features), None
    if outcomes.binary:
        labels = np.array(outcomes.classes)
        report = group_report(
            labels[outcomes.actual],
            labels[outcomes.predicted],
            sensitive_features=features,
            pos_label=outcomes.classes[1],
            sample_weight=outcomes.target.weights,
        )
    names, errors = groups.index.tolist(), Errors.of(outcomes, correlation, groups.codes)
    columns = np.bincount(groups.codes), errors.bias, *errors.interval(), errors.confusion.accuracy
    by_group = tuple(
        GroupFigures(name, size, bias, (low, high), accuracy)
        for name, size, bias, low, high, accuracy in zip(
            names, *(column.tolist() for column in columns), strict=True
        )
    )
    return Comparison(by_group, find_gap(outcomes, names, groups.codes, correlation), report)


def find_gap(
    outcomes: Outcomes, names: list[Any], codes: Integers, correlation: float
) -> Gap | None:
    """Return a gap in bias, or else in a rate of error, allowing for the number of tests."""
    right = (outcomes.actual == outcomes.predicted).astype(np.float64)
    correlation = max(correlation, unit_correlation(right, outcomes.units))
    # Each measure is a bias: a rate of error is that of the rows whose truth is taken as 0.
    wrong = (right == 0).astype(np.intp)
    mistakes = replace(outcomes, classes=[0, 1], actual=np.zeros_like(codes), predicted=wrong)
    tests: list[tuple[list[str], Outcomes, Any]]
    if outcomes.binary:
        tests = [
            (["bias"], outcomes, slice(None)),
            (["false positive rate"], mistakes, outcomes.actual == 0),
            (["false negative rate"], mistakes, outcomes.actual == 1),
        ]
    else:
        tests = [([f"bias of class {quoted(c)}" for c in outcomes.classes], outcomes, slice(None))]
    tests.append((["error rate"], mistakes, slice(None)))
    for measures, measured, rows in tests:
        present, parts = np.unique(codes[rows], return_inverse=True)
        if len(present) < 2:
            continue
        errors = Errors.of(measured.take(rows), correlation, parts)
        means, z = (values[:, -len(measures) :] for values in _against_the_rest(errors))
        column = np.abs(z).max(axis=0).argmax()
        high, low = z[:, column].argmax(), z[:, column].argmin()
        sure = np.abs(z).max() > -ndtri((1 - LEVEL) / 2 / len(tests) / z.size)
        most, least = means[[high, low], column].tolist()
        if sure and most - least > _NEGLIGIBLE:
            return Gap(measures[column], names[present[high]], most, names[present[low]], least)
    return None


def _against_the_rest(errors: Errors) -> tuple[Floats, Floats]:
    """Return each group's biases, and how many standard errors they lie from the other rows'."""
    rest = errors.rest()
    # A small group with no errors shows no variance, so it takes that of the rest.
    variance = np.maximum(errors.class_variances, rest.class_variances)
    sizes = errors.effective_rows[:, None], rest.effective_rows[:, None]
    squared_error = sum((variance + 1 / n) / n for n in sizes)
    biases = errors.confusion.class_bias
    return biases, (biases - rest.confusion.class_bias) / np.sqrt(squared_error)
