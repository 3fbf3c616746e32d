"""The labels and predictions that an audit weighs, however they were obtained."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._shares.calibration import as_counts, best_floor, log_scores
from .._shares.softmax import Scores, as_columns, as_margins
from .._utils.aliases import Floats, Integers
from .._utils.folds import deal_folds
from .._utils.labels import check_aligned, distinct_labels, positive_label
from .._utils.target import Target, encode
from .._utils.text import listed


@dataclass(frozen=True)
class Outcomes:
    """One entry for each prediction. Repeated folds predict a row more than once.

    `actual` and `predicted` are places in `classes`, of which the second of two is the positive
    one. `scores` has a column a class, or for two classes is the positive one's margin. `rows` and
    `refits` number the row and the model, and entries with one value in `units` may err together.
    """

    classes: list[Any]
    actual: Integers
    predicted: Integers
    weights: Floats
    scores: Scores | None
    rows: Integers
    refits: Integers
    units: Integers

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def target(self) -> Target:
        weights = self.weights if np.ptp(self.weights) else None
        return Target(np.array(self.classes), self.actual, weights)

    def take(self, entries: NDArray[Any]) -> "Outcomes":
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        columns: dict[str, Any] = {
            name: value[entries] for name, value in values.items() if isinstance(value, np.ndarray)
        }
        return replace(self, **columns)

    def with_logs(self) -> "Outcomes":
        """Return these outcomes with their probabilities as the logs that offsets are added to."""
        assert self.scores is not None
        floor = best_floor(self.scores, self.actual, as_counts(self.target.weights))
        logs = log_scores(self.scores, floor)
        if logs.ndim == 2:
            logs[:, ~self.scores.any(axis=0)] = -np.inf
        return replace(self, scores=logs)

    def with_weight(self) -> "Outcomes":
        """Return the entries that have any weight, with weights whose mean is 1."""
        kept = self if self.weights.all() else self.take(self.weights > 0)
        if not len(kept.actual) or (kept.actual == kept.actual[0]).all():
            raise ValueError("The rows to audit hold only one class, and it takes at least two.")
        weights = kept.weights / kept.weights.max()
        return replace(kept, weights=weights / weights.mean())


def folds_of(codes: NDArray[Any], units: Integers, n_folds: int) -> Integers | None:
    """Deal the units into folds, the same way every time, if two classes have two units each."""
    sizes, groups = np.bincount(units), None
    owners = codes
    if sizes.max() > 1:
        groups, k = (np.cumsum(sizes > 0) - 1)[units], int(codes.max()) + 1
        owners = np.unique(groups * k + codes) % k
    if np.count_nonzero(np.bincount(owners) > 1) < 2:
        return None
    return deal_folds(codes, groups, n_folds, np.random.default_rng(0))


def check_columns(sensitive_features: Any, sample_weight: Any, **columns: Any) -> None:
    """Refuse arguments whose rows do not match, before any model is fitted."""
    columns["sample_weight"] = sample_weight if np.ndim(sample_weight) else None
    check_aligned(**columns)
    if sensitive_features is not None:
        from ..fairness._groups import encode_groups

        encode_groups(sensitive_features, **columns)


def audited_classes(actual: NDArray[Any], predicted: NDArray[Any], pos_label: Any) -> list[Any]:
    """Return the labels that occur or can be predicted: sorted, but with `pos_label` second."""
    actual = distinct_labels(actual)
    ours, theirs = set(actual.tolist()), set(predicted.tolist())
    if ours - theirs and theirs - ours and len(ours & theirs) < 2:
        raise ValueError(
            f"The labels are [{listed(actual)}], but the model predicts [{listed(predicted)}]."
        )
    classes = sorted(ours | theirs)
    if len(classes) > 2 and pos_label is not None:
        raise ValueError(
            f"pos_label is for two classes, but there are {len(classes)}. Leave it out, and read "
            "that class's figures from the report's by_class."
        )
    return classes if positive_label(np.array(classes), pos_label) == classes[-1] else classes[::-1]


def places(labels: NDArray[Any], classes: list[Any]) -> Integers:
    """Return each label's place in `classes`."""
    return encode(labels, np.array(classes), "the predictions")


def in_order(scores: Scores, columns: list[Any], classes: list[Any], probable: bool) -> Scores:
    """Return the scores of `columns` as those of `classes`, of which some may have none.

    `probable` says that they are probabilities. One score a row is the second column's.
    """
    if (scores.shape[1:] or (2,)) != (len(columns),):
        raise ValueError(
            f"The scores have shape {scores.shape}, but need a column for each of the "
            f"{len(columns)} classes: {listed(columns)}."
        )
    if scores.ndim == 1:
        if not probable and len(classes) == 2:
            return scores if columns == classes else -scores
        scores = np.column_stack([1 - scores, scores]) if probable else as_columns(scores)
    if columns != classes:
        scores, given = np.full((len(scores), len(classes)), 0.0 if probable else -np.inf), scores
        scores[:, places(np.array(columns), classes)] = given
    return as_margins(scores) if len(classes) == 2 and not probable else scores
