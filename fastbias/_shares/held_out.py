"""Fit a user's model in folds, and score the rows that each fit did not see."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import get_scores
from .._utils.aliases import Integers
from .._utils.refit import fit_fold, fit_keyword
from .._utils.target import Target, encode
from .inputs import check_scores
from .softmax import Scores, as_columns


class Scored(NamedTuple):
    """A model's scores for some rows, and the codes of its own predictions."""

    scores: Scores
    are_probabilities: bool
    predicted: Integers


def scores_by_class(model: Any, X: Any, classes: NDArray[Any]) -> tuple[Scores, bool]:
    """Return the model's scores in the order of `classes`, and whether they are probabilities.

    A class that the model never saw has the score −∞, or the probability 0.
    """
    scores, method = get_scores(model, X)
    scores, are_probabilities = check_scores(scores), method == "predict_proba"
    if np.array_equal(model.classes_, classes):
        return scores, are_probabilities
    table = np.full((len(scores), len(classes)), 0 if are_probabilities else -np.inf)
    table[:, encode(np.asarray(model.classes_), classes, "The model")] = as_columns(scores)
    return table, are_probabilities


def score_rows(model: Any, X: Any, classes: NDArray[Any]) -> Scored:
    # A model's own rule, such as a tuned threshold or a vote, need not follow its scores.
    predicted = encode(np.ravel(model.predict(X)), classes, "The model's prediction")
    return Scored(*scores_by_class(model, X, classes), predicted)


def fit_and_score(
    estimator: Any, X: Any, target: Target, params: dict[str, Any], train: Integers, test: Integers
) -> Scored:
    return score_rows(*fit_fold(estimator, X, target.labels, params, train, test), target.classes)


def forwarded(estimator: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that hand weights and groups to a model, without metadata routing."""
    params = {}
    for name, value in given.items():
        if key := fit_keyword(estimator, name):
            params[key] = value
        elif name == "sample_weight":
            warnings.warn(
                f"{type(estimator).__name__} cannot be fitted with sample_weight, so only the "
                "offsets and the calibration are weighted.",
                stacklevel=4,
            )
    return params
