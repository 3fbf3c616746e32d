"""Get a model's predictions: as it stands, or from copies refitted without each row."""

from dataclasses import dataclass, replace
from inspect import signature
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object

from .._base import apply_transformers, get_scores, is_linear, score_method, split_model
from .._shares.inputs import check_scores
from .._shares.softmax import Scores
from .._utils.aliases import Floats, Integers
from .._utils.folds import make_splits, take_rows
from .._utils.labels import as_labels, check_aligned, distinct_labels
from .._utils.refit import fit_fold, fit_keyword
from .._utils.threads import map_fits

_SPLITS_AT_ONCE = 64  # each holds the numbers of nearly all the rows


@dataclass(frozen=True)
class Data:
    """The rows as the model takes them."""

    X: Any
    y: NDArray[Any]
    groups: Integers | None
    weights: Floats | None
    sensitive_features: Any

    def take(self, rows: Integers) -> "Data":
        columns = (self.X, self.y, self.groups, self.weights, self.sensitive_features)
        return Data(*(take_rows(column, rows) for column in columns))


@dataclass(frozen=True)
class Predictions:
    """One model's `labels` for `rows`, and any `scores` of its `classes`, from its `method`.

    `unconstrained` is what it would predict without its fairness constraint, if it has one.
    """

    rows: Integers
    labels: NDArray[Any]
    classes: NDArray[Any]
    scores: Scores | None = None
    method: str | None = None
    linear: bool = False
    unconstrained: NDArray[Any] | None = None


def predict(model: Any, data: Data, rows: Integers) -> Predictions:
    """Predict all of `data`, whose rows have these numbers."""
    labels = as_labels(model.predict(data.X, **_options(model.predict, data)), "model.predict(X)")
    check_aligned(y=data.y, predictions=labels)
    transformers, head = split_model(model)
    known = hasattr(model, "classes_")
    classes = np.asarray(model.classes_) if known else distinct_labels(labels)
    if hasattr(head, "constraints") and hasattr(head, "estimator_"):
        # Its probabilities are those of a random draw, and rank nothing.
        free = head.estimator_.predict(apply_transformers(transformers, data.X))
        return Predictions(rows, labels, classes, unconstrained=np.asarray(free))
    method = score_method(model)
    if method is None or (known and len(classes) < 2):
        return Predictions(rows, labels, classes)
    options = _options(getattr(model, method), data)
    scores = check_scores(get_scores(model, data.X, [method], **options)[0])
    classes = classes if known else distinct_labels(data.y, labels)
    return Predictions(rows, labels, classes, scores, method, is_linear(model))


def _options(method: Any, data: Data) -> dict[str, Any]:
    """Return the sensitive features, if a model's method asks for them."""
    if data.sensitive_features is None or "sensitive_features" not in signature(method).parameters:
        return {}
    return {"sensitive_features": data.sensitive_features}


def refit(model: Any, data: Data) -> Any:
    """Return a copy of `model`, fitted on `data`."""
    copy = clone(model)
    copy.fit(data.X, data.y, **_fit_params(model, data))
    return copy


def _fit_params(model: Any, data: Data) -> dict[str, Any]:
    """Return the groups, weights and sensitive features that `model.fit` has a use for."""
    params = _options(model.fit, data)
    routed = get_config()["enable_metadata_routing"] and hasattr(model, "get_metadata_routing")
    for name, values in (("groups", data.groups), ("sample_weight", data.weights)):
        if values is None:
            continue
        if routed and get_routing_for_object(model).consumes("fit", [name]):
            params[name] = values
        elif (keyword := fit_keyword(model, name)) and not (routed and keyword != name):
            params[keyword] = values
    return params


def predict_out_of_fold(
    model: Any, data: Data, cv: Any, random_state: Any, n_jobs: int | None
) -> list[Predictions]:
    """Refit on each split's training rows, and predict its test rows."""

    others = replace(data, X=None)

    def run(split: tuple[Integers, Integers]) -> Predictions:
        train, test = split
        part = others.take(train)
        try:
            fitted, X = fit_fold(model, data.X, data.y, _fit_params(model, part), train, test)
        except ValueError as error:
            rarest = np.unique(part.y, return_counts=True)[1].min()
            raise ValueError(
                f"The model could not be fitted within a training fold of cv, which has "
                f"{len(train):,} rows, {rarest:,} of them in its rarest class: {error}"
            ) from error
        return predict(fitted, replace(others.take(test), X=X), test)

    splits, runs = make_splits(cv, data.X, data.y, data.groups, random_state), []
    while some := list(islice(splits, _SPLITS_AT_ONCE)):
        # Another library's model may not be safe on threads, so they are used only on request.
        runs += map_fits(run, some, n_jobs or 1, work=1e9)
    return runs
