"""The paper's baseline: an L1 penalty, with its strength chosen by Eq. 7's criterion."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import linear_model
from sklearn.base import clone
from sklearn.svm import LinearSVC

from .._linear import linear_scores
from .._matrix import Matrix, check_matrix, stored_values
from .._parallel import check_n_jobs, map_fits
from .._sgd import SGDClassifier
from .._slice import split_model
from .._train import Weights, train
from .base import LinearFit, Mitigator, fit_linear, is_frozen

_SGD = (SGDClassifier, linear_model.SGDClassifier)
_PENALISED = (*_SGD, linear_model.LogisticRegression, LinearSVC)
_DEFAULT_PATH = np.logspace(0, -5, 16)


class L1Classifier(Mitigator):
    """Refit with L1 penalties, and keep the least biased fit that is no less accurate.

    Bias and accuracy are measured on the training rows. Ties go to fewer errors, then to fewer
    features. The estimator as given is always a candidate.

    `estimator` is an SGDClassifier, a LogisticRegression, a LinearSVC or a Pipeline that ends in
    one; the default is the paper's learner. It is refitted, so it cannot be frozen. `alphas` are
    the penalties to try, on SGDClassifier's scale, where C = 1 / (alpha × rows). By default there
    are 16, from the least that zeroes every weight of a logistic model down to 1e-5 of that.
    `random_state` seeds the estimator, and `n_jobs` limits the threads.

    Fitted attributes: `coef_`, `intercept_`, `classes_`, `support_` (the kept features),
    `estimator_` (the model before), `alphas_` (the penalties tried) and `alpha_` (the one chosen,
    or None if none beat the model before).
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        alphas: ArrayLike | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.alphas = alphas
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the estimator, then once more for each penalty, and choose among the fits."""
        check_n_jobs(self.n_jobs)
        alphas = None if self.alphas is None else _check_alphas(self.alphas)
        learner = self._learner()
        _check_learner(learner)
        X, classes, positive = self._check_data(X, y)
        before = fit_linear(learner, X, classes, positive)
        features, head = before.features, split_model(before.model)[1]
        if alphas is None:
            alphas = _zeroing_penalty(features, positive) * _DEFAULT_PATH
        labels = classes[positive.astype(np.intp)]
        path = _compiled_path if isinstance(head, SGDClassifier) else _refitted_path
        fits = [before] + [
            replace(before, coef=coef, intercept=np.array(intercept, ndmin=1))
            for coef, intercept in path(head, features, labels, alphas, self.n_jobs)
        ]
        keys = [_bias_errors_size(fit, positive) for fit in fits]
        best = min((k for k, key in enumerate(keys) if key[1] <= keys[0][1]), key=keys.__getitem__)
        self.alphas_, self.alpha_ = alphas, float(alphas[best - 1]) if best else None
        self._keep(fits[best], classes, fits[best].coef != 0, fits[best].intercept)
        return self


def _check_alphas(alphas: ArrayLike) -> NDArray[np.float64]:
    values = np.array(alphas, ndmin=1)
    valid = values.ndim == 1 and values.size and values.dtype.kind in "iuf"
    if not (valid and np.isfinite(values).all() and (values > 0).all()):
        raise ValueError(f"alphas must be a non-empty list of positive numbers, got {alphas!r}.")
    return values.astype(np.float64)


def _check_learner(learner: Any) -> None:
    if is_frozen(learner):
        raise ValueError(
            "L1Classifier refits its estimator, so that cannot be frozen. Pass it unfrozen, or "
            "use ExpertClassifier to prune a fitted model."
        )
    head = split_model(learner)[1]
    # A subclass such as LogisticRegressionCV sets its own penalty.
    if not isinstance(head, _PENALISED) or not {"alpha", "C"} & head.get_params().keys():
        raise ValueError(
            "estimator must take an L1 penalty: an SGDClassifier, a LogisticRegression, a "
            f"LinearSVC, or a Pipeline that ends in one; got {type(head).__name__}."
        )


def _zeroing_penalty(X: Matrix, positive: NDArray[np.bool_]) -> float:
    """Return the steepest slope of the mean log loss at zero weights, or 1 if it is flat."""
    residuals = (positive - positive.mean()) / len(positive)
    return float(np.abs(residuals.astype(X.dtype) @ X).max()) or 1.0


def _compiled_path(
    head: SGDClassifier, X: Matrix, labels: NDArray[Any], alphas: NDArray[Any], n_jobs: int | None
) -> list[tuple[NDArray[Any], Any]]:
    """Train every penalty from one seed, so that the fits share their passes over X."""
    X, settings = check_matrix(X, by_rows=True), head._settings()
    start = Weights(np.zeros(X.shape[1], X.dtype))
    (job,) = head._jobs(X, labels, head.classes_, None, settings, [start])
    jobs = [replace(job, settings=replace(settings, penalty="l1", alpha=a)) for a in alphas]
    return [
        (end.coef, end.intercept)
        if end.average_coef is None
        else (end.average_coef, end.average_intercept)
        for end in train(X, jobs, n_jobs)
    ]


def _refitted_path(
    head: Any, X: Matrix, labels: NDArray[Any], alphas: NDArray[Any], n_jobs: int | None
) -> list[tuple[NDArray[Any], Any]]:
    def refit(alpha: float) -> tuple[NDArray[Any], Any]:
        model = clone(head).set_params(**_l1_parameters(head, alpha, len(labels))).fit(X, labels)
        return model.coef_.ravel(), model.intercept_

    # liblinear has one random generator for the whole process, so threads would race on it.
    n_jobs = n_jobs if isinstance(head, _SGD) else 1
    return map_fits(refit, alphas.tolist(), n_jobs, 20 * len(alphas) * stored_values(X))


def _l1_parameters(head: Any, alpha: float, n_rows: int) -> dict[str, Any]:
    if isinstance(head, _SGD):
        return {"penalty": "l1", "alpha": alpha}
    if "alpha" in head.get_params():  # from scikit-learn 1.10, in place of LogisticRegression's C
        solver = "saga" if head.solver == "saga" else "auto"
        unset = {name: "deprecated" for name in ("C", "dual") if name in head.get_params()}
        return unset | {"alpha": alpha * n_rows, "l1_ratio": 1, "solver": solver}
    parameters: dict[str, Any] = {"C": 1 / (alpha * n_rows), "dual": False}
    if isinstance(head, LinearSVC):
        return parameters | {"penalty": "l1"}
    parameters["solver"] = "saga" if head.solver == "saga" else "liblinear"
    # From scikit-learn 1.8, l1_ratio alone names the penalty.
    if head.get_params().get("penalty", "deprecated") == "deprecated":
        return parameters | {"l1_ratio": 1}
    return parameters | {"penalty": "l1", "l1_ratio": None if head.l1_ratio is None else 1}


def _bias_errors_size(fit: LinearFit, positive: NDArray[np.bool_]) -> tuple[int, int, int]:
    predicted = linear_scores(fit.features, fit.coef[None], fit.intercept) > 0
    bias, errors = predicted.sum() - positive.sum(), (predicted != positive).sum()
    return abs(int(bias)), int(errors), int(np.count_nonzero(fit.coef))
