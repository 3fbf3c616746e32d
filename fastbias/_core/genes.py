"""Let a wrapper or an audit take an AnnData, though the model inside may take only a matrix."""

import copy
from importlib import import_module
from typing import Any

from scipy import sparse
from sklearn.frozen import FrozenEstimator

from .._base import match_genes
from .._utils.cells import Genes
from .._utils.matrix import is_anndata
from .._utils.memory import require_memory
from .._utils.names import check_columns


def read_cells(model: Any, X: Any, *, is_fitted: bool) -> tuple[Any, Any, dict[str, Any] | None]:
    """Return the model and the X to use together, and the genes to keep as `_genes`, if any.

    A fitted model that knows no names is taken to have been trained on these genes, in this order.
    """
    if not is_anndata(X):
        return model, X, None
    if not is_fitted or not hasattr(model, "feature_names_in_"):
        genes, matrix = Genes.read(X)
        return model, matrix, vars(genes)
    known = getattr(model, "_genes", None) or vars(Genes(model.feature_names_in_))
    return _without_names(model), model_input(model, X), known


def model_input(model: Any, X: Any) -> Any:
    """Return X as a fitted wrapper's own model takes it."""
    genes = getattr(model, "_genes", None)
    if not is_anndata(X):
        if genes is not None:  # the model inside was given no names to check
            check_columns(model, X, reset=False)
        return X
    matrix = match_genes(model, X).filled()
    if _knows_cells(model):
        return matrix
    if sparse.issparse(matrix):
        require_memory(8 * matrix.shape[0] * matrix.shape[1], "Making X a DataFrame")
        matrix = matrix.toarray()
    return import_module("pandas").DataFrame(matrix, X.obs_names, model.feature_names_in_)


def _knows_cells(model: Any) -> bool:
    """Say whether its names came from an AnnData. Otherwise it needs a DataFrame again."""
    genes = getattr(model, "_genes", None)
    return genes is not None and genes["means"] is not None


def _without_names(model: Any) -> Any:
    """Return a model of ours that will take its matched matrix without a warning."""
    if isinstance(model, FrozenEstimator):
        return FrozenEstimator(_without_names(model.estimator))
    if not _knows_cells(model):
        return model
    bare = copy.copy(model)
    vars(bare).pop("feature_names_in_", None)
    bare._genes = None
    return bare
