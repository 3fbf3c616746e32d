"""SGDClassifier: scikit-learn's interface to the compiled trainer."""

import warnings
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.utils import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._labels import as_labels, as_weights, check_aligned, distinct_labels
from ._linear import LinearClassifier
from ._matrix import Matrix
from ._parallel import check_n_jobs
from ._params import check_flag, check_number
from ._random import borrow_generator
from ._train import Job, Settings, Weights, train

_MAX_SEED = 2**31 - 1


def papers_learner(random_state: Any = None, n_jobs: int | None = None) -> "SGDClassifier":
    """Return the learner of Leino et al.: scikit-learn's default in 2018, with the log loss."""
    return SGDClassifier(
        loss="log_loss", max_iter=5, tol=None, random_state=random_state, n_jobs=n_jobs
    )


def _has_probabilities(model: "SGDClassifier") -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


class SGDClassifier(LinearClassifier):
    """A linear classifier trained by SGD: scikit-learn's model from the same seed, sooner.

    The parameters, their defaults and the fitted attributes (`coef_`, `intercept_`, `classes_`,
    `n_iter_`, `t_`) are those of `sklearn.linear_model.SGDClassifier`, except that
    `n_jobs=None` may use every CPU. The model does not depend on `n_jobs`.
    """

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: dict[Any, float] | str | None = None,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for up to `max_iter` epochs, from zero or from the weights given."""
        settings = self._settings()
        matrix, labels = self._check_X(X, reset=True, by_rows=True), as_labels(y)
        classes = distinct_labels(labels)
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        starts = _starts(matrix, classes, coef_init, intercept_init)
        jobs = self._jobs(matrix, labels, classes, sample_weight, settings, starts)
        self._keep(train(matrix, jobs, self.n_jobs), classes, 1.0, len(labels))
        if self.tol is not None and self.n_iter_ == self.max_iter:
            warnings.warn(
                f"Maximum number of iteration reached before convergence (max_iter="
                f"{self.max_iter}). Raise max_iter, or scale X.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train one more epoch on these rows. The first call must list all the `classes`."""
        settings = replace(self._settings(), max_iter=1)
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which sees only part "
                "of y. Pass the weights from sklearn.utils.compute_class_weight as a dict."
            )
        first_call = not hasattr(self, "classes_")
        if first_call and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        known = self.classes_ if classes is None else np.unique(as_labels(classes, "classes"))
        if not first_call and not np.array_equal(known, self.classes_):
            raise ValueError(f"classes={known} is not the same as before: {self.classes_}.")
        matrix, labels = self._check_X(X, reset=first_call, by_rows=True), as_labels(y)
        if unknown := set(distinct_labels(labels).tolist()) - set(known.tolist()):
            raise ValueError(f"y has labels that are not in classes: {sorted(unknown)}.")
        t = getattr(self, "t_", 1.0)
        starts = [replace(start, t=t) for start in self._resume(matrix, known)]
        jobs = self._jobs(matrix, labels, known, sample_weight, settings, starts)
        self._keep(train(matrix, jobs, self.n_jobs), known, t, len(labels))
        return self

    @available_if(_has_probabilities)
    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Return each class's probability, for the log and modified Huber losses."""
        scores = self.decision_function(X)
        chances = expit(scores) if self.loss == "log_loss" else (np.clip(scores, -1, 1) + 1) / 2
        if chances.ndim == 1:
            return np.column_stack([1 - chances, chances])
        chances[~chances.any(axis=1)] = 1
        return chances / chances.sum(axis=1, keepdims=True)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Return the logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array, as `fit` does."""
        check_is_fitted(self)
        self.coef_ = _dense(self.coef_)
        return self

    def _settings(self) -> Settings:
        check_flag("early_stopping", self.early_stopping)
        check_flag("warm_start", self.warm_start)
        check_number("validation_fraction", self.validation_fraction, 0, 1, strict=True)
        check_n_jobs(self.n_jobs)
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    def _jobs(
        self,
        X: Matrix,
        labels: NDArray[Any],
        classes: NDArray[Any],
        sample_weight: ArrayLike | None,
        settings: Settings,
        starts: list[Weights],
    ) -> list[Job]:
        """Return one binary fit, or one a class, drawing seeds in scikit-learn's order."""
        check_aligned(X=X, y=labels)
        weights = as_weights(sample_weight, len(labels))
        by_class = np.ones(len(classes))
        if self.class_weight is not None:
            by_class = compute_class_weight(self.class_weight, classes=classes, y=labels)
            if not np.isfinite(by_class).all():
                raise ValueError("class_weight contains NaN or infinity.")
        random = borrow_generator(self.random_state)
        if len(classes) == 2:
            positive = labels == classes[1]
            random.randint(1, _MAX_SEED)
            validation = self._validation(positive, weights)
            row_weight = weights * np.where(positive, by_class[1], by_class[0])
            seed = random.randint(_MAX_SEED)
            return [Job(settings, positive, row_weight, seed, starts[0], validation)]
        validation = self._validation(labels, weights)
        jobs = []
        for k, class_seed in enumerate(random.randint(_MAX_SEED, size=len(classes))):
            positive, random = labels == classes[k], borrow_generator(class_seed)
            random.randint(1, _MAX_SEED)
            row_weight = weights * np.where(positive, by_class[k], 1.0)
            seed = random.randint(_MAX_SEED)
            jobs.append(Job(settings, positive, row_weight, seed, starts[k], validation))
        return jobs

    def _validation(
        self, labels: NDArray[Any], weights: NDArray[np.float64]
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]] | None:
        if not self.early_stopping:
            return None
        splitter = StratifiedShuffleSplit(
            1, test_size=self.validation_fraction, random_state=self.random_state
        )
        rows = np.sort(next(splitter.split(weights, labels))[1])
        if not weights[rows].any():
            raise ValueError("The sample weights for validation set are all zero.")
        return rows, weights[rows]

    def _resume(self, X: Matrix, classes: NDArray[Any]) -> list[Weights]:
        coef, intercept = getattr(self, "coef_", None), getattr(self, "intercept_", None)
        shown = _starts(X, classes, coef, intercept)
        if not self.average or getattr(self, "_unaveraged", None) is None:
            return shown
        return [
            Weights(last.coef, last.intercept, average.coef, average.intercept)
            for last, average in zip(_starts(X, classes, *self._unaveraged), shown, strict=True)
        ]

    def _keep(self, ends: list[Weights], classes: NDArray[Any], t: float, n_rows: int) -> None:
        self.classes_ = classes
        self.n_iter_ = max(end.epochs for end in ends)
        self.t_ = t + self.n_iter_ * n_rows
        coef, intercept = np.array([e.coef for e in ends]), np.array([e.intercept for e in ends])
        averaged = [(k, end) for k, end in enumerate(ends) if end.average_coef is not None]
        self._unaveraged: Any = (coef.copy(), intercept.copy()) if averaged else None
        for k, end in averaged:
            coef[k], intercept[k] = end.average_coef, end.average_intercept
        self.coef_ = coef
        self.intercept_ = intercept.astype(coef.dtype) if averaged or len(ends) > 1 else intercept


def _dense(coef: Any) -> NDArray[Any]:
    return coef.toarray() if sparse.issparse(coef) else coef


def _starts(X: Matrix, classes: NDArray[Any], coef: Any, intercept: Any) -> list[Weights]:
    """Return the starting weights of each binary fit: those given, or zeros."""
    if len(classes) < 2:
        raise ValueError(
            f"The number of classes has to be greater than one; got 1 class: {classes}"
        )
    n_fits, d = 1 if len(classes) == 2 else len(classes), X.shape[1]
    if coef is None:
        coef = np.broadcast_to(X.dtype.type(0), (n_fits, d))
    else:
        coef = _given("coef_init", np.atleast_2d(_dense(coef)), (n_fits, d), X.dtype)
    if intercept is None:
        intercept = np.zeros(n_fits)
    else:
        intercept = _given("intercept_init", np.atleast_1d(intercept), (n_fits,), np.float64)
    return [Weights(coef[k], float(intercept[k])) for k in range(n_fits)]


def _given(name: str, values: NDArray[Any], shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    if values.shape != shape:
        raise ValueError(f"Provided {name} does not match dataset: {values.shape}, not {shape}.")
    values = values.astype(dtype, copy=False)
    if not np.isfinite(values).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return values
