import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastbias as fb

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def expected_failures(estimator):
    if not isinstance(estimator, fb.SGDClassifier):
        return {}
    reason = "in SGD a weight is not a repeated row; scikit-learn's own fails this too"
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
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
