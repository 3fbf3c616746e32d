"""The paper's baseline: an L1 penalty, with its strength chosen by Eq. 7's criterion."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import linear_model
from sklearn.base import clone
from sklearn.svm import LinearSVC

from .._input.matrix import gathered
from .._input.target import Target
from .._matrix.interface import Matrix
from .._models.base import is_frozen, split_model
from .._runtime.aliases import Floats, Integers
from .._runtime.threads import map_fits
from .._sgd import SGDClassifier
from .._sgd.engine import train
from .base import Mitigator
from .linear_fit import LinearFit

_SGD = (SGDClassifier, linear_model.SGDClassifier)
_PENALISED = (*_SGD, linear_model.LogisticRegression, LinearSVC)
_DEFAULT_PATH = np.logspace(0, -5, 16)


class L1Classifier(Mitigator):
    """Reduce a binary linear classifier's bias by L1 (lasso) regularisation.

    This is the baseline method of Leino et al. It refits the estimator along a regularisation path,
    and keeps the least biased fit that is no less accurate on the training rows. Ties go to fewer
    errors, then to fewer features. The estimator as given is always a candidate.

    Parameters
    ----------
    estimator : classifier, optional
        An SGDClassifier, a LogisticRegression, a LinearSVC or a Pipeline that ends in one. It is
        refitted, so it cannot be frozen. The default is the paper's logistic regression by SGD.
    alphas : array-like, optional
        The regularisation strengths to try, on SGDClassifier's scale, where C = 1 / (alpha × rows).
        By default there are 16, from the least that zeroes every weight of a logistic model down to
        1e-5 of that.
    guard : bool
        Change the model only if its bias is significant. Then prune it only if cross-validation
        shows that pruning keeps its AUC and beats moving its intercept. False follows the paper.
    random_state : int, RandomState or None
        Seeds the folds, and an estimator that has no seed of its own.
    n_jobs : int, optional
        The most threads to use. The model does not depend on it.

    Attributes
    ----------
    classes_, coef_, intercept_ : ndarray
        The model after the repair.
    estimator_ : classifier
        The model before.
    support_ : ndarray of bool
        The features that are kept.
    pruned_ : bool
        Whether the weights changed.
    reason_ : str
        What was done, and why.
    alphas_ : ndarray
        The candidate regularisation strengths.
    alpha_ : float or None
        The one chosen, if any was.

    See Also
    --------
    ExpertClassifier, ParityClassifier : The paper's other two methods.

    References
    ----------
    Leino, Black, Fredrikson, Sen and Datta, "Feature-Wise Bias Amplification", ICLR, 2019.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        alphas: ArrayLike | None = None,
        guard: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.alphas = alphas
        self.guard = guard
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_options(self) -> None:
        super()._check_options()
        _check_learner(self._learner())
        if self.alphas is not None:
            _check_alphas(self.alphas)

    def _gathered(self, X: Any) -> Any:
        return gathered(X, "An L1 penalty", "Use ExpertClassifier, which also keeps few features.")

    def _penalties(self, features: Matrix, target: Target, among: Integers | None) -> Floats:
        if self.alphas is None:
            return _zeroing_penalty(features, target, among) * _DEFAULT_PATH
        return _check_alphas(self.alphas)

    def _repair(
        self, fit: LinearFit, features: Matrix, target: Target, among: Integers | None
    ) -> LinearFit:
        head = split_model(fit.model)[1]
        alphas = self._penalties(features, target, among).tolist()
        path = _compiled_path if isinstance(head, SGDClassifier) else _refitted_path
        fits = [fit]
        ends = path(head, features, target, among, alphas, self.n_jobs)
        for alpha, weights in zip(alphas, ends, strict=True):
            fits.append(fit.with_weights(weights, penalty=alpha))
        keys = [_bias_errors_size(candidate, features, target, among) for candidate in fits]
        allowed = (k for k, key in enumerate(keys) if key[1] <= keys[0][1])
        return fits[min(allowed, key=keys.__getitem__)]

    def _describe(self, chosen: LinearFit, features: Matrix, target: Target) -> None:
        self.alphas_ = self._penalties(features, target, None)
        self.alpha_ = chosen.penalty


def _check_alphas(alphas: ArrayLike) -> Floats:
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


def _zeroing_penalty(X: Matrix, target: Target, among: Integers | None) -> float:
    """Return the steepest slope of the mean log loss at zero weights, or 1 if it is flat."""
    rows = slice(None) if among is None else among
    codes = target.codes[rows]
    residuals = np.zeros(len(target))
    residuals[rows] = (codes - codes.mean()) / len(codes)
    # BLAS would round by the dtype and the CPU, and a chaotic fit magnifies the last bit.
    return float(np.abs(X.combine_rows(residuals[None])).max()) or 1.0


def _compiled_path(
    head: SGDClassifier,
    X: Matrix,
    target: Target,
    among: Integers | None,
    alphas: list[float],
    n_jobs: int | None,
) -> list[tuple[NDArray[Any], Any]]:
    """Train every penalty from one seed, so that the fits share their passes over X."""
    (job,) = head._plan(target, among).jobs
    jobs = [job._replace(settings=replace(job.settings, penalty="l1", alpha=a)) for a in alphas]
    return [end.shown() for end in train(X, jobs, n_jobs)]


def _refitted_path(
    head: Any,
    X: Matrix,
    target: Target,
    among: Integers | None,
    alphas: list[float],
    n_jobs: int | None,
) -> list[tuple[NDArray[Any], Any]]:
    values = X.gather(among).floats()
    labels = target.labels if among is None else target.labels[among]

    def refit(alpha: float) -> tuple[NDArray[Any], Any]:
        model = (
            clone(head).set_params(**_l1_parameters(head, alpha, len(labels))).fit(values, labels)
        )
        return model.coef_.ravel(), model.intercept_

    # liblinear has one random generator for the whole process, so threads would race on it.
    n_jobs = n_jobs if isinstance(head, _SGD) else 1
    return map_fits(refit, alphas, n_jobs, 20 * len(alphas) * X.n_stored)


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


def _bias_errors_size(
    fit: LinearFit, X: Matrix, target: Target, among: Integers | None
) -> tuple[int, int, int]:
    excess = (fit.scores(X) > 0) - target.codes
    if among is not None:
        excess = excess[among]
    return abs(int(excess.sum())), int(np.count_nonzero(excess)), int(np.count_nonzero(fit.coef))
