"""`group_report` and `ThresholdOptimizer` against Fairlearn."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics, postprocessing
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score

from fastbias.fairness import ThresholdOptimizer, group_report

RACES = np.array(["African-American", "Asian", "Caucasian", "Hispanic", "Native American", "Other"])
GROUP_FORMS = {
    "integer groups": lambda codes: codes,
    "text groups in a Series": lambda codes: pd.Series(RACES.astype(object)[codes]),
}
# Fairlearn's time grows with each metric. It gets five; group_report always computes thirteen.
METRICS = {
    "count": metrics.count,
    "selection_rate": metrics.selection_rate,
    "accuracy_score": accuracy_score,
    "false_positive_rate": metrics.false_positive_rate,
    "false_negative_rate": metrics.false_negative_rate,
}
both = pytest.mark.parametrize("who", ["fastbias", "fairlearn"])


def measure(benchmark, who, work):
    return benchmark.pedantic(work, rounds=15 if who == "fastbias" else 1)


def report(who, y_true, y_pred, **options):
    if who == "fastbias":
        return group_report(y_true, y_pred, **options)
    return metrics.MetricFrame(metrics=METRICS, y_true=y_true, y_pred=y_pred, **options)


@both
@pytest.mark.parametrize("form", GROUP_FORMS)
def test_million_rows(benchmark, who, form):
    benchmark.group = f"group_report, 1,000,000 rows, six {form}"
    rng = np.random.default_rng(0)
    y_true, y_pred = rng.integers(2, size=(2, 1_000_000))
    groups = GROUP_FORMS[form](rng.integers(6, size=len(y_true)))

    def work():
        result = report(who, y_true, y_pred, sensitive_features=groups)
        return result.by_group, result.overall, result.difference(), result.ratio()

    assert measure(benchmark, who, work)[0]["count"].sum() == len(y_true)


@both
def test_bootstrap(benchmark, who, data_file):
    benchmark.group = "group_report, 200 resamples of COMPAS"
    data = pd.read_csv(data_file("compas_two_years.csv"), keep_default_na=False, na_values=[""])
    y_true, y_pred = data["two_year_recid"], (data["decile_score"] >= 5).astype(int)
    options = {"n_boot": 200, "ci_quantiles": [0.025, 0.975], "random_state": 0}

    def work():
        result = report(who, y_true, y_pred, sensitive_features=data["race"], **options)
        return result.by_group_ci, result.overall_ci, result.difference_ci(), result.ratio_ci()

    low, high = measure(benchmark, who, work)[0]
    assert (low["selection_rate"] < high["selection_rate"]).all()


@both
def test_thresholds(benchmark, who):
    benchmark.group = "ThresholdOptimizer.fit, equalized odds, 100,000 rows, six groups"
    rng = np.random.default_rng(0)
    y, groups = rng.integers(2, size=100_000), rng.integers(6, size=100_000)
    X = rng.normal(y * (1 + groups / 6))[:, None]
    optimizer = ThresholdOptimizer if who == "fastbias" else postprocessing.ThresholdOptimizer
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    model = optimizer(estimator=frozen, constraints="equalized_odds")
    measure(benchmark, who, lambda: model.fit(X, y, sensitive_features=groups))
    assert (model.predict(X, sensitive_features=groups) == y).mean() > 0.65
