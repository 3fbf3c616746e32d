"""A gate fails when it should, and a table of totals is worth its rows."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import fastbias as fb

TOTALS = {"y_true": [0, 0, 1, 1], "y_pred": [0, 1, 0, 1]}
COUNTS = [6000, 2500, 100, 1400]


def test_a_limit_on_groups_needs_groups():
    with pytest.raises(ValueError, match="sensitive_features"):
        fb.audit_predictions([0, 1] * 50, [0, 1] * 50).check(max_group_bias=0.01)


def test_opposite_biases_in_two_groups_do_not_cancel():
    y, group = np.arange(400) % 2, np.arange(400) // 200
    report = fb.audit_predictions(y, group, sensitive_features=group)
    assert report.bias == 0
    with pytest.raises(AssertionError, match="-50"):
        report.check()


def test_swapped_labels_fail():
    y = np.arange(400) % 2
    with pytest.raises(AssertionError, match="Check that the labels"):
        fb.audit_predictions(y, 1 - y).check()


def test_totals_are_audited_as_their_rows_are():
    report = fb.audit_predictions(**TOTALS, counts=COUNTS)
    rows = fb.audit_predictions(**{name: np.repeat(v, COUNTS) for name, v in TOTALS.items()})
    assert report.to_dict() == rows.to_dict()
    assert report.bias == pytest.approx(0.24)


def test_totals_given_as_weights_point_to_counts():
    assert "as counts" in str(fb.audit_predictions(**TOTALS, sample_weight=COUNTS))


def test_a_few_large_groups_point_to_sensitive_features():
    y, predicted, sex = np.random.default_rng(0).integers(2, size=(3, 15_000))
    assert "sensitive_features" in str(fb.audit_predictions(y, y | predicted, groups=sex))


def test_a_bias_that_every_refit_shares_gets_offsets():
    class Swinging(LogisticRegression):
        def fit(self, X, y):
            super().fit(X, y)
            self.intercept_ += 1.5 + len(y) % 2 / 2
            return self

    X, y = fb.datasets.make_asymmetric(9001, 2, 2, random_state=0)
    report = fb.audit(Swinging(), X, y, cv=3)
    assert np.ptp(report.refit_biases) > 0.04
    assert report.remedy.action == "offsets"
