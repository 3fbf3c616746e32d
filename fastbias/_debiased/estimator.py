"""DebiasedClassifier: a linear model, calibrated and thresholded out of fold."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.utils import Tags, check_random_state, check_scalar

from .._base import LinearClassifier
from .._utils.arguments import check_finite_scalar
from .._utils.folds import deal_folds, group_codes, held_out_units
from .._utils.labels import check_aligned
from .._utils.target import Target
from .._utils.threads import check_n_jobs
from .calibrate import choose_cut
from .legacy import clipped_probabilities
from .train import train


class DebiasedClassifier(LinearClassifier):
    """A linear classifier for two classes, without avoidable bias amplification.

    It is logistic regression that scales its own features, chooses its own penalty, and sets its
    threshold on out-of-fold scores, so that it predicts each class about as often as the class
    occurs. Bias that only a less accurate model could remove is left alone.

    Parameters
    ----------
    cv
        The number of folds. There are fewer if a class has fewer rows, or groups, than this.
    max_accuracy_loss
        The expected accuracy, as a fraction of the rows, that may be given up for less bias.
    prune
        Prune each fold's model to an expert (Eq. 7) and refit it, for a model with fewer features.
        This can cost accuracy.
    random_state
        Seeds the folds.
    n_jobs
        The most threads to use; None allows every CPU. The model does not depend on it.

    Attributes
    ----------
    classes_, coef_, intercept_
        A row is given `classes_[1]` if X coef_ᵀ + intercept_ is above 0.
    feature_importances_
        Each feature's |weight| × standard deviation, as a share of the total.
    support_
        Whether each feature has a weight.
    selection_frequency_
        With `prune`, the share of the folds' experts that kept each feature; otherwise None.
    threshold_
        The log-odds at which the prediction changes: 0 if the threshold was not moved.
    budget_binds_
        Whether `max_accuracy_loss` stopped the threshold before the bias was gone.
    oof_bias_, oof_accuracy_
        The bias toward `classes_[1]` and the accuracy out of fold. The same rows chose the penalty
        and the threshold, so both flatter the model a little.
    n_folds_, n_samples_fit_
        The numbers of folds and of rows used.
    """

    def __init__(
        self,
        *,
        cv: int = 5,
        max_accuracy_loss: float = 0.005,
        prune: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.cv = cv
        self.max_accuracy_loss = max_accuracy_loss
        self.prune = prune
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on dense or sparse X, and return self.

        Rows with the same value in `groups`, such as replicates or one patient's samples, are held
        out together. Each class must occur in at least two rows, and in at least two groups.
        """
        check_scalar(self.cv, "cv", Integral, min_val=2)
        check_finite_scalar(self.max_accuracy_loss, "max_accuracy_loss", min_val=0, max_val=1)
        check_scalar(self.prune, "prune", (bool, np.bool_))
        check_n_jobs(self.n_jobs)
        matrix = self._check_X(X, reset=True, by_rows=True)
        target = Target.of(y, binary=True)
        classes, positive = target.classes, target.positive
        check_aligned(X=X if hasattr(X, "shape") else matrix, y=y, groups=groups)
        random = check_random_state(self.random_state)
        given = None if groups is None else group_codes(groups, len(positive))
        units = held_out_units(matrix, positive, given)
        folds = deal_folds(positive, units, int(self.cv), random)
        model = train(matrix, positive, folds, bool(self.prune), random, self.n_jobs)
        positive = model.positive
        cut = choose_cut(model.logits, model.fitted, int(positive.sum()), self.max_accuracy_loss)
        # Columns far from zero cancel against the intercept, which float32 scores cannot bear.
        cancels = np.abs(model.coef * model.columns.mean).sum() > 1e4
        with np.errstate(over="ignore"):
            coef = model.coef.astype(np.float64 if cancels else matrix.dtype)
        if not np.isfinite(coef).all():
            raise ValueError("The values of X are too small: their weights overflow. Scale X.")

        self.classes_, self.coef_ = classes, coef[np.newaxis]
        mean_score = model.fitted.mean() - cut.logit
        self.intercept_ = np.array([mean_score - (coef * model.columns.mean).sum()])
        sizes = np.abs(model.coef) * model.columns.sd
        self.feature_importances_ = sizes / (sizes.sum() or 1)
        self.support_ = coef != 0
        self.selection_frequency_ = model.selection_frequency
        self.threshold_, self.budget_binds_ = cut
        predicted = model.logits > cut.logit
        self.oof_bias_ = float(predicted.mean() - positive.mean())
        self.oof_accuracy_ = float((predicted == positive).mean())
        self.n_folds_, self.n_samples_fit_ = int(folds.max()) + 1, len(positive)
        self._calibrated = True  # version 0.1.0's pickles lack this
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return each class's calibrated probability. `predict` need not give the likelier."""
        scores = self.decision_function(X)
        if not hasattr(self, "_calibrated"):
            return clipped_probabilities(scores, self.threshold_, self.n_samples_fit_)
        logits = scores.astype(np.float64) + self.threshold_
        return np.column_stack([expit(-logits), expit(logits)])

    def predict_log_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
