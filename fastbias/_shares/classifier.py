"""`OffsetClassifier`: remove the bias of any classifier that gives scores."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._base import is_frozen
from .._utils.aliases import Floats, Integers
from .._utils.folds import make_splits
from .._utils.matrix import check_matrix
from .._utils.refit import naming_dates
from .._utils.target import Target
from .calibration import as_counts, best_floor, calibrate, log_scores
from .confusion import Confusion
from .held_out import Scored, fit_and_score, forwarded, score_rows, scores_by_class
from .inputs import check_settings, check_two_classes
from .intervals import bias_evidence
from .mixin import SharesMixin
from .offsets import Aim, check_shares
from .softmax import Scores, by_class, predict_codes, probabilities


class OffsetClassifier(SharesMixin, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Add an offset to each class's score, so that it is predicted as often as it occurs.

    The whole of `estimator` is refitted in folds, the offsets are tuned on the held-out scores,
    and it is then fitted to all the rows. A `FrozenEstimator` is tuned on the rows given.

    Parameters
    ----------
    estimator : estimator
        A classifier or Pipeline with `decision_function` or `predict_proba`. X reaches it as given.
    cv : int or splitter, default=5
        The folds. Groups, and copies of a row, are held out together.
    shares : mapping or array-like of shape (n_classes,), optional
        How often each class occurs where the model will be used; by default, as in `y`.
    max_accuracy_loss : float or None, default=0.005
        The most expected accuracy to give up. None sets no limit.
    guard : bool, default=True
        Keep the estimator's predictions unless they show bias. `shares` overrides this.
    random_state : int, RandomState or None, default=None
        Seeds the folds.
    n_jobs : int, optional
        How many folds to fit at once. By default, one.

    Attributes
    ----------
    estimator_ : estimator
        The estimator, fitted to all the rows.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    offsets_ : ndarray of shape (n_classes,)
        What is added to the decision function, or else to the log probabilities. They are all 0
        if the guard kept the estimator's predictions.
    shares_ : ndarray of shape (n_classes,)
        The shares that were aimed at.
    budget_binds_ : bool
        Whether `max_accuracy_loss` stopped the offsets short.
    reason_ : str
        What was done, and why.
    n_features_in_ : int
        The estimator's, if it has one.
    feature_names_in_ : ndarray of str
        The estimator's, if it has them.

    Examples
    --------
    >>> import fastbias as fb
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = fb.datasets.make_asymmetric(2000, 20, 2, prior=0.1, random_state=0)
    >>> balanced = LogisticRegression(class_weight="balanced")
    >>> fb.bias_amplification(y, balanced.fit(X, y).predict(X)) > 0.05
    True
    >>> model = fb.OffsetClassifier(balanced, random_state=0).fit(X, y)
    >>> abs(fb.bias_amplification(y, model.predict(X))) < 0.01
    True
    """

    reason_: str
    _offsets: Floats

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        shares: Any = None,
        max_accuracy_loss: float | None = 0.005,
        guard: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.shares = shares
        self.max_accuracy_loss = max_accuracy_loss
        self.guard = guard
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the estimator, and tune the offsets on held-out scores.

        Parameters
        ----------
        X : array-like, sparse matrix or sequence
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), optional
            Rows of one group are never on both sides of a split.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight. The estimator gets weights and groups too if it takes them, or
            under metadata routing, if it asks for them.
        **params : dict
            Passed on to the estimator's `fit`.

        Returns
        -------
        self
            The fitted model.
        """
        check_settings(self.max_accuracy_loss, self.guard, self.n_jobs)
        if sparse.issparse(X):
            check_matrix(X)  # other libraries crash on corrupt indices
        frozen = is_frozen(self.estimator)
        if isinstance(self.estimator, FrozenEstimator):
            check_is_fitted(self.estimator.estimator)
        columns = X if isinstance(X, dict) and not sparse.issparse(X) else {"X": X}
        aligned = {"X": next(iter(columns.values())), "groups": groups}
        classes = self.estimator.classes_ if frozen else None
        target = Target.of(y, sample_weight, classes=classes, **aligned)
        check_two_classes(target)
        if self.shares is not None:
            check_shares(self.shares, target.classes)
        with naming_dates(X):
            if frozen:
                model = clone(self.estimator).fit(X, y)
                rows, scored = None, score_rows(model, X, target.classes)
            else:
                params = self._fit_params(target.weights, groups, params)
                model = clone(self.estimator).fit(X, target.labels, **params)
                rows, scored = self._cross_validate(X, target, groups, params)
        self._tune(target, rows, scored)
        self.estimator_ = model
        return self

    def _fit_params(self, weights: Any, groups: Any, params: dict[str, Any]) -> dict[str, Any]:
        given = {"sample_weight": weights, "groups": groups}
        given = {name: value for name, value in given.items() if value is not None}
        if get_config()["enable_metadata_routing"]:
            return process_routing(self, "fit", **given, **params).estimator.fit
        return forwarded(self.estimator, given) | params

    def _cross_validate(
        self, X: Any, target: Target, groups: Any, params: dict[str, Any]
    ) -> tuple[Integers, Scored]:
        splits = list(make_splits(self.cv, X, target.codes, groups, self.random_state))
        folds = Parallel(n_jobs=self.n_jobs)(
            delayed(fit_and_score)(self.estimator, X, target, params, *split) for split in splits
        )
        scores, kinds, predicted = zip(*folds, strict=True)
        rows = np.concatenate([test for _, test in splits])
        return rows, Scored(np.concatenate(scores), kinds[0], np.concatenate(predicted))

    def _tune(self, target: Target, rows: Integers | None, scored: Scored) -> None:
        self.classes_ = target.classes
        held_out = target if rows is None else target.take(rows)
        check_two_classes(held_out)
        weights, confusion = as_counts(held_out.weights), Confusion.of(held_out, scored.predicted)
        if rows is not None and (repeats := np.bincount(rows)[rows]).max() > 1:
            # A row that repeated splits hold out several times is still one row of evidence.
            first = np.unique(rows, return_index=True)[1]
            confusion = Confusion.of(held_out.take(first), scored.predicted[first])
            weights = (1 if weights is None else weights) / repeats
        scores, codes, self._floor = scored.scores, held_out.codes, None
        if scored.are_probabilities:
            self._floor = best_floor(scores, codes, weights)
            scores = log_scores(scores, self._floor)
        calibration = calibrate(scores, codes, weights, n_jobs=self.n_jobs)
        self._slope, self._intercepts = calibration.slope, calibration.intercepts
        self._fit_shares(scores, codes, weights, calibration)
        if self.shares is None:
            evident, evidence = bias_evidence(confusion)
            self._kept = self.guard and not evident
            if self._kept:
                self._offsets, self.budget_binds_ = np.zeros_like(self._offsets), False
            self.reason_ = f"{evidence} {'It is left alone.' if self._kept else self.reason_}"

    def _set_aim(self, aim: Aim) -> None:
        self._offsets, self._prior_shift, self._kept = aim.offsets, aim.prior_shift, False
        self.shares_, self.budget_binds_, self.reason_ = aim.shares, aim.budget_binds, aim.summary

    def _scores(self, X: Any) -> Scores:
        check_is_fitted(self)
        scores = scores_by_class(self.estimator_, X, self.classes_)[0]
        return scores if self._floor is None else log_scores(scores, self._floor)

    def _logits(self, X: Any) -> Floats:
        return self._scores(X).astype(np.float64) * self._slope + self._intercepts

    def decision_function(self, X: Any) -> Floats:
        """Return the estimator's scores with the offsets added.

        Parameters
        ----------
        X : array-like, sparse matrix or sequence
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, a score above 0 predicts `classes_[1]`.
        """
        return self._scores(X) + self._offsets

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's class.

        Parameters
        ----------
        X : array-like, sparse matrix or sequence
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class with the highest score, or if the guard held, the estimator's own prediction.
        """
        check_is_fitted(self)
        if self._kept:
            return self.estimator_.predict(X)
        return self.classes_[predict_codes(self._scores(X), self._offsets, self.n_jobs)]

    def predict_proba(self, X: Any) -> Floats:
        """Return calibrated probabilities. `predict` need not be their argmax.

        Parameters
        ----------
        X : array-like, sparse matrix or sequence
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Each class's probability, where the classes have `shares_`.
        """
        return probabilities(self._logits(X) + self._prior_shift)

    @property
    def offsets_(self) -> Floats:
        return by_class(self._offsets)

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return self.estimator_.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routes of `fit`'s metadata, to this model and to its estimator.

        Returns
        -------
        MetadataRouter
            The routes.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        if inner.classifier_tags:
            tags.classifier_tags.multi_class = inner.classifier_tags.multi_class
            tags.classifier_tags.poor_score = inner.classifier_tags.poor_score
        return tags
