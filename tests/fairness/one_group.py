import numpy as np

from fastbias.fairness import ThresholdOptimizer


def one_group(rows):
    return np.zeros(rows.shape[0] if hasattr(rows, "shape") else len(np.asarray(rows)), int)


class OneGroupOptimizer(ThresholdOptimizer):
    """Supplies the sensitive features, which the checks cannot."""

    def fit(self, X, y, sample_weight=None):
        groups = one_group(X if y is None else y)
        return super().fit(X, y, sensitive_features=groups, sample_weight=sample_weight)

    def predict(self, X):
        return super().predict(X, sensitive_features=one_group(X))

    def predict_proba(self, X):
        return super().predict_proba(X, sensitive_features=one_group(X))

    def score(self, X, y):
        return super().score(X, y, sensitive_features=one_group(X))
