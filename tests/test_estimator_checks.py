import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastbias as fb
from fastbias.fairness import ThresholdOptimizer

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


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


def expected_failures(estimator):
    if isinstance(estimator, fb.SGDClassifier):
        reason = "in SGD a weight is not a repeated row; scikit-learn's own fails this too"
    elif isinstance(estimator, ThresholdOptimizer):
        reason = "the check's splits test on copies of the training rows, which is refused"
    else:
        return {}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [
        fb.SGDClassifier(),
        fb.SGDClassifier("log_loss", penalty="elasticnet", average=True),
        fb.ExpertClassifier(),
        fb.ExpertClassifier(guard=False),
        fb.ExpertClassifier(LogisticRegression()),
        fb.ParityClassifier(),
        fb.ParityClassifier(LogisticRegression()),
        OneGroupOptimizer(LogisticRegression()),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
