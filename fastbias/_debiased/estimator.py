"""DebiasedClassifier: a linear model, calibrated and aimed at the class shares out of fold."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._base import LinearClassifier
from .._shares.calibration import calibrate
from .._shares.confusion import Confusion
from .._shares.mixin import HeldOut, SharesMixin
from .._shares.offsets import Aim, check_shares
from .._shares.softmax import predict_codes, probabilities
from .._utils.aliases import Floats, Mask
from .._utils.arguments import check_finite_scalar
from .._utils.folds import group_codes
from .._utils.matrix import check_matrix
from .._utils.target import Target
from .._utils.text import listed
from .._utils.threads import check_n_jobs
from .averaging import Average, as_table
from .blas import one_blas_thread
from .legacy import clipped_probabilities
from .lengths import Lengths
from .signature import select_features
from .train import train
from .training import Training, prepare


class DebiasedClassifier(SharesMixin, SelectorMixin, LinearClassifier):
    """A linear classifier that predicts each class about as often as it occurs.

    It scales its own features, chooses its own penalty, and sets its intercepts on held-out
    scores. Bias that only a less accurate model could remove is left alone.

    Parameters
    ----------
    cv : int or splitter, default=5
        The number of folds, or the splits to use. There are fewer folds if the classes are small.
    max_accuracy_loss : float or None, default=0.005
        The expected accuracy, as a fraction of the rows, that may be given up for less bias.
    shares : mapping or array-like of shape (n_classes,), optional
        How often each class occurs where the model will be used, if not as in training.
    max_features : int, optional
        Use at most this many features.
    prune : bool, default=False
        Use as few features as cost little held-out log loss.
    random_state : int, RandomState or None, default=None
        Seeds the folds.
    n_jobs : int, optional
        The most threads to use; None allows every CPU. The model does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        A row gets the class that is highest in `X @ coef_.T + intercept_`, or of two classes,
        `classes_[1]` if that is above 0.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        See `coef_`.
    feature_importances_ : ndarray of shape (n_features,)
        The size of each feature's weights × its standard deviation, as a share of the total.
    support_ : ndarray of shape (n_features,)
        Whether each feature has a weight. `transform` keeps these.
    selection_frequency_ : ndarray of shape (n_features,) or None
        With `max_features` or `prune`, the share of the folds that chose each feature.
    threshold_ : float or ndarray of shape (n_classes,)
        The log-odds at which the prediction changes: 0 if it was not moved. With more than two
        classes, what is taken from each log probability before the highest is chosen.
    budget_binds_ : bool
        Whether `max_accuracy_loss` stopped the threshold before the bias was gone.
    oof_bias_ : float
        The held-out bias, which with two classes is signed toward `classes_[1]`.
    oof_accuracy_ : float
        The held-out accuracy. The same rows chose the penalty and the threshold, so this and
        `oof_bias_` flatter the model a little.
    n_folds_ : int
        The number of splits used.
    n_samples_fit_ : int
        The number of rows used: those that have a weight and are not gross outliers.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> import fastbias as fb
    >>> X, y = load_wine(return_X_y=True)
    >>> model = fb.DebiasedClassifier(max_features=6, random_state=0).fit(X, y)
    >>> model.transform(X).shape, model.oof_accuracy_ > 0.9
    ((178, 6), True)
    """

    def __init__(
        self,
        *,
        cv: Any = 5,
        max_accuracy_loss: float | None = 0.005,
        shares: Any = None,
        max_features: int | None = None,
        prune: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.cv = cv
        self.max_accuracy_loss = max_accuracy_loss
        self.shares = shares
        self.max_features = max_features
        self.prune = prune
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train on dense or sparse X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels. Two of the classes must each occur in at least two rows and two groups.
        groups : array-like of shape (n_samples,), optional
            Rows with the same value, such as one patient's samples, are held out together.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts, in the fit and in the shares. Only the ratios matter.

        Returns
        -------
        self
            The fitted model.
        """
        self._check_parameters()
        matrix = self._check_X(X, reset=True, by_rows=True)
        target = Target.of(y, sample_weight, X=X if hasattr(X, "shape") else matrix, groups=groups)
        if len(present := target.classes[target.shares > 0]) < 2:
            raise ValueError(
                f"This takes two classes or more, but got one class: {listed(present)}."
            )
        if self.shares is not None:
            check_shares(self.shares, target.classes)
        units = None if groups is None else group_codes(groups, len(target))
        # A short signature could not tell a row's length.
        use_lengths = self.max_features is None
        with one_blas_thread():
            training = prepare(
                matrix, target, units, self.cv, use_lengths, self.random_state, self.n_jobs
            )
            if self.prune or self.max_features is not None:
                average, chosen = select_features(training, self.max_features, bool(self.prune))
                frequency: Floats | None = training.by_column(chosen, matrix.shape[1])[:-1]
            else:
                average, frequency = train(training), None
            self.classes_, self.selection_frequency_ = target.classes, frequency
            self._adopt(average, training, matrix.dtype)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's calibrated probability. `predict` need not give the likeliest.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        if not hasattr(self, "_offsets"):  # not fitted, or by version 0.1.0
            scores = self.decision_function(X)
            return clipped_probabilities(scores, self.threshold_, self.n_samples_fit_)
        return probabilities(self._logits(X) + self._prior_shift)

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log probabilities, which stop at that of the smallest float.
        """
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))

    def _check_parameters(self) -> None:
        if isinstance(self.cv, Integral):
            check_scalar(self.cv, "cv", Integral, min_val=2)
        if self.max_accuracy_loss is not None:
            check_finite_scalar(self.max_accuracy_loss, "max_accuracy_loss", min_val=0, max_val=1)
        if self.max_features is not None:
            check_scalar(self.max_features, "max_features", Integral, min_val=1)
        check_scalar(self.prune, "prune", (bool, np.bool_))
        check_n_jobs(self.n_jobs)

    def _adopt(self, average: Average, training: Training, dtype: Any) -> None:
        """Calibrate the averaged fit, return it to the units of X, and aim it."""
        design, scores, labels = training.design, as_table(average.scores), training.held_out_labels
        calibration = calibrate(scores, *labels, n_jobs=self.n_jobs)
        coef, mean = calibration.slope * average.coef * design.scale, design.moments.mean
        # Columns far from zero cancel against the intercept, which float32 scores cannot bear.
        with np.errstate(over="ignore"):
            coef = coef.astype(float if (np.abs(coef) @ np.abs(mean)).max() > 1e4 else dtype)
        if not np.isfinite(coef).all():
            raise ValueError("The values of X are too small: their weights overflow. Scale X.")
        self._intercept = calibration.logits(average.intercept) - coef @ mean
        width, lengths = self.n_features_in_, training.lengths
        spread = training.by_column(coef, width)
        self._coef, self._raw_intercept = spread[:, :-1].copy(), spread[:, -1].copy()
        self.support_: Mask = np.asarray(self._coef.any(axis=0))
        sizes = training.by_column(np.linalg.norm(average.coef, axis=0), width)[:-1] * self.support_
        self.feature_importances_ = sizes / (sizes.sum() or 1)
        self._lengths: Any = None  # a plain tuple, so that a pickle names no private class
        if lengths:
            used = lengths.within(np.abs(coef).max(axis=0)[:-1] > 0, mean[:-1])
            self._lengths = training.by_column(used, width)[:-1], lengths.least
        self.n_folds_, self.n_samples_fit_ = len(training.splits.tests), len(training.codes)
        self._fit_shares(calibration.logits(scores), *labels)

    def _aim_with(self, held_out: HeldOut) -> None:
        super()._aim_with(held_out)
        target = Target(self.classes_, held_out.codes, held_out.weights)
        if self.shares is not None:
            ratios = self._aimed_shares / np.maximum(target.shares, 1e-300)
            weights = ratios[target.codes] * (1 if target.weights is None else target.weights)
            target = Target(self.classes_, target.codes, weights)
        confusion = Confusion.of(target, predict_codes(held_out.scores, self._offsets))
        self.oof_bias_ = float(
            confusion.bias if len(self.classes_) > 2 else confusion.class_bias[1]
        )
        self.oof_accuracy_ = float(confusion.accuracy)

    def _set_aim(self, aim: Aim) -> None:
        self._offsets, self._prior_shift = aim.offsets, aim.prior_shift
        self._aimed_shares, self.budget_binds_ = aim.shares, aim.budget_binds
        threshold = aim.prior_shift - aim.offsets
        self.threshold_: Any = float(threshold[0]) if len(threshold) == 1 else threshold
        self.coef_, self.intercept_ = self._coef, self._intercept + aim.offsets
        if self._lengths:
            lengths = Lengths(*self._lengths)
            coef = self._coef + np.outer(self.intercept_, lengths.coef)
            self.coef_ = coef.astype(self._coef.dtype)
            self.intercept_ = self.intercept_ * lengths.least + self._raw_intercept

    def _logits(self, X: Any) -> Floats:
        scores = self.decision_function(X).astype(np.float64)
        if self._lengths:
            scores = (scores.T / Lengths(*self._lengths).of(check_matrix(X))).T
        return scores - self._offsets

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"shares": None, "max_features": None} | state)  # new since 0.1.0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
