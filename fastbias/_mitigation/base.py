"""What the mitigators share: they fit or unwrap a linear model, and keep some of its features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.base import TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._labels import check_aligned, check_binary, encode_binary
from .._linear import LinearClassifier
from .._matrix import Matrix, check_finite, check_matrix
from .._sgd import papers_learner
from .._slice import apply_transformers, split_model, transformed_names


@dataclass(frozen=True)
class LinearFit:
    """A fitted model's linear part, with the rows as that part sees them."""

    model: Any
    transformers: list[Any]
    features: Matrix
    coef: NDArray[Any]
    intercept: NDArray[Any]


def _is_logistic(mitigator: "Mitigator") -> bool:
    model = getattr(mitigator, "estimator_", mitigator.estimator)
    head = split_model(model)[1]
    logistic = isinstance(head, LogisticRegression) or getattr(head, "loss", None) == "log_loss"
    return head is None or logistic


def is_frozen(model: Any) -> bool:
    """Say whether fitting leaves the model's classifier as it is."""
    return isinstance(model, FrozenEstimator) or (
        isinstance(model, Pipeline) and is_frozen(model.steps[-1][1])
    )


class Mitigator(TransformerMixin, LinearClassifier):
    """`coef_` and `support_` describe the features after `transformers_`, if there are any."""

    estimator: Any
    random_state: Any

    @available_if(_is_logistic)
    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Return the logistic function of the score, if the estimator is a logistic model.

        Removing features changes the scale of the scores, so these are not calibrated.
        """
        chances = expit(self.decision_function(X))
        return np.column_stack([1 - chances, chances])

    def transform(self, X: ArrayLike) -> Any:
        """Return the columns that were kept."""
        check_is_fitted(self)
        features = self._features(X)
        check_finite(features)
        kept = features[:, self.support_]
        return sparse.csr_matrix(kept) if sparse.isspmatrix(X) and sparse.issparse(kept) else kept

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the names of the columns that were kept."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        if input_features is not None:
            given = np.asarray(input_features, dtype=object)
            if names is not None and not np.array_equal(names, given):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(given) != getattr(self, "n_features_in_", len(given)):
                raise ValueError(
                    "input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(given)}"
                )
            names = given
        names = transformed_names(self.transformers_, names)
        if names is None:
            return np.array([f"x{j}" for j in np.flatnonzero(self.support_)], dtype=object)
        return np.asarray(names, dtype=object)[self.support_]

    def _learner(self) -> Any:
        """Return a model to fit. `random_state` seeds whatever has no seed of its own."""
        if self.estimator is None:
            return papers_learner(self.random_state, getattr(self, "n_jobs", None))
        model = clone(self.estimator)
        if self.random_state is not None and not is_frozen(model):
            unseeded = [
                name
                for name, value in model.get_params().items()
                if name.split("__")[-1] == "random_state" and value is None
            ]
            model.set_params(**dict.fromkeys(unseeded, self.random_state))
        return model

    def _check_data(self, X: Any, y: Any) -> tuple[Any, NDArray[Any], NDArray[np.bool_]]:
        """Return X as the estimator should get it, the classes, and which rows have the second."""
        classes, positive = encode_binary(y)
        if self.estimator is None:
            X = self._check_X(X, reset=True, by_rows=True)
        else:
            self._check_raw(X, reset=True)
        check_aligned(X=X, y=positive)
        return X, classes, positive

    def _check_raw(self, X: Any, *, reset: bool) -> None:
        """Check input for another estimator, which may take text or mixed columns."""
        if sparse.issparse(X):
            check_matrix(X)  # others crash on corrupt indices
        validate_data(self, X, reset=reset, skip_check_array=True)

    def _features(self, X: Any) -> Matrix:
        if not self.transformers_:
            return super()._features(X)
        self._check_raw(X, reset=False)
        return check_matrix(apply_transformers(self.transformers_, X))

    def _keep(
        self,
        fit: LinearFit,
        classes: NDArray[Any],
        support: NDArray[np.bool_],
        intercept: NDArray[Any],
    ) -> None:
        self.estimator_, self.transformers_, self.classes_ = fit.model, fit.transformers, classes
        self.support_ = support
        self.coef_, self.intercept_ = np.where(support, fit.coef, 0)[None], intercept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        if self.estimator is not None:
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags


def fit_linear(model: Any, X: Any, classes: NDArray[Any], positive: NDArray[np.bool_]) -> LinearFit:
    """Fit `model`, unless it is frozen, and copy out its linear part."""
    if not isinstance(model, FrozenEstimator):
        model.fit(X, classes[positive.astype(np.intp)])
    else:
        check_is_fitted(model.estimator)
    transformers, head = split_model(model)
    if not all(hasattr(head, name) for name in ("coef_", "intercept_", "classes_")):
        raise ValueError(
            "estimator must be a linear classifier, with coef_ and intercept_, or a Pipeline "
            f"that ends in one; got {type(head).__name__}."
        )
    check_binary(head.classes_)
    if head.classes_.tolist() != classes.tolist():
        raise ValueError(f"y has the classes {classes}, but the model has {head.classes_}.")
    if not transformers and hasattr(head, "n_features_in_") and hasattr(X, "shape"):
        validate_data(head, X, reset=False, skip_check_array=True)
    features = check_matrix(apply_transformers(transformers, X))
    coef = head.coef_.toarray() if sparse.issparse(head.coef_) else head.coef_
    if np.size(coef) != features.shape[1]:
        raise ValueError(f"X has {features.shape[1]} features, but the model has {np.size(coef)}.")
    return LinearFit(
        model, transformers, features, np.array(coef).ravel(), np.array(head.intercept_, ndmin=1)
    )
