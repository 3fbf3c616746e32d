"""Turn SGDClassifier's parameters into jobs, and their weights into its attributes."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar, compute_class_weight

from .._base import LinearClassifier
from .._utils.aliases import Integers, Matrix
from .._utils.arguments import check_finite_scalar
from .._utils.labels import as_labels, as_weights, check_aligned, if_indexed
from .._utils.lazy import as_spread
from .._utils.target import Target
from .._utils.threads import check_n_jobs
from .jobs import Job, Weights, draw_seeds_and_validation, starting_weights
from .settings import Settings


class BaseSGD(LinearClassifier):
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

    def _settings(self) -> Settings:
        check_scalar(self.early_stopping, "early_stopping", (bool, np.bool_))
        check_scalar(self.warm_start, "warm_start", (bool, np.bool_))
        check_finite_scalar(
            self.validation_fraction,
            "validation_fraction",
            min_val=0,
            max_val=1,
            include_boundaries="neither",
        )
        check_n_jobs(self.n_jobs)
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    def _check_data(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool
    ) -> tuple[Matrix, NDArray[Any]]:
        X = as_spread(X)
        matrix, labels = self._check_X(X, reset=reset, by_rows=True), as_labels(y)
        # Only pandas objects have more to compare than the validated arrays.
        check_aligned(
            X=if_indexed(X, matrix),
            y=if_indexed(y, labels),
            sample_weight=if_indexed(sample_weight),
        )
        return matrix, labels

    def _jobs(
        self,
        X: Matrix,
        labels: NDArray[Any],
        classes: NDArray[Any],
        sample_weight: ArrayLike | None,
        settings: Settings,
        starts: list[Weights],
        among: Integers | None = None,
    ) -> list[Job]:
        """Return one binary fit, or one a class, as if X had only the rows `among` those given."""
        seen = labels if among is None else labels[among]
        by_class = np.ones(len(classes))
        if self.class_weight is not None:
            by_class = compute_class_weight(self.class_weight, classes=classes, y=seen)
            if not np.isfinite(by_class).all():
                raise ValueError("class_weight contains NaN or infinity.")
        fraction = self.validation_fraction if self.early_stopping else None
        seeds, validation = draw_seeds_and_validation(
            seen, len(classes), fraction, self.random_state
        )
        if validation is not None and among is not None:
            validation = among[validation]
        weights = as_weights(sample_weight, len(labels), allow_all_zero=self.early_stopping)
        if validation is not None and not weights[validation].any():
            raise ValueError(
                "The sample weights for validation set are all zero, consider using a different "
                "random state."
            )
        first, rest = (1, by_class[0]) if len(classes) == 2 else (0, 1.0)
        jobs = []
        for k, (seed, start) in enumerate(zip(seeds, starts, strict=True), first):
            pair = (rest, by_class[k])
            jobs.append(
                Job(settings, labels, classes[k], weights, pair, seed, start, validation, among)
            )
        return jobs

    def _binary_job(self, X: Matrix, target: Target, among: Integers | None) -> Job:
        """Return the fit that a fresh copy of this model would make on some rows of two classes."""
        start = Weights(np.zeros(X.shape[1], X.dtype))
        (job,) = self._jobs(
            X, target.labels, target.classes, None, self._settings(), [start], among
        )
        return job

    def _resume(self, X: Matrix, classes: NDArray[Any]) -> list[Weights]:
        coef, intercept = getattr(self, "coef_", None), getattr(self, "intercept_", None)
        shown = starting_weights(X, classes, coef, intercept)
        if not self.average or getattr(self, "_unaveraged", None) is None:
            return shown
        return [
            Weights(last.coef, last.intercept, average.coef, average.intercept)
            for last, average in zip(
                starting_weights(X, classes, *self._unaveraged), shown, strict=True
            )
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
