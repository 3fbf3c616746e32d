"""Post-process a classifier's scores with a threshold for each group."""

import warnings
import zlib
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._utils.aliases import Floats
from .._utils.arguments import check_choice, check_finite_scalar
from .._utils.folds import make_splits
from .._utils.labels import (
    as_labels,
    as_weights,
    check_aligned,
    distinct_labels,
    positive_label,
)
from .._utils.refit import fit_fold, naming_dates
from .._utils.target import Target
from .._utils.text import listed
from ._checks import as_generator, if_indexed
from ._groups import Groups, check_repeated, encode_groups
from ._hulls import CONSTRAINTS, Hull, allow_for_noise, best_mixtures, roc_hull
from ._scores import METHODS, selection_scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SMALL_BATCH = 10
_ACCURACIES = ["accuracy_score", "balanced_accuracy_score"]
_RATES = ["selection_rate", "true_positive_rate", "true_negative_rate"]


class ThresholdOptimizer(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """The best thresholds, by group, that meet a fairness constraint (Hardt, Price and Srebro).

    The optimum is exact on held-out scores. It mixes a few thresholds in each group, so some
    predictions are random, and the constraint holds in expectation. Where noise in a small group
    would hold the others back, that group meets equalized odds only to within its sampling error,
    and a warning names it.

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
    cv : int or splitter
        The folds that give out-of-fold scores, if the estimator is not already fitted.
    prefit : bool
        Use `estimator` as it is. Unlike `FrozenEstimator`, this does not survive `clone`.
    predict_method : {"auto", "predict_proba", "decision_function", "predict"}
        The method that gives the scores; `"auto"` is the first of these that exists.
    pos_label : label, optional
        The class that counts as selected; by default the second of the sorted labels.
    random_state : int, Generator or RandomState, optional
        Seeds the folds and the predictions. With an integer, a batch of ten or more rows always
        gets the same predictions. Smaller ones recur, so they take turns from a seeded stream.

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

    cv: Any = 5  # for pickles that predate it
    _n_small_batches = 0

    def __init__(
        self,
        estimator: Any,
        *,
        constraints: str = "equalized_odds",
        objective: str = "accuracy_score",
        tol: float | None = None,
        flip: bool = False,
        cv: Any = 5,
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
        self.cv = cv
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
        groups: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Train the estimator unless it is frozen, and choose the thresholds.

        Parameters
        ----------
        X : whatever the estimator takes
        y : array-like of shape (n_rows,)
            Labels of two classes.
        sensitive_features : column, DataFrame, 2-D array or dict of columns
            Each row's group.
        sample_weight : array-like of shape (n_rows,), optional
            Weighs the objective and the constraint, and goes to the estimator's `fit`.
        groups : array-like of shape (n_rows,), optional
            Rows with one value, such as a person's, share a fold.
        **fit_params
            Go to the estimator's `fit`.

        Returns
        -------
        self
        """
        self._check_options()
        target = Target.of(y, sample_weight, binary=True)
        classes, positive = target.classes, positive_label(target.classes, self.pos_label)
        labels = target.positive if positive == classes[1] else ~target.positive
        weights = as_weights(target.weights, len(labels))
        aligned = {"y": y, "sample_weight": if_indexed(sample_weight), "groups": groups}
        members = _encode(X, sensitive_features, **aligned)
        check_repeated(members)
        self._check_groups(members, labels, weights)

        if self.prefit or isinstance(self.estimator, FrozenEstimator):
            if fit_params:
                raise ValueError(f"A fitted estimator cannot use {listed(list(fit_params))}.")
            estimator = self.estimator
            scores = selection_scores(estimator, self.predict_method, X, classes, positive)
            check_aligned(X=scores, y=labels)
        else:
            if sample_weight is not None:
                fit_params["sample_weight"] = weights
            estimator, y = clone(self.estimator), target.labels
            with naming_dates(X):
                estimator.fit(X, y, **fit_params)
            seed = int(as_generator(self.random_state).integers(2**31))
            held_out = []
            for train, test in make_splits(self.cv, X, y, groups, seed):
                fold, unseen = fit_fold(self.estimator, X, y, fit_params, train, test)
                scores = selection_scores(fold, self.predict_method, unseen, classes, positive)
                held_out.append((scores, test))
            scores, rows = map(np.concatenate, zip(*held_out, strict=True))
            members = Groups(members.codes[rows], members.index)
            labels, weights = labels[rows], weights[rows]
            self._check_groups(members, labels, weights)  # a splitter may leave rows out

        self.hulls_, self.mixtures_ = self._optimize(scores, labels, weights, members)
        self.estimator_, self._n_small_batches = estimator, 0
        self.classes_, self.pos_label_ = classes, positive
        self.groups_, self.group_names_ = members.index.tolist(), list(members.index.names)
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the fitted estimator saw."""
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Any:
        """The names of those columns."""
        return self.estimator_.feature_names_in_

    def predict(self, X: Any, *, sensitive_features: Any, random_state: Any = None) -> NDArray[Any]:
        """Draw a label for each row. `random_state` replaces the estimator's own for this call."""
        scores, selection = self._selection(X, sensitive_features)
        seed = self.random_state if random_state is None else random_state
        if isinstance(seed, Integral):
            # The seed alone would hand the first row of every batch the same draw.
            seed = [seed, zlib.crc32(scores.astype("<f4").tobytes())]
            if len(scores) < _SMALL_BATCH and random_state is None:
                # Equal rows, asked about one at a time, must not all get the same draw.
                self._n_small_batches += 1
                seed.append(self._n_small_batches)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.non_deterministic = True  # a row's draw depends on its batch
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _optimize(
        self, scores: Floats, labels: NDArray[np.bool_], weights: Floats, groups: Groups
    ) -> tuple[list[Hull], list[Floats]]:
        def hull(rows: NDArray[np.intp]) -> Hull:
            rows = rows[weights[rows] > 0]
            return roc_hull(scores[rows], labels[rows], weights[rows], flip=self.flip)

        hulls, tol = [hull(rows) for rows in groups.rows()], self.tol or 0.0
        best = best_mixtures(hulls, self.constraints, self.objective, tol)
        # Any hull can reach any level of one rate, so only equalized odds lets one limit the rest.
        if self.constraints == "equalized_odds" and len(groups) > 1:
            sides = [weights * labels / weights.max(), weights * ~labels / weights.max()]
            counts = np.array([groups.sum(side) ** 2 / groups.sum(side**2) for side in sides])
            pool = partial(hull, np.arange(len(scores)))
            hulls, best = allow_for_noise(hulls, counts, pool, best, self.objective, tol)
        if best.missed.any():
            warnings.warn(
                f"Too few rows to fix the rates of {listed(groups.index[best.missed].tolist())}, "
                "so equalized odds holds there only to within sampling error. Merge small groups, "
                "or give more rows.",
                stacklevel=3,
            )
        return hulls, best.mixtures

    def _check_options(self) -> None:
        check_choice("constraints", self.constraints, list(CONSTRAINTS))
        check_choice("predict_method", self.predict_method, ["auto", *METHODS])
        one_rate = self.constraints not in ("equalized_odds", "no_bias_amplification")
        check_choice("objective", self.objective, _ACCURACIES + (_RATES if one_rate else []))
        if self.tol is not None:
            check_finite_scalar(self.tol, "tol", min_val=0, max_val=1)

    def _check_groups(self, groups: Groups, labels: NDArray[np.bool_], weights: Floats) -> None:
        """Refuse a group in which a constrained rate is undefined."""
        if not weights[labels].any() or not weights[~labels].any():
            raise ValueError("This takes two classes, but sample_weight leaves only one class.")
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
        scores = selection_scores(
            self.estimator_, self.predict_method, X, self.classes_, self.pos_label_
        )
        check_aligned(X=scores, sensitive_features=groups.codes)
        selection = np.empty(len(scores))
        for group, rows in zip(groups.index.tolist(), groups.rows(), strict=True):
            hull, mixture = self.hulls_[fitted[group]], self.mixtures_[fitted[group]]
            used = hull[mixture > 0]
            passes = (scores[rows, None] > used["threshold"]) != used["flipped"]
            selection[rows] = np.where(passes.all(axis=1), 1, passes @ mixture[mixture > 0])
        return scores, selection


def _encode(X: Any, sensitive_features: Any, **aligned: Any) -> Groups:
    # X may be anything that the estimator takes, so only its index is checked here.
    return encode_groups(sensitive_features, X=if_indexed(X), **aligned)
