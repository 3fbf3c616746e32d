"""The linear base class, and how any fitted model is taken apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from .._input.anndata import Genes
from .._input.frames import as_array, is_frame
from .._input.labels import check_aligned, if_indexed, refuse_ignored_label
from .._input.lazy import where_x_is
from .._input.matrix import (
    as_matrix,
    is_anndata,
    on_host,
    opened,
    transposed_advice,
)
from .._input.names import check_columns
from .._matrix.aligned import AlignedMatrix
from .._matrix.interface import Matrix
from .._runtime.aliases import Floats


def linear_scores(X: Matrix, coef: Any, intercept: Any) -> NDArray[Any]:
    """Return X coefᵀ + intercept for a 2-D `coef`, as scikit-learn's linear models round it."""
    with np.errstate(over="ignore", invalid="ignore"):
        scores = X.matmul(coef.T) + intercept
    return scores[:, 0] if scores.shape[1] == 1 else scores


def finite_scores(X: Matrix, coef: Any, intercept: Any) -> NDArray[Any]:
    """Do the same, and name the cause of any score that is not finite."""
    scores = linear_scores(X, coef, intercept)
    if not np.isfinite(scores).all():
        X.raise_not_finite()
    return scores


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that ends with `classes_`, `coef_` and `intercept_`."""

    classes_: NDArray[Any]
    coef_: Any
    intercept_: NDArray[Any]
    _genes: dict[str, Any] | None = None  # the fields of `Genes`, if it was fitted on an AnnData

    @where_x_is
    def decision_function(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's score, one a class if there are more than two.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, a score above 0 predicts `classes_[1]`.
        """
        return self._scores(X)

    def _scores(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return self._decide(self._features(X))

    def _decide(self, matrix: Matrix) -> NDArray[Any]:
        # Dense weights carry any NaN in X to the scores.
        if sparse.issparse(self.coef_):
            matrix.check_finite()
        return finite_scores(matrix, self.coef_, self.intercept_)

    @where_x_is
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's class, in the labels that `fit` was given.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class with the highest score.
        """
        scores = self._scores(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of `predict`."""
        return accuracy_of(self, X, y, sample_weight)

    def _features(self, X: Any) -> Matrix:
        """Return the matrix that `coef_` applies to."""
        return self._check_X(X, reset=False)

    def _keep_genes(self, genes: dict[str, Any]) -> None:
        self._genes = genes
        self.feature_names_in_ = genes["names"]
        self.n_features_in_ = len(genes["names"])

    def _check_X(self, X: Any, *, reset: bool) -> Matrix:
        """Return X as a matrix, and record or compare its width and column names."""
        if is_anndata(X):
            if not reset:
                return match_genes(self, X)
            genes, cells = Genes.read(X)
            self._keep_genes(vars(genes))
            return cells
        if reset:
            self._genes = None
        matrix = as_matrix(X)
        n_rows, width = matrix.shape
        if not reset and width != n_rows == getattr(self, "n_features_in_", None):
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting {n_rows} "
                f"features as input. {transposed_advice('X', matrix.shape)}"
            )
        check_columns(self, X if is_frame(X) else matrix, reset=reset)
        return matrix

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def split_model(model: Any) -> tuple[list[Any], Any]:
    """Return the transformers that a fitted model applies, and the estimator that they feed."""
    if isinstance(model, FrozenEstimator):
        return split_model(model.estimator)
    if isinstance(model, Pipeline):
        *front, last = (step for _, step in model.steps)
        inner, head = split_model(last)
        # Samplers, in imbalanced-learn's pipelines, act only during fit.
        return [step for step in front if hasattr(step, "transform")] + inner, head
    if hasattr(model, "best_estimator_"):
        return split_model(model.best_estimator_)
    return list(getattr(model, "transformers_", [])), model


def apply_transformers(transformers: Sequence[Any], X: Any) -> Any:
    for transformer in transformers:
        X = transformer.transform(X)
    return X


def transformed_names(transformers: Sequence[Any], names: Any) -> Any:
    """Return the names of the features that come out, given those that go in, or None."""
    for transformer in transformers:
        names = transformer.get_feature_names_out(names)
    return names


def accuracy_of(model: Any, X: Any, y: Any, sample_weight: Any, **options: Any) -> float:
    """Do scikit-learn's `score`, but compare indexes, and take Dask's collections."""
    table, y, weights = opened(X, y, sample_weight)
    check_aligned(X=if_indexed(table), y=if_indexed(y), sample_weight=if_indexed(weights))
    predicted = on_host(model.predict(X, **options))
    labels = as_array(y)
    refuse_ignored_label(unique_labels(labels), model.classes_)
    return float(accuracy_score(labels, predicted, sample_weight=weights))


def is_frozen(model: Any) -> bool:
    """Say whether fitting leaves the model's classifier as it is."""
    return isinstance(model, FrozenEstimator) or (
        isinstance(model, Pipeline) and is_frozen(model.steps[-1][1])
    )


def is_linear(model: Any) -> bool:
    """Say whether a model is fitted, and ends in a linear classifier."""
    head = split_model(model)[1]
    return all(hasattr(head, name) for name in ("coef_", "intercept_", "classes_"))


def weights_of(head: Any) -> NDArray[Any]:
    return np.ravel(head.coef_.toarray() if sparse.issparse(head.coef_) else head.coef_)


def known_names(model: Any) -> NDArray[np.object_] | None:
    """Return the names of the columns that a model was fitted on, if it has any."""
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        names = getattr(model, "feature_names_", None)  # CatBoost's, which are positions by default
        if names is None or list(names) == list(map(str, range(len(names)))):
            return None
    return np.asarray(names, dtype=object)


def match_genes(model: Any, cells: Any) -> AlignedMatrix:
    """Line an AnnData up with the genes of a fitted model."""
    if fields := getattr(model, "_genes", None):
        genes = Genes(**fields)
    elif (names := known_names(model)) is not None:
        genes = Genes(names)
    else:
        raise ValueError(
            f"This {type(split_model(model)[1]).__name__} was fitted without names, so an "
            "AnnData's genes cannot be matched to it. Fit it on an AnnData or a DataFrame, or if "
            "the order is the same, pass .X."
        )
    return genes.match(cells, lambda: _gene_weights(model, genes))


def missing_share(model: Any, X: Any) -> float:
    """Return the share of a model's weights whose genes X lacks, if it is an AnnData."""
    fields = getattr(model, "_genes", None)
    if not is_anndata(X) or fields is None:
        return 0.0
    genes = Genes(**fields)
    return genes.missing_share(X, _gene_weights(model, genes))


def _gene_weights(model: Any, genes: Genes) -> Floats:
    """Return how much each gene matters, as far as the model shows it."""
    transformers, head = split_model(model)
    if not is_linear(head) and hasattr(head, "_genes"):  # one of our wrappers
        return _gene_weights(head.estimator_, genes)
    weights = getattr(head, "feature_importances_", np.zeros(0))
    if not len(weights) and is_linear(head):
        coef = head.coef_.toarray() if sparse.issparse(head.coef_) else head.coef_
        weights = np.linalg.norm(np.atleast_2d(coef), axis=0)
        if not transformers and genes.spreads is not None and len(weights) == len(genes.names):
            weights = weights * genes.spreads
    return weights if len(weights) == len(genes.names) else np.ones(len(genes.names))
