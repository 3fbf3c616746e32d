"""Get a model's predictions: as it stands, or from copies refitted without each row."""

from dataclasses import dataclass
from inspect import signature
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.metadata_routing import get_routing_for_object

from .._folds import deal_folds
from .._labels import as_labels, check_aligned, distinct_labels
from .._parallel import map_fits
from .._params import check_count
from .._products import Floats
from .linear import is_linear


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
        X, y, groups, sensitive_features = (_take(column, rows) for column in columns)
        return Data(X, y, groups, sensitive_features, self.negative, self.positive)


@dataclass(frozen=True)
class Predictions:
    """One model's output on `rows`. `scores` rise toward the positive class."""

    rows: NDArray[np.intp]
    positive: NDArray[np.bool_]
    scores: Floats | None
    linear: bool


def _take(column: Any, rows: NDArray[np.intp]) -> Any:
    if isinstance(column, dict):
        return {name: _take(values, rows) for name, values in column.items()}
    if sparse.issparse(column):
        return column.tocsr()[rows]
    return None if column is None else _safe_indexing(column, rows)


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
        return predict(refit(model, data.take(train)), data.take(test), test)

    # Another library's model may not be safe on threads, so they are used only on request.
    return map_fits(run, _splits(data, cv, random_state), n_jobs or 1, work=1e9)


def _splits(data: Data, cv: Any, random_state: Any) -> list[tuple[Any, Any]]:
    if isinstance(cv, Integral):
        check_count("cv", cv, 2)
        random = check_random_state(random_state)
        folds = deal_folds(data.y == data.y[0], data.groups, int(cv), random)
        cv = [(folds != fold, folds == fold) for fold in np.unique(folds)]
    numbers = np.arange(len(data.y))
    pairs = check_cv(cv, data.y, classifier=True).split(data.X, data.y, data.groups)
    splits = [(numbers[train], numbers[test]) for train, test in pairs if len(test)]
    if not splits:
        raise ValueError("cv gave no splits.")
    units = numbers if data.groups is None else data.groups
    for train, test in splits:
        if np.isin(units[test], units[train]).any():
            unit = "row" if data.groups is None else "group"
            raise ValueError(f"cv puts a {unit} in both the training and the test rows of a split.")
        if len(distinct_labels(data.y[train])) < 2:
            raise ValueError("cv leaves only one class in the training rows of a split.")
    return splits
