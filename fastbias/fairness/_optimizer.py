"""Post-process a classifier's scores with a threshold for each group."""

import zlib
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from .._labels import (
    as_labels,
    as_weights,
    check_aligned,
    distinct_labels,
    encode_binary,
    positive_label,
)
from ._checks import as_generator, as_numbers, if_indexed
from ._groups import Groups, encode_groups, listed
from ._hulls import CONSTRAINTS, Floats, best_mixtures, roc_hull

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_METHODS = ["predict_proba", "decision_function", "predict"]
_ACCURACIES = ["accuracy_score", "balanced_accuracy_score"]
_RATES = ["selection_rate", "true_positive_rate", "true_negative_rate"]


class ThresholdOptimizer(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """The best thresholds, by group, that meet a fairness constraint (Hardt, Price and Srebro).

    The optimum is exact on the rows given to `fit`. It mixes a few thresholds in each group, so
    some predictions are random, and the constraint holds in expectation.

    Parameters
    ----------
    estimator : estimator
        Gives the scores. `fit` trains a clone of it; wrap a fitted model in `FrozenEstimator`.
    constraints : str
        `"equalized_odds"`, `"demographic_parity"` (or `"selection_rate_parity"`),
        `"equal_opportunity"`, `"{true,false}_{positive,negative}_rate_parity"`, or
        `"no_bias_amplification"`: each group is selected at its own base rate.
    objective : str
        What to maximise over all rows: `"accuracy_score"` or `"balanced_accuracy_score"`. A
        constraint that equalises one rate also takes `"selection_rate"`, `"true_positive_rate"`
        and `"true_negative_rate"`.
    tol : float, optional
        The gap allowed between groups, or the bias amplification allowed in each.
    flip : bool
        Whether a group may select its low scores in place of its high ones.
    prefit : bool
        Use `estimator` as it is. Unlike `FrozenEstimator`, this does not survive `clone`.
    predict_method : {"auto", "predict_proba", "decision_function", "predict"}
        The method that gives the scores; `"auto"` is the first of these that exists.
    pos_label : label, optional
        The class that counts as selected; by default the second of the sorted labels.
    random_state : int, Generator or RandomState, optional
        With an integer, the same rows always get the same predictions. A service that predicts
        one row a call from a few distinct scores needs None or a generator to keep the constraint.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model that gives the scores.
    classes_ : ndarray of shape (2,)
    pos_label_ : label
    groups_ : list
        The groups seen in `fit`; tuples if there were several columns.
    group_names_ : list
        The names of those columns.
    hulls_ : list of record arrays
        Each group's ROC hull: `threshold`, `flipped`, and the weights `fp` and `tp` selected.
    mixtures_ : list of ndarray
        The probability of using each vertex of each hull. `rules()` lists those in use.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        constraints: str = "equalized_odds",
        objective: str = "accuracy_score",
        tol: float | None = None,
        flip: bool = False,
        prefit: bool = False,
        predict_method: str = "auto",
        pos_label: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.constraints = constraints
        self.objective = objective
        self.tol = tol
        self.flip = flip
        self.prefit = prefit
        self.predict_method = predict_method
        self.pos_label = pos_label
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        sensitive_features: Any,
        sample_weight: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Train the estimator unless it is frozen, choose the thresholds, and return `self`.

        `sample_weight` weighs the objective and the constraint. It goes to the estimator's `fit`
        too, as do `fit_params`.
        """
        self._check_options()
        classes, second = encode_binary(y)
        positive = positive_label(classes, self.pos_label)
        labels = second if positive == classes[1] else ~second
        weights = as_weights(sample_weight, len(labels))
        groups = _encode(X, sensitive_features, y=y, sample_weight=if_indexed(sample_weight))
        self._check_groups(groups, labels, weights)

        if self.prefit or isinstance(self.estimator, FrozenEstimator):
            if fit_params:
                raise ValueError(f"A fitted estimator cannot use {listed(list(fit_params))}.")
            estimator = self.estimator
        else:
            if sample_weight is not None:
                fit_params["sample_weight"] = weights
            estimator = clone(self.estimator)
            estimator.fit(X, y, **fit_params)
        scores = _scores(estimator, self.predict_method, X, classes, positive)
        check_aligned(X=scores, y=labels)

        weighted = [rows[weights[rows] > 0] for rows in groups.rows()]
        hulls = [roc_hull(scores[r], labels[r], weights[r], flip=self.flip) for r in weighted]
        self.mixtures_ = best_mixtures(hulls, self.constraints, self.objective, self.tol or 0.0)
        self.estimator_, self.hulls_ = estimator, hulls
        self.classes_, self.pos_label_ = classes, positive
        self.groups_, self.group_names_ = groups.index.tolist(), list(groups.index.names)
        return self

    def predict(self, X: Any, *, sensitive_features: Any, random_state: Any = None) -> NDArray[Any]:
        """Draw a label for each row. `random_state` replaces the estimator's own for this call."""
        scores, selection = self._selection(X, sensitive_features)
        seed = self.random_state if random_state is None else random_state
        if isinstance(seed, Integral):
            # The seed alone would hand the first row of every batch the same draw.
            seed = [seed, zlib.crc32(scores.astype("<f4").tobytes())]
        selected = as_generator(seed).random(len(selection)) < selection
        return self.classes_[(selected == (self.pos_label_ == self.classes_[1])).astype(np.intp)]

    def predict_proba(self, X: Any, *, sensitive_features: Any) -> Floats:
        """Return the probability that `predict` gives each of `classes_`, which is not a risk."""
        selection = self._selection(X, sensitive_features)[1][:, None]
        return np.where(self.classes_ == self.pos_label_, selection, 1 - selection)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        *,
        sensitive_features: Any,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Return the expected accuracy of `predict`, which involves no random draw."""
        labels = as_labels(y)
        aligned = {"y": y, "sample_weight": if_indexed(sample_weight)}
        selection = self._selection(X, sensitive_features, **aligned)[1]
        if not set(distinct_labels(labels).tolist()) <= set(self.classes_.tolist()):
            raise ValueError(f"y has labels other than {listed(self.classes_.tolist())}.")
        right = np.where(labels == self.pos_label_, selection, 1 - selection)
        return float(np.average(right, weights=as_weights(sample_weight, len(labels))))

    def rules(self) -> pd.DataFrame:
        """Return each group's rules: with `probability`, select if score `operator` `threshold`."""
        check_is_fitted(self)
        used = np.concatenate(self.mixtures_) > 0
        vertices = np.concatenate(self.hulls_)[used]
        index = pd.Index(self.groups_).set_names(self.group_names_)
        return pd.DataFrame(
            {
                "operator": np.where(vertices["flipped"], "<=", ">"),
                "threshold": vertices["threshold"],
                "probability": np.concatenate(self.mixtures_)[used],
            },
            index=index.repeat([len(hull) for hull in self.hulls_])[used],
        )

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each group's ROC hull and the point chosen for it, and return the axes."""
        from ._plots import plot_hulls

        check_is_fitted(self)
        return plot_hulls(self.groups_, self.hulls_, self.mixtures_, self.constraints, ax)

    def _check_options(self) -> None:
        _check_choice("constraints", self.constraints, list(CONSTRAINTS))
        _check_choice("predict_method", self.predict_method, ["auto", *_METHODS])
        one_rate = self.constraints not in ("equalized_odds", "no_bias_amplification")
        _check_choice("objective", self.objective, _ACCURACIES + (_RATES if one_rate else []))
        if self.tol is not None and not 0 <= check_scalar(self.tol, "tol", Real) <= 1:
            raise ValueError(f"tol must lie between 0 and 1, got {self.tol!r}.")

    def _check_groups(self, groups: Groups, labels: NDArray[np.bool_], weights: Floats) -> None:
        """Refuse a group in which a constrained rate is undefined."""
        needed = {
            "true_positive_rate": ("positive ", labels),
            "false_positive_rate": ("negative ", ~labels),
        }
        for metric in CONSTRAINTS[self.constraints]:
            kind, rows = needed.get(metric, ("", True))
            if empty := groups.index[groups.sum(weights * rows) == 0].tolist():
                raise ValueError(
                    f"{self.constraints} needs {kind}rows, with weight, in every group, but there "
                    f"are none in {listed(empty)}. Merge small groups, or give more rows."
                )
        if not weights[labels].any() or not weights[~labels].any():
            raise ValueError("This takes two classes, but sample_weight leaves only one class.")

    def _selection(self, X: Any, sensitive_features: Any, **aligned: Any) -> tuple[Floats, Floats]:
        """Return each row's score, and its probability of being selected."""
        check_is_fitted(self)
        groups = _encode(X, sensitive_features, **aligned)
        names = list(groups.index.names)
        if names != self.group_names_ and set(names) == set(self.group_names_):
            raise ValueError(
                f"sensitive_features has columns {names}; fit had {self.group_names_}."
            )
        fitted = {group: position for position, group in enumerate(self.groups_)}
        if unseen := [group for group in groups.index.tolist() if group not in fitted]:
            raise ValueError(
                f"sensitive_features has groups that fit never saw: {listed(unseen)}. "
                f"It saw {listed(self.groups_)}."
            )
        scores = _scores(self.estimator_, self.predict_method, X, self.classes_, self.pos_label_)
        check_aligned(X=scores, sensitive_features=groups.codes)
        selection = np.empty(len(scores))
        for group, rows in zip(groups.index.tolist(), groups.rows(), strict=True):
            hull, mixture = self.hulls_[fitted[group]], self.mixtures_[fitted[group]]
            used = hull[mixture > 0]
            passes = (scores[rows, None] > used["threshold"]) != used["flipped"]
            selection[rows] = np.where(passes.all(axis=1), 1, passes @ mixture[mixture > 0])
        return scores, selection


def _check_choice(name: str, value: Any, choices: list[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}.")


def _encode(X: Any, sensitive_features: Any, **aligned: Any) -> Groups:
    # X may be anything that the estimator takes, so only its index is checked here.
    return encode_groups(sensitive_features, X=if_indexed(X), **aligned)


def _scores(estimator: Any, method: str, X: Any, classes: NDArray[Any], positive: Any) -> Floats:
    """Return scores that rise toward the `positive` class."""
    if method == "auto":
        method = next((name for name in _METHODS if hasattr(estimator, name)), "predict")
    output = np.asarray(getattr(estimator, method)(X))
    own = np.asarray(getattr(estimator, "classes_", classes)).tolist()
    if set(own) != set(classes.tolist()):
        raise ValueError(
            f"The estimator's classes are {listed(own)}, but y has {listed(classes.tolist())}."
        )
    if method == "predict_proba":
        output = output[:, own.index(positive)]
    elif method == "predict" and hasattr(estimator, "classes_"):
        output = output == positive
    elif positive != own[1]:
        output = -output.astype(np.float64)
    return as_numbers(output, f"The estimator's {method}")
