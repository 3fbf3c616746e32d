"""audit: from a model and its rows to a Report."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .._base import is_frozen, split_model
from .._debiased import DebiasedClassifier
from .._utils.aliases import Floats
from .._utils.folds import group_codes, held_out_units
from .._utils.labels import check_aligned, positive_label
from .._utils.matrix import check_matrix
from .._utils.target import Target
from .._utils.threads import check_n_jobs
from ..theory._separation import held_out_scores
from .baseline import as_numbers, tree_scores
from .errors import Errors
from .gaps import Gap, find_gap
from .linear import LinearModel
from .predictions import Data, Predictions, predict, predict_out_of_fold, refit
from .report import Report
from .roc import RocCurve, quantiles
from .verdict import Evidence, judge


def audit(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    pos_label: Any = None,
    sensitive_features: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Report:
    """Measure a binary classifier's bias, say how much of it is avoidable, and what to do.

    `model` is any fitted object with `predict`, and is never changed. X is whatever it takes, and
    should hold rows that it was not trained on.

    With `cv`, a number of folds or a scikit-learn splitter, copies of the model are refitted and
    each row is predicted out of fold, so the model need not be fitted. `random_state` shuffles
    the folds, and `n_jobs` is how many are fitted at once: by default, one.

    Copies of a row, and rows with the same value in `groups`, stay in one fold and count for less
    in the interval; a model that takes groups is given them. The positive class is `pos_label`,
    or else the second of the sorted labels. `sensitive_features` adds the rates in each group,
    from `fastbias.fairness.group_report`.

    Returns a `Report`.
    """
    _check_model(model, cv)
    check_n_jobs(n_jobs)
    target = Target.of(y, binary=True)
    classes, second = target.classes, target.positive
    _check_rows(X, y, groups, sensitive_features)
    labels = classes.tolist()
    if positive_label(classes, pos_label) == labels[0]:
        labels.reverse()
    truth = classes[second.astype(np.intp)]
    positive, codes = truth == labels[1], group_codes(groups, len(truth))
    data = Data(X, truth, None if groups is None else codes, sensitive_features, *labels)

    if cv is None:
        runs = [predict(model, data, np.arange(len(truth)))]
    else:
        runs = predict_out_of_fold(model, data, cv, random_state, n_jobs)
    rows = np.concatenate([run.rows for run in runs])
    predicted = np.concatenate([run.positive for run in runs])
    refits = np.repeat(np.arange(len(runs)), [len(run.rows) for run in runs])
    units = held_out_units(X, positive, data.groups)
    units, actual = codes if units is None else units, positive[rows]
    errors = Errors(predicted.astype(np.int8) - actual, refits, units[rows])
    prior = float(actual.mean())
    if prior in (0, 1):
        raise ValueError("The test rows of cv hold only one class.")

    def curves(candidates: Any) -> list[RocCurve]:
        return [RocCurve(scores[rows], actual) for scores in candidates]

    numbers, head = as_numbers(X), split_model(model)[1]
    by_group, gap = None, None
    if sensitive_features is not None:
        by_group, gap = _compare_groups(data, rows, predicted, units)
    evidence = Evidence(
        (data.negative, data.positive),
        errors,
        prior,
        RocCurve(predicted.astype(np.float64), actual),
        own=[RocCurve(scores, actual) for scores in _own_scores(runs)],
        plain=[] if numbers is None else curves(held_out_scores(numbers, positive, units)),
        out_of_fold=cv is not None,
        debiased=isinstance(head, DebiasedClassifier),
        gap=gap,
        unconstrained=_unconstrained(runs, actual),
    )
    verdict, finding, remedy = judge(evidence)
    if numbers is not None and remedy.action in ("better_features", "accept"):
        trees = curves(tree_scores(numbers, positive, units))
        evidence = replace(evidence, plain=evidence.plain + trees)
        verdict, finding, remedy = judge(evidence)

    details: dict[str, Any] = {}
    if runs[0].linear:
        linear = LinearModel(model if cv is None else refit(model, data), X, positive, labels[1])
        details |= linear.asymmetries()
        if verdict == "avoidable" and cv is None:
            features, dropped = linear.features_to_drop(errors.bias, evidence.unavoidable)
            verdict, finding, remedy = judge(replace(evidence, dropped=dropped))
            details["features"] = features if remedy.action == "drop_features" else ()
    if cv is not None:
        details["systematic_bias"] = float(errors.biases.mean())
        details["systematic_interval"] = errors.systematic_interval()
        details["refit_biases"] = tuple(errors.biases.tolist())
    return Report(
        model=type(head).__name__,
        pos_label=data.positive,
        n_rows=int(np.count_nonzero(np.bincount(rows))),
        prior=prior,
        bias=errors.bias,
        interval=errors.interval(),
        accuracy=errors.accuracy,
        distance=evidence.distance,
        bayes_bias=evidence.bayes_bias,
        unavoidable=evidence.unavoidable,
        excess=errors.bias - evidence.unavoidable,
        verdict=verdict,
        finding=finding,
        remedy=remedy,
        advice=f"{finding}: {remedy}." + (f" {gap}" if gap else ""),
        group_report=by_group,
        **details,
    )


def _check_model(model: Any, cv: Any) -> None:
    if not hasattr(model, "predict"):
        raise TypeError(f"model must have a predict method, got {type(model).__name__}.")
    if cv is not None and (is_frozen(model) or not hasattr(model, "get_params")):
        raise ValueError(
            "cv refits the model, which takes a scikit-learn estimator that is not frozen. "
            "Leave cv out, and pass rows that the model was not trained on."
        )


def _check_rows(X: Any, y: Any, groups: Any, sensitive_features: Any) -> None:
    if sparse.issparse(X):
        check_matrix(X)  # others crash on corrupt indices
    check_aligned(X=None if isinstance(X, dict) else X, y=y, groups=groups)
    if sensitive_features is not None:
        from ..fairness._groups import encode_groups

        encode_groups(sensitive_features, y=y, X=X if hasattr(X, "iloc") else None)


def _unconstrained(
    runs: list[Predictions], actual: NDArray[np.bool_]
) -> tuple[float, float] | None:
    """Return the bias and accuracy without the model's fairness constraint, if it has one."""
    free = [run.unconstrained for run in runs if run.unconstrained is not None]
    if not free:
        return None
    predicted = np.concatenate(free)
    return float(predicted.mean() - actual.mean()), float((predicted == actual).mean())


def _own_scores(runs: list[Predictions]) -> list[Floats]:
    """Return the model's scores; for refits, also as ranks, since each has its own offset."""
    scores = [run.scores for run in runs if run.scores is not None]
    if not scores:
        return []
    ranks = [np.concatenate([quantiles(s) for s in scores])] if len(scores) > 1 else []
    return [np.concatenate(scores), *ranks]


def _compare_groups(
    data: Data, rows: NDArray[np.intp], predicted: NDArray[np.bool_], units: NDArray[np.intp]
) -> tuple[Any, Gap | None]:
    from ..fairness import group_report
    from ..fairness._groups import encode_groups

    rows, first = np.unique(rows, return_index=True)
    tested, predicted = replace(data, X=None).take(rows), predicted[first]
    report = group_report(
        tested.y,
        np.array([data.negative, data.positive])[predicted.astype(np.intp)],
        sensitive_features=tested.sensitive_features,
        pos_label=data.positive,
    )
    actual, groups = tested.y == data.positive, encode_groups(tested.sensitive_features)
    signs = predicted.astype(np.float64) - actual
    measures = {
        "bias": signs,
        "false positive rate": np.where(actual, np.nan, signs),
        "false negative rate": np.where(actual, -signs, np.nan),
        "accuracy": 1 - np.abs(signs),
    }
    return report, find_gap(measures, groups.index.tolist(), groups.codes, units[rows])
