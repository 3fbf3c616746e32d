"""Record and compare the columns of X, by scikit-learn's rule but without a visit to each."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from .frames import column_names
from .lazy import is_spread


def check_columns(model: Any, X: Any, *, reset: bool) -> None:
    """Set the model's `n_features_in_` and `feature_names_in_`, or check X against them."""
    if is_spread(X):
        X = X.header
    names = getattr(model, "feature_names_in_", None)
    is_array = isinstance(X, np.ndarray | sparse.sparray | sparse.spmatrix) and X.ndim == 2
    if is_array and names is None:
        if reset:
            model.n_features_in_ = X.shape[1]
        if X.shape[1] == getattr(model, "n_features_in_", None):
            return
    elif not reset and names is not None and column_names(X) == np.asarray(names).tolist():
        return
    # It words the errors and warnings, which programs match.
    validate_data(model, X, reset=reset, skip_check_array=True)
