"""audit: from a model and its rows to a Report."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from .._folds import group_codes
from .._labels import check_aligned, encode_binary, positive_label
from .._matrix import check_matrix
from .._mitigation.base import is_frozen
from .._parallel import check_n_jobs
from .._products import Floats
from .._separation import held_out_scores
from .._slice import apply_transformers, split_model
from ..theory import bayes_bias
from .advice import Evidence, advise, most_skewed_group
from .counts import Counts
from .linear import as_matrix, describe
from .predictions import Data, Predictions, predict, predict_out_of_fold, refit
from .rankings import Ranking, distance_of_labels, quantiles
from .report import Report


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

    Rows with the same value in `groups`, such as replicates, stay in one fold and count for less
    in the interval; a model that takes groups is given them. The positive class is `pos_label`,
    or else the second of the sorted labels. `sensitive_features` adds the rates in each group,
    from `fastbias.fairness.group_report`.

    Returns a `Report`.
    """
    _check_model(model, cv)
    check_n_jobs(n_jobs)
    classes, second = encode_binary(y)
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
    counts = Counts(predicted.astype(np.int8) - positive[rows], refits, codes[rows])
    prior = float(positive[rows].mean())
    if prior in (0, 1):
        raise ValueError("The test rows of cv hold only one class.")

    # Transformers that were fitted on these rows would leak their labels into the features.
    learnt = _plain_scores(X, split_model(model)[0] if cv is None else [], positive, codes)
    plain = [Ranking(scores[rows], positive[rows]) for scores in learnt]
    own = [Ranking(scores, positive[rows]) for scores in _own_scores(runs)]
    distances = [ranking.distance() for ranking in own + plain]
    distance = max(
        distances if own else [*distances, distance_of_labels(predicted, positive[rows])]
    )
    optimal = float(bayes_bias(prior, distance))
    unavoidable = float(np.clip(optimal, min(counts.bias, 0), max(counts.bias, 0)))

    by_group = None if sensitive_features is None else _group_report(data, rows, predicted)
    moved, retrained = (
        max((ranking.accuracy(prior + unavoidable) for ranking in rankings), default=None)
        for rankings in (own, plain)
    )
    name = type(split_model(model)[1]).__name__
    verdict, advice = advise(
        Evidence(
            name,
            (data.negative, data.positive),
            counts,
            prior,
            distance,
            unavoidable,
            moved,
            retrained,
            out_of_fold=cv is not None,
            skewed_group=by_group and most_skewed_group(by_group.by_group, counts.inflation),
        )
    )
    details: dict[str, Any] = {}
    if runs[0].linear:
        fitted = model if cv is None else refit(model, data)
        details = describe(fitted, X, positive, data.positive, counts.bias)
    if cv is not None:
        details["systematic_bias"] = float(counts.biases.mean())
        details["systematic_interval"] = counts.systematic_interval()
        details["refit_biases"] = tuple(counts.biases.tolist())
    return Report(
        model=name,
        pos_label=data.positive,
        n_rows=int(np.count_nonzero(np.bincount(rows))),
        prior=prior,
        bias=counts.bias,
        interval=counts.interval(),
        accuracy=counts.accuracy,
        distance=distance,
        bayes_bias=optimal,
        unavoidable=unavoidable,
        excess=counts.bias - unavoidable,
        verdict=verdict,
        advice=advice,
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


def _plain_scores(
    X: Any, transformers: list[Any], positive: NDArray[np.bool_], codes: NDArray[np.intp]
) -> list[Floats]:
    """Return plain linear models' held-out scores, if X or its transformation is all numbers."""
    if isinstance(X, list | tuple) and isinstance(X[0], str | bytes):
        X = np.array(X, dtype=object)  # or NumPy would pad every text to the longest
    try:
        return list(held_out_scores(as_matrix(X), positive, codes))
    except (ValueError, TypeError):
        if not transformers:
            return []
    return _plain_scores(apply_transformers(transformers, X), [], positive, codes)


def _own_scores(runs: list[Predictions]) -> list[Floats]:
    """Return the model's scores; for refits, also as ranks, since each has its own offset."""
    scores = [run.scores for run in runs if run.scores is not None]
    if not scores:
        return []
    ranks = [np.concatenate([quantiles(s) for s in scores])] if len(scores) > 1 else []
    return [np.concatenate(scores), *ranks]


def _group_report(data: Data, rows: NDArray[np.intp], predicted: NDArray[np.bool_]) -> Any:
    from ..fairness import group_report

    rows, first = np.unique(rows, return_index=True)
    labels = np.array([data.negative, data.positive])
    tested = replace(data, X=None).take(rows)
    return group_report(
        tested.y,
        labels[predicted[first].astype(np.intp)],
        sensitive_features=tested.sensitive_features,
        pos_label=data.positive,
    )
