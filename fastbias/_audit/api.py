"""audit: from a model and its rows to a Report."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator

from .._base import is_frozen, split_model
from .._debiased import DebiasedClassifier
from .._shares.confusion import Confusion
from .._utils.folds import group_codes, held_out_units
from .._utils.labels import as_labels, as_weights, distinct_labels
from .._utils.matrix import check_matrix
from .._utils.refit import naming_dates
from .._utils.threads import check_n_jobs
from .baseline import Baseline
from .encoding import is_table
from .errors import systematic_interval
from .evidence import Evidence
from .linear import LinearModel
from .outcomes import Outcomes, audited_classes, check_columns, in_order, places
from .predictions import Data, Predictions, predict, predict_out_of_fold, refit
from .remedy import Remedy
from .report import Report, make_report, offset_settings


def audit(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    pos_label: Any = None,
    sensitive_features: Any = None,
    sample_weight: ArrayLike | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Report:
    """Measure a classifier's bias, and say what would remove it and at what price.

    Parameters
    ----------
    model : object
        Anything with `predict`, for any number of classes. It is never changed. Offsets are priced
        if it has `decision_function` or `predict_proba`.
    X : anything that the model takes
        Rows that the model was not trained on, unless `cv` is given.
    y : array-like of shape (n_samples,)
        The true labels.
    cv : int or splitter, optional
        Refit copies of the model, and predict each row out of fold. The model need not be fitted.
    groups : array-like of shape (n_samples,), optional
        Rows with one value, like exact copies of a row, stay in one fold and count for less in the
        intervals. A model whose `fit` takes groups is given them.
    pos_label : label, optional
        With two classes, the one whose bias is reported; by default the second when sorted.
    sensitive_features : column, DataFrame or dict of columns, optional
        Report each group's figures, and any gap between them. Needs `fastbias[fairness]`.
    sample_weight : array-like of shape (n_samples,), optional
        How much each row counts. With `cv`, a model whose `fit` takes weights is given them.
    random_state : int, RandomState or None
        Shuffles the folds.
    n_jobs : int, optional
        How many folds are fitted at once; by default one.

    Returns
    -------
    Report
        The figures, the finding and the remedy.

    Examples
    --------
    >>> import fastbias as fb
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = fb.datasets.make_asymmetric(2000, 5, 1, random_state=0)
    >>> report = fb.audit(LogisticRegression(class_weight={1: 9}), X, y, cv=5)
    >>> report.verdict, report.remedy.code
    ('avoidable', 'fb.OffsetClassifier(model).fit(X, y)')
    """
    _check_model(model, cv)
    check_n_jobs(n_jobs)
    truth = as_labels(y)
    if sparse.issparse(X):
        check_matrix(X)  # others crash on corrupt indices
    table = None if isinstance(X, dict) else X
    check_columns(sensitive_features, sample_weight, X=table, y=y, groups=groups)
    n, weights = len(truth), as_weights(sample_weight, len(truth))
    codes = None if groups is None else group_codes(groups, n)
    data = Data(X, truth, codes, None if sample_weight is None else weights, sensitive_features)
    with naming_dates(X):
        if cv is None:
            runs = [predict(model, data, np.arange(n))]
        else:
            runs = predict_out_of_fold(model, data, cv, random_state, n_jobs)
    pooled = _pool(runs, data, weights, pos_label)
    outcomes, wrappable = pooled.with_weight(), cv is not None or isinstance(model, BaseEstimator)
    probable = runs[0].method == "predict_proba" and outcomes.scores is not None
    if probable and (wrappable or outcomes.binary):  # as the remedy's code will take them
        outcomes = outcomes.with_logs()
    evidence = Evidence(outcomes, maybe_seen=cv is None, unconstrained=_unconstrained(runs, pooled))
    if is_table(X):
        evidence.baseline = Baseline(X, n, outcomes)
    head = split_model(model)[1]
    report = make_report(type(head).__name__, evidence, sensitive_features)

    if cv is not None:
        report = _with_refits(report, evidence)
    if outcomes.binary and runs[0].linear:
        fitted, positive = model if cv is None else refit(model, data), outcomes.classes[1]
        linear = LinearModel(fitted, X, truth == positive, weights, positive)
        report = replace(report, **linear.asymmetries())
        if cv is None and report.verdict == "avoidable":
            report = _with_features(report, evidence, linear)
    remedy = _for_model(report.remedy, head, cv)
    if remedy.action in ("offsets", "accept"):
        settings = offset_settings(remedy, evidence, same_rows=cv is None)
        remedy = replace(remedy, code=_offsets_code(model, runs[0], data, cv, settings))
    return replace(report, remedy=remedy)


def _check_model(model: Any, cv: Any) -> None:
    if not hasattr(model, "predict"):
        raise TypeError(f"model must have a predict method, got {type(model).__name__}.")
    if cv is not None and (is_frozen(model) or not hasattr(model, "get_params")):
        raise ValueError(
            "cv refits the model, which takes a scikit-learn estimator that is not frozen. "
            "Leave cv out, and pass rows that the model was not trained on."
        )


def _pool(runs: list[Predictions], data: Data, weights: Any, pos_label: Any) -> Outcomes:
    known = distinct_labels(np.concatenate([run.classes for run in runs]))
    labels = np.concatenate([run.labels for run in runs])
    classes = audited_classes(data.y, np.union1d(known, distinct_labels(labels)), pos_label)
    actual, rows = places(data.y, classes), np.concatenate([run.rows for run in runs])
    scores = [
        in_order(run.scores, run.classes.tolist(), classes, run.method == "predict_proba")
        for run in runs
        if run.scores is not None
    ]
    units = held_out_units(data.X, actual, data.groups) if is_table(data.X) else data.groups
    return Outcomes(
        classes,
        actual[rows],
        places(labels, classes),
        weights[rows],
        scores=np.concatenate(scores) if len(scores) == len(runs) else None,
        rows=rows,
        refits=np.repeat(np.arange(len(runs)), [len(run.rows) for run in runs]),
        units=rows if units is None else units[rows],
    )


def _unconstrained(runs: list[Predictions], outcomes: Outcomes) -> tuple[float, float] | None:
    """Return the bias and accuracy without the model's fairness constraint, if it has one."""
    free = [run.unconstrained for run in runs if run.unconstrained is not None]
    if not free or not outcomes.binary:
        return None
    counts = Confusion.of(outcomes.target, places(np.concatenate(free), outcomes.classes))
    return float(counts.class_bias[1]), float(counts.accuracy)


def _with_refits(report: Report, evidence: Evidence) -> Report:
    biases = evidence.refits.bias
    report = replace(report, refit_biases=tuple(biases.tolist()))
    if not evidence.outcomes.binary:
        return report
    interval = systematic_interval(evidence.errors, evidence.refits)
    return replace(report, systematic_bias=float(biases.mean()), systematic_interval=interval)


def _with_features(report: Report, evidence: Evidence, linear: LinearModel) -> Report:
    """Advise dropping a few features instead, if that does as well as any other remedy."""
    overlap = evidence.overlap
    found = linear.features_to_drop(report.bias, overlap.unavoidable)
    if found is None:
        return report
    features, remedy = found
    own, plain = overlap.accuracy(evidence.own) or 0, overlap.accuracy(evidence.plain) or 0
    best = max(own, report.accuracy, plain - 0.01) + 0.005
    if (remedy.accuracy or 0) < best:
        return report
    return replace(report, features=features, remedy=remedy)


def _for_model(remedy: Remedy, head: Any, cv: Any) -> Remedy:
    if remedy.action == "retrain" and isinstance(head, DebiasedClassifier):
        return Remedy.of("more_training_rows")
    if remedy.action == "more_rows" and cv is None and hasattr(head, "get_params"):
        return replace(remedy, text=f"{remedy.text}, or all that you have with cv=5")
    return remedy


def _offsets_code(model: Any, run: Predictions, data: Data, cv: Any, settings: list[str]) -> str:
    options = "".join(f", {setting}" for setting in settings)
    X, part = "X", ""
    if cv is None and not np.isin(data.y, run.classes).all():  # classes that it never saw
        X, part = "X[known := np.isin(y, model.classes_)]", "[known]"
    rest = f"y{part}" + ", groups=groups" * (data.groups is not None and cv is not None)
    rest += f", sample_weight=sample_weight{part}" * (data.weights is not None)
    if cv is None and not isinstance(model, BaseEstimator):
        return f"fb.fit_offsets(model.{run.method}({X}), {rest}{options})"
    inner = "FrozenEstimator(model)" if cv is None else "model"
    return f"fb.OffsetClassifier({inner}{options}).fit({X}, {rest})"
