from importlib.util import find_spec

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastbias as fb

OPTIMIZERS = []
if find_spec("pandas"):
    from tests.fairness.one_group import OneGroupOptimizer

    OPTIMIZERS = [OneGroupOptimizer(LogisticRegression())]

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def expected_failures(estimator):
    failures = {}
    if isinstance(estimator, fb.SGDClassifier):
        reason = "in SGD a weight is not a repeated row; scikit-learn's own fails this too"
    elif estimator in OPTIMIZERS or isinstance(estimator, fb.OffsetClassifier):
        reason = "the check's splits test on copies of the training rows, which is refused"
    elif isinstance(estimator, fb.DebiasedClassifier):
        reason = "only the ratios of the weights matter, and a repeated row is dealt to one fold"
        failures["check_classifiers_train"] = "predict need not be the argmax of predict_proba"
    else:
        return {}
    return failures | {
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
        fb.L1Classifier(),
        fb.L1Classifier(LogisticRegression(), alphas=[0.1, 0.01]),
        fb.OffsetClassifier(LogisticRegression()),
        fb.DebiasedClassifier(),
        fb.DebiasedClassifier(max_features=2, prune=True),
        *OPTIMIZERS,
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
