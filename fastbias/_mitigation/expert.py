"""Influence-directed experts (Eq. 6 and 7) as an estimator."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import _safe_indexing, indexable

from .._linear import linear_scores
from .._matrix import check_matrix, stored_values
from .._parallel import check_n_jobs, map_fits
from .._params import check_flag
from .._search import search_expert
from .._sgd import SGDClassifier
from .._slice import apply_transformers, split_model
from .base import LinearFit, Mitigator, fit_linear, is_frozen
from .guard import bias_evidence, unpruned

_FOLDS = 5
_MAX_VALUES_TO_COPY = 1 << 24


class ExpertClassifier(Mitigator):
    """Keep the α most positive and β most negative features that leave the least bias.

    `estimator` is a linear classifier or a Pipeline that ends in one, as a `FrozenEstimator` if it
    is already fitted. The default is the paper's learner. `random_state` seeds it and the folds.

    With `guard`, features go only on evidence: the model's errors lean one way on the rows given;
    or, if it can be refitted, they lean under cross-validation and its experts make fewer.
    `guard=False` is the paper's Eq. 7, which can damage a model that is already good.

    Fitted attributes: `coef_`, `intercept_`, `classes_`, `alpha_`, `beta_`, `support_` (the kept
    features), `pruned_`, `reason_` (why, in words) and `estimator_` (the model before).
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        guard: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.guard = guard
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the estimator, unless it is frozen, and search for its expert on the same rows."""
        check_flag("guard", self.guard)
        check_n_jobs(self.n_jobs)
        X, classes, positive = self._check_data(X, y)
        fit = fit_linear(self._learner(), X, classes, positive)
        expert = search_expert(fit.features, positive, fit.coef, fit.intercept, n_jobs=self.n_jobs)
        prune, reason = True, "The guard is off."
        if np.array_equal(expert.coef, fit.coef):
            prune, reason = False, "No expert has less bias without more errors."
        elif self.guard:
            n_rows = len(positive)
            prune, reason = bias_evidence(expert.original_bias, expert.original_accuracy, n_rows)
            if not prune and not is_frozen(self.estimator):
                prune, held_out = self._held_out_evidence(X, classes, positive, fit)
                reason += " " + held_out
        if not prune:
            expert = unpruned(expert, fit.coef)
        self._keep(fit, classes, expert.support, fit.intercept)
        self.alpha_, self.beta_ = expert.alpha, expert.beta
        self.pruned_, self.reason_ = prune, reason
        return self

    def _held_out_evidence(
        self, X: Any, classes: NDArray[Any], positive: NDArray[np.bool_], whole: LinearFit
    ) -> tuple[bool, str]:
        """Look for the bias that a model hides by fitting its own rows perfectly."""
        if np.bincount(positive).min() < 2 * _FOLDS:
            return False, "A class has too few rows for cross-validation."
        n_values = stored_values(whole.features)
        if n_values > _MAX_VALUES_TO_COPY:
            return (
                False,
                "X is too large to copy into folds: freeze the model and give it new rows.",
            )
        (X,) = indexable(X)

        def predict(fold: tuple[Any, NDArray[np.intp], NDArray[np.intp]]) -> NDArray[np.bool_]:
            model, train, test = fold
            fit = fit_linear(model, _safe_indexing(X, train), classes, positive[train])
            expert = search_expert(
                fit.features, positive[train], fit.coef, fit.intercept, n_jobs=self.n_jobs
            )
            features = check_matrix(apply_transformers(fit.transformers, _safe_indexing(X, test)))
            return linear_scores(features, np.stack([fit.coef, expert.coef]), fit.intercept) > 0

        # A seeded model gives one result, whether or not the wrapper has a seed too.
        seed = 0 if self.random_state is None else self.random_state
        splits = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed).split(positive, positive)
        folds = [(copy.deepcopy(self._learner()), train, test) for train, test in splits]
        # Other solvers may not be thread-safe: liblinear has one global random generator.
        ours = isinstance(split_model(whole.model)[1], SGDClassifier)
        work = 10 * _FOLDS * n_values if ours else 0
        predicted = np.concatenate(map_fits(predict, folds, self.n_jobs, work)).astype(np.int8)
        excess = predicted - np.concatenate([positive[test] for *_, test in folds])[:, None]
        errors, expert_errors = np.count_nonzero(excess, axis=0)
        evident, _ = bias_evidence(excess[:, 0].mean(), 1 - errors / len(excess), len(excess))
        if not evident:
            return False, "Nor are its errors under cross-validation."
        return bool(expert_errors < errors), (
            f"Under cross-validation its {errors} errors are lopsided, "
            f"and its experts make {expert_errors}."
        )
