"""audit_predictions: from logged predictions or scores to a Report."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._shares.inputs import are_probabilities, check_scores
from .._shares.softmax import Scores
from .._utils.folds import group_codes
from .._utils.labels import as_labels, as_weights, distinct_labels
from .evidence import Evidence
from .outcomes import Outcomes, audited_classes, check_columns, in_order, places
from .report import Report, make_report, offset_settings


def audit_predictions(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    y_score: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sensitive_features: Any = None,
) -> Report:
    """Audit the predictions or scores of any model, on rows that it was not trained on.

    With no X to learn from, the verdict is never "unavoidable".

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_pred : array-like of shape (n_samples,), optional
        The predicted labels. By default, the class with the highest score; a single score predicts
        the positive class above 0.5 if all lie from 0 to 1, and otherwise above 0.
    y_score : array-like of shape (n_samples, n_classes) or (n_samples,), optional
        Logits or probabilities, from which offsets are priced. One column is the positive class's,
        or the second of `classes`.
    classes : array-like of shape (n_classes,), optional
        The label of each column of `y_score`. By default a DataFrame's columns, if they are the
        labels, and otherwise the sorted labels.
    pos_label : label, optional
        With two classes, the one whose bias is reported; by default the second when sorted.
    sample_weight : array-like of shape (n_samples,), optional
        How much each row counts in the figures.
    groups : array-like of shape (n_samples,), optional
        Rows with one value, such as a patient's, count for less in the intervals.
    sensitive_features : column, DataFrame or dict of columns, optional
        Report each group's figures, and any gap between them. Needs `fastbias[fairness]`.

    Returns
    -------
    Report
        The figures, the finding and the remedy.

    Examples
    --------
    >>> import fastbias as fb
    >>> report = fb.audit_predictions(list("abc") * 100, list("abcabb") * 50)
    >>> round(report.bias, 3), report.by_class[2].recall
    (0.167, 0.5)
    """
    if y_pred is None and y_score is None:
        raise ValueError("Pass y_pred, y_score or both.")
    truth = as_labels(y_true, "y_true")
    labels = None if y_pred is None else as_labels(y_pred, "y_pred")
    columns = {"y_true": y_true, "y_pred": y_pred, "y_score": y_score, "groups": groups}
    check_columns(sensitive_features, sample_weight, **columns)
    scores = None if y_score is None else check_scores(y_score)
    known = distinct_labels(truth if labels is None else labels)
    if scores is not None:
        seen = distinct_labels(truth, known)
        scored = _scored_classes(scores, seen, classes, getattr(y_score, "columns", ()))
        known = scored if labels is None else distinct_labels(scored, known)
    audited = audited_classes(truth, known, pos_label)
    ordered, own, probable = None, None, False
    if scores is not None:
        positive_only = scores.ndim == 1 and len(audited) == 2 and classes is None
        order = audited if positive_only else scored.tolist()
        probable = len(audited) == 2 and are_probabilities(scores)
        ordered, own = in_order(scores, order, audited, probable), _decide(scores, order)
    predicted = places(own if labels is None else labels, audited)  # type: ignore[arg-type]
    n = len(truth)
    outcomes = Outcomes(
        audited,
        places(truth, audited),
        predicted,
        as_weights(sample_weight, n),
        ordered,
        rows=np.arange(n),
        refits=np.zeros(n, dtype=np.intp),
        units=group_codes(groups, n),
    )
    outcomes = outcomes.with_weight()
    evidence = Evidence(outcomes.with_logs() if probable else outcomes)
    report = make_report("the predictions", evidence, sensitive_features)
    if report.remedy.action not in ("offsets", "accept") or not np.isin(truth, order).all():
        return report
    options = ["y_score", "y_true"]
    if order not in (distinct_labels(truth).tolist(), list(getattr(y_score, "columns", ()))):
        options.append("classes=classes" if classes is not None else f"classes={order!r}")
    options += offset_settings(report.remedy, evidence, same_rows=True)
    if labels is not None and (labels != own).any() and "guard=False" not in options:
        options.append("guard=False")  # it would judge the scores, and not these predictions
    options += ["sample_weight=sample_weight"] * (sample_weight is not None)
    code = f"fb.fit_offsets({', '.join(options)})"
    return replace(report, remedy=replace(report.remedy, code=code))


def _scored_classes(scores: Scores, seen: NDArray[Any], given: Any, names: Any) -> NDArray[Any]:
    """Return the label of each column of scores."""
    if given is not None:
        classes = as_labels(given, "classes")
        if len(distinct_labels(classes)) < len(classes):
            raise ValueError("classes names a label twice.")
        return classes
    by_text = {str(name): name for name in names} | {str(s): s for s in seen.tolist()}
    if scores.ndim == 2 and len(by_text) == len(names):
        return np.array([by_text[str(name)] for name in names])
    k = scores.shape[1] if scores.ndim == 2 else 2
    if len(seen) < k and seen.dtype.kind in "iu" and 0 <= seen[0] <= seen[-1] < k:
        return np.arange(k)
    if len(seen) != k:
        raise ValueError(
            f"y_score has shape {scores.shape}, but there are {len(seen)} labels. Give it a column "
            "for each class, and name the columns with classes."
        )
    return seen


def _decide(scores: Scores, classes: list[Any]) -> NDArray[Any]:
    if scores.ndim == 2:
        return np.array(classes)[scores.argmax(axis=1)]
    threshold = 0.5 if are_probabilities(scores) else 0
    return np.array(classes)[(scores > threshold).astype(np.intp)]
