"""DebiasedClassifier: a linear model, calibrated and thresholded out of fold."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.utils import Tags, check_random_state

from .._labels import check_aligned, encode_binary
from .._linear import LinearClassifier
from .._matrix import check_finite
from .._sgd import SGDClassifier
from .calibrate import chances, choose_cut, platt
from .folds import deal_folds


class DebiasedClassifier(LinearClassifier):
    """A linear classifier that predicts each class about as often as it occurs."""

    def __init__(
        self,
        *,
        cv: int = 5,
        max_accuracy_loss: float = 0.005,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.cv = cv
        self.max_accuracy_loss = max_accuracy_loss
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on X and y. Rows with the same value in `groups` stay in one fold."""
        matrix = self._check_X(X, reset=True, by_rows=True)
        self.classes_, positive = encode_binary(y)
        check_aligned(X=X, y=y, groups=groups)
        check_finite(matrix)
        random = check_random_state(self.random_state)
        folds = deal_folds(positive, self.cv, random)
        if groups is not None:
            splitter = StratifiedGroupKFold(self.cv, shuffle=True, random_state=random)
            for fold, (_, rows) in enumerate(splitter.split(folds, positive, groups)):
                folds[rows] = fold
        dense = matrix.toarray() if sparse.issparse(matrix) else matrix
        mean, sd = dense.mean(axis=0), dense.std(axis=0) * (np.ptp(dense, axis=0) > 0)
        fits = []
        for spread in (sd + np.median(sd), sd):
            scale = (sd > 0) / np.where(sd > 0, spread, 1)
            scale /= np.linalg.norm(scale * sd) or 1
            Z = (dense - mean) * scale
            scores, weights = np.zeros(len(Z)), []
            for fold in np.unique(folds):
                train = folds != fold
                sgd = SGDClassifier("log_loss", max_iter=20, tol=None, random_state=random)
                sgd.set_params(average=10 * int(train.sum())).fit(Z[train], positive[train])
                w = sgd.coef_[0] / ((Z[train] @ sgd.coef_[0]).std() or 1)
                scores[~train] = Z[~train] @ w
                weights.append(w)
            w = np.mean(weights, axis=0)
            w *= math.sqrt(np.square(weights).sum() / len(weights)) / (np.linalg.norm(w) or 1)
            slope, offset = platt(scores, positive)
            logits = slope * scores + offset
            loss = np.logaddexp(0, np.where(positive, -logits, logits)).sum()
            fits.append((loss, slope * w * scale, offset, logits))
        _, coef, offset, logits = min(fits, key=lambda fit: fit[0])
        cut = choose_cut(logits, int(positive.sum()), self.max_accuracy_loss)
        self.threshold_, self.budget_binds_ = cut
        self.coef_ = coef[np.newaxis].astype(matrix.dtype)
        self.intercept_ = np.array([offset - cut.logit - coef @ mean])
        self.feature_importances_ = np.abs(coef) * sd / (np.abs(coef) @ sd or 1)
        self.n_samples_fit_ = len(positive)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return each class's probability. The likelier class is the one that `predict` gives."""
        scores = self.decision_function(X)
        return chances(scores, self.threshold_, math.log(self.n_samples_fit_ + 1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
