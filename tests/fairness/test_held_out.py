"""The optimiser's constraint and accuracy carry over to new rows."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier

from fastbias.fairness import ThresholdOptimizer, group_report


def people(n, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=n)
    X = rng.normal(size=(n, 3))
    X[:, 0] += 1.5 * groups - 0.75
    return X, (2 * X[:, 0] + rng.logistic(size=n) > 0).astype(int), groups


@pytest.mark.parametrize(
    ("estimator", "copies", "cv"),
    [
        (RandomForestClassifier(15, random_state=0), 1, 3),
        (KNeighborsClassifier(10, weights="distance"), 2, 5),
        (KNeighborsClassifier(10, weights="distance"), 1, ShuffleSplit(8, random_state=0)),
    ],
)
def test_a_model_that_memorises_meets_the_constraint_on_new_rows(estimator, copies, cv):
    X, y, groups = (np.repeat(part, copies, axis=0) for part in people(3000, 0))
    model = ThresholdOptimizer(estimator, cv=cv, random_state=0)
    model.fit(X, y, sensitive_features=groups)
    X, y, groups = people(8000, 1)
    before, after = (
        group_report(y, predicted, sensitive_features=groups).definitions()["equalized_odds"]
        for predicted in (model.estimator_.predict(X), model.predict(X, sensitive_features=groups))
    )
    assert after < 0.1 < 0.2 < before


def test_groups_and_row_parameters_reach_the_folds():
    seen = []

    class Recorder(LogisticRegression):
        def fit(self, X, y, person, note):
            seen.append((len(X), len(person), len(set(person)), note))
            return super().fit(X, y)

    X, y, groups = people(400, 0)
    person = np.arange(400) // 10
    ThresholdOptimizer(Recorder(), cv=GroupKFold(2)).fit(
        X, y, sensitive_features=groups, groups=person, person=person, note="text"
    )
    assert seen == [(400, 400, 40, "text"), *[(200, 200, 20, "text")] * 2]


@pytest.mark.parametrize(
    ("incomes", "labels"), [([1, -1], [0, 1]), ([2, 1, 0, -1, 0.5, -2], [0, 0, 1, 1, 0, 1])]
)
def test_a_tiny_misranked_group_costs_nobody(incomes, labels):
    X, y, groups = people(3000, 0)
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    clean = ThresholdOptimizer(frozen).fit(X, y, sensitive_features=groups)
    extra = np.outer(incomes, [1, 0, 0])
    with pytest.warns(UserWarning, match="rates of 2, so"):
        model = ThresholdOptimizer(frozen).fit(
            np.r_[X, extra], np.r_[y, labels], sensitive_features=np.r_[groups, [2] * len(labels)]
        )
    X, y, groups = people(8000, 1)
    floor = clean.score(X, y, sensitive_features=groups) - 0.01
    assert model.score(X, y, sensitive_features=groups) > floor
    assert model.score(X, y, sensitive_features=np.full(len(y), 2)) > floor


def test_a_large_group_that_cannot_be_ranked_still_binds():
    X, y, groups = people(6000, 0)
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    groups[:2000], X[:2000] = 2, 0
    model = ThresholdOptimizer(frozen).fit(X, y, sensitive_features=groups)
    assert np.ptp(model.predict_proba(X, sensitive_features=groups)[:, 1]) < 1e-9


@pytest.mark.parametrize("batch", [1, 3])
def test_a_seeded_model_mixes_over_small_batches_of_equal_rows(batch):
    def draws():
        model = ThresholdOptimizer(frozen, constraints="no_bias_amplification", random_state=0)
        model.fit([[0], [0]], [0, 1], sensitive_features=[0, 0])
        return [model.predict([[0]] * batch, sensitive_features=[0] * batch) for _ in range(100)]

    frozen = FrozenEstimator(LogisticRegression().fit([[0], [1]], [0, 1]))
    first = draws()
    assert np.mean(first, axis=0) == pytest.approx(0.5, abs=0.16)
    assert np.array_equal(first, draws())
