"""Searches over parameters."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from sklearn import model_selection
from sklearn.base import clone, is_classifier

from ._candidates import UnsupportedError, candidates_of, ours_or_theirs, weights_for
from ._fitted import Task
from ._scoring import Scoring, score_split
from ._study import Study
from ._validation import replayable


class _TrainsTogether:
    """`fit` for a subclass of scikit-learn's searches, whose methods do all but the fitting."""

    def _settings(self) -> Iterable[dict[str, Any]]:
        raise NotImplementedError

    def fit(self: Any, X: Any, y: Any = None, **params: Any) -> Any:
        """Score every setting in every split, and refit the best.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        **params : dict
            `groups`, for the splitter, and the arguments of the estimator's `fit`.

        Returns
        -------
        self
        """
        given, self.cv = self.cv, replayable(self.cv)
        try:
            ours = partial(self._fit_together, X, y, params)
            return ours_or_theirs(X, y, ours, partial(super().fit, X, y, **params))  # type: ignore[misc]
        finally:
            self.cv = given

    def _fit_together(self: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
        groups = params.get("groups")
        fit_params = {name: value for name, value in params.items() if name != "groups"}
        weights = weights_for(self.estimator, fit_params, groups)
        is_customised = not self._run_search.__module__.startswith("sklearn.")
        if is_customised or getattr(self, "_skl_callbacks", None):
            raise UnsupportedError
        self._validate_params()
        scorers, refit_metric = self._get_scorers()
        score_params = self._get_routed_params_for_fit(params).scorer.score
        scoring = Scoring(scorers, score_params.get("sample_weight"))
        settings = list(self._settings())
        candidates = candidates_of(self.estimator, settings)
        study = Study(
            X, candidates, keeps=scoring.needs_models, n_jobs=self.n_jobs, verbose=self.verbose
        )
        labels = study.labels(y, weights)
        cv = model_selection.check_cv(self.cv, labels.y, classifier=is_classifier(self.estimator))
        splits = list(study.splits(cv, labels.y, groups))
        tasks = [Task(candidate, labels, *split) for candidate in candidates for split in splits]
        with study.running(len(tasks), len(labels.target.classes)):
            scored = study.run(tasks, partial(score_split, scoring, self.return_train_score))

        results = self._format_results(settings, len(splits), scored)
        self.multimetric_ = isinstance(scored[0]["test_scores"], dict)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(scored[0]["test_scores"])
            refit_metric = self.refit
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, refit_metric, results)
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{refit_metric}"][self.best_index_]
            self.best_params_ = results["params"][self.best_index_]
        if self.refit:
            self._refit(X, y, fit_params)
        self.scorer_ = getattr(scorers, "_scorers", scorers)
        self.cv_results_ = results
        self.n_splits_ = len(splits)
        return self

    def _refit(self: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        started = time.perf_counter()
        self.best_estimator_ = best.fit(X, y, **params)
        self.refit_time_ = time.perf_counter() - started
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


class GridSearchCV(_TrainsTogether, model_selection.GridSearchCV):
    """`sklearn.model_selection.GridSearchCV`, with its fits trained together.

    Parameters
    ----------
    estimator, param_grid, scoring, refit, cv, pre_dispatch, error_score, return_train_score
        As in scikit-learn.
    n_jobs, verbose
        As in `cross_validate`.

    Examples
    --------
    >>> import fastbias as fb
    >>> X, y = fb.datasets.make_asymmetric(100, 500, 3, random_state=0)
    >>> model = fb.SGDClassifier(random_state=0)
    >>> search = fb.model_selection.GridSearchCV(model, {"alpha": [0.01, 1]}).fit(X, y)
    >>> search.cv_results_["mean_test_score"].shape
    (2,)
    """

    def _settings(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterGrid(self.param_grid)


class RandomizedSearchCV(_TrainsTogether, model_selection.RandomizedSearchCV):
    """`sklearn.model_selection.RandomizedSearchCV`, with its fits trained together.

    Parameters
    ----------
    estimator, param_distributions, n_iter, scoring, refit, cv, pre_dispatch, random_state
        As in scikit-learn.
    error_score, return_train_score
        As in scikit-learn.
    n_jobs, verbose
        As in `cross_validate`.
    """

    def _settings(self) -> Iterable[dict[str, Any]]:
        return model_selection.ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
