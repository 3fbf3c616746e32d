"""Get a model's predictions: as it stands, or from copies refitted without each row."""

from dataclasses import dataclass
from inspect import signature
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from .._base import apply_transformers, is_linear, split_model
from .._utils.aliases import Floats
from .._utils.folds import make_splits, take_rows
from .._utils.labels import as_labels, check_aligned, distinct_labels
from .._utils.threads import map_fits

_SPLITS_AT_ONCE = 64  # each holds the numbers of nearly all the rows


@dataclass(frozen=True)
class Data:
    """The rows as the model takes them, and which of them have the `positive` class."""

    X: Any
    y: NDArray[Any]
    groups: NDArray[np.intp] | None
    sensitive_features: Any
    negative: Any
    positive: Any

    def take(self, rows: NDArray[np.intp]) -> "Data":
        columns = (self.X, self.y, self.groups, self.sensitive_features)
        X, y, groups, sensitive_features = (take_rows(column, rows) for column in columns)
        return Data(X, y, groups, sensitive_features, self.negative, self.positive)


@dataclass(frozen=True)
class Predictions:
    """One model's output on `rows`. `scores` rise toward the positive class.

    `unconstrained` is what it would predict without its fairness constraint, if it has one.
    """

    rows: NDArray[np.intp]
    positive: NDArray[np.bool_]
    scores: Floats | None
    linear: bool
    unconstrained: NDArray[np.bool_] | None = None


def predict(model: Any, data: Data, rows: NDArray[np.intp]) -> Predictions:
    """Predict all of `data`, whose rows have these numbers."""
    labels = as_labels(_call(model.predict, data), "model.predict(X)")
    check_aligned(y=data.y, predictions=labels)
    classes = np.asarray(getattr(model, "classes_", distinct_labels(labels))).tolist()
    if not set(classes) <= {data.negative, data.positive}:
        raise ValueError(
            f"An audit takes two classes: y has {sorted([data.negative, data.positive])}, "
            f"but the model predicts {classes[:8]}."
        )
    positive = labels == data.positive
    transformers, head = split_model(model)
    if hasattr(head, "constraints") and hasattr(head, "estimator_"):
        # Its probabilities are those of a random draw, and rank nothing.
        free = head.estimator_.predict(apply_transformers(transformers, data.X))
        return Predictions(rows, positive, None, False, np.asarray(free) == data.positive)
    return Predictions(rows, positive, _scores(model, data), is_linear(model))


def _scores(model: Any, data: Data) -> Floats | None:
    method = getattr(model, "decision_function", None) or getattr(model, "predict_proba", None)
    if method is None:
        return None
    scores = np.asarray(_call(method, data), dtype=np.float64).reshape(len(data.y), -1)
    scores = scores[:, -1] if scores.shape[1] == 1 else scores[:, -1] - scores[:, 0]
    if np.isnan(scores).any():
        raise ValueError("The model's scores contain NaN.")
    last = getattr(model, "classes_", [max(data.negative, data.positive)])[-1]
    return scores if last == data.positive else -scores


def _call(method: Any, data: Data, *args: Any, **options: Any) -> Any:
    """Call a model's method, with the sensitive features if it asks for them."""
    if data.sensitive_features is not None and "sensitive_features" in signature(method).parameters:
        options["sensitive_features"] = data.sensitive_features
    return method(data.X, *args, **options)


def refit(model: Any, data: Data) -> Any:
    """Return a copy of `model`, fitted on `data`."""
    copy = clone(model)
    name = None if data.groups is None else _groups_argument(model)
    _call(copy.fit, data, data.y, **({name: data.groups} if name else {}))
    return copy


def _groups_argument(model: Any) -> str | None:
    """Return the name under which `model.fit` takes groups, if it has a use for them."""
    if get_config()["enable_metadata_routing"] and hasattr(model, "get_metadata_routing"):
        if get_routing_for_object(model).consumes("fit", ["groups"]):
            return "groups"
    elif isinstance(model, Pipeline):
        step, last = model.steps[-1]
        name = _groups_argument(last)
        return name and f"{step}__{name}"
    elif isinstance(model, GridSearchCV | RandomizedSearchCV):
        return "groups" if get_routing_for_object(model.cv).consumes("split", ["groups"]) else None
    return "groups" if "groups" in signature(model.fit).parameters else None


def predict_out_of_fold(
    model: Any, data: Data, cv: Any, random_state: Any, n_jobs: int | None
) -> list[Predictions]:
    """Refit on each split's training rows, and predict its test rows."""

    def run(split: tuple[NDArray[np.intp], NDArray[np.intp]]) -> Predictions:
        train, test = split
        part = data.take(train)
        try:
            fitted = refit(model, part)
        except ValueError as error:
            rarest = np.unique(part.y, return_counts=True)[1].min()
            raise ValueError(
                f"The model could not be fitted within a training fold of cv, which has "
                f"{len(train):,} rows, {rarest:,} of them in its rarest class: {error}"
            ) from error
        return predict(fitted, data.take(test), test)

    splits, runs = make_splits(cv, data.X, data.y, data.groups, random_state), []
    while some := list(islice(splits, _SPLITS_AT_ONCE)):
        # Another library's model may not be safe on threads, so they are used only on request.
        runs += map_fits(run, some, n_jobs or 1, work=1e9)
    return runs
