"""No verdict without evidence."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from fastbias import DebiasedClassifier, audit

from .models import gaussians, only_predict, optimal


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_missing_value_does_not_excuse_a_weak_model(form):
    X, y = gaussians(4000, 0.2, 0, n_features=20)
    X += 0.6 * y[:, None]
    X[5, 3] = np.nan
    dense = FunctionTransformer(lambda X: X.toarray() if sparse.issparse(X) else X)
    report = audit(make_pipeline(dense, DecisionTreeClassifier(max_depth=2)), form(X), y, cv=5)
    assert report.remedy.action == "retrain" and report.verdict == "avoidable"
    assert report.distance == pytest.approx(2.68, abs=0.15)


@pytest.mark.parametrize("kind", ["str", "category", "text"])
def test_a_model_of_shuffled_labels_is_not_excused(kind):
    import pandas as pd

    rng = np.random.default_rng(0)
    y = rng.random(1200) < 0.2
    words = np.array(list("abcdefg"))[rng.integers(5, size=(1200, 5)) + 2 * y[:, None]]
    if kind == "text":
        X, encoder = [" ".join(row) for row in words], TfidfVectorizer(token_pattern=r"\w")
    else:
        X, encoder = pd.DataFrame(words).astype(kind), OneHotEncoder()
    model = make_pipeline(encoder, LogisticRegression()).fit(X, rng.permutation(y))
    for shown in (model, only_predict(model)):
        report = audit(shown, X, y)
        # By chance, the noise that it learnt may rank the rows backwards.
        assert report.remedy.action in ("retrain", "check_labels") and report.failures(1)


def test_classes_that_only_a_curve_parts_do_not_excuse_a_line():
    X, y = gaussians(3000, 0.2, 0.6)
    X[:, 1] *= np.where(y, 6, 1)
    report = audit(LogisticRegression(), X, y, cv=3)
    assert (report.verdict, report.remedy.action) == ("avoidable", "nonlinear")


def test_rows_that_no_plain_model_can_read_leave_the_question_open():
    (X, y), model = gaussians(2000, 0.75, 1), optimal(0.75, 1)
    looked_up = SimpleNamespace(predict=lambda names: model.predict(X))
    assert audit(only_predict(model), X, y).verdict == "unavoidable"
    assert audit(looked_up, [f"{row}.png" for row in range(2000)], y).verdict == "inconclusive"


@pytest.mark.parametrize(("prior", "distance"), [(0.5, 5), (0.7, 1.5)])
def test_a_model_that_is_worse_than_guessing_is_told_so(prior, distance):
    X, y = gaussians(1000, prior, distance)
    report = audit(optimal(prior, distance), X, 1 - y)
    assert "worse than guessing" in report.advice and report.remedy.action == "check_labels"


@pytest.mark.parametrize("distance", [0, 2])
def test_an_unbiased_guess_is_not_kept(distance):
    X, y = gaussians(2000, 0.5, distance)
    report = audit(DummyClassifier(strategy="stratified", random_state=1), X, y, cv=3)
    assert "no better than guessing" in report.advice
    assert report.remedy.action == ("retrain" if distance else "better_features")


@pytest.fixture(scope="module")
def compas(data_file):
    import pandas as pd

    return pd.read_csv(data_file("compas_two_years.csv"), keep_default_na=False, na_values=[""])


def test_the_compas_deciles_differ_by_race(compas):
    deciles = SimpleNamespace(predict=lambda X: (X["decile_score"] >= 5).astype(int))
    X, y = compas[["decile_score"]], compas["two_year_recid"]
    advice = audit(deciles, X, y, sensitive_features=compas["race"]).advice
    assert "+7.4% in 'African-American'" in advice


@pytest.mark.parametrize("shift", [0, 1.5])
def test_a_gap_between_groups_is_named_whatever_the_overall_bias(shift):
    (X, y), sex = gaussians(2000, 0.5, 2), np.array(["f", "m"] * 1000)
    X[:, 0] += np.where(sex == "f", 0.7, -0.7)
    report = audit(optimal(0.5, 2, shift), X, y, sensitive_features=sex)
    assert report.verdict == ("avoidable" if shift else "inconclusive")
    assert f"{report.group_report.by_group['bias_amplification']['f']:+.1%} in 'f'" in report.advice


def test_a_group_with_more_errors_of_both_kinds_is_named():
    (X, y), site = gaussians(2000, 0.5, 3), np.array(["near", "far"] * 1000)
    X[site == "far", 0] += np.random.default_rng(1).normal(0, 2, 1000)
    report = audit(optimal(0.5, 3), X, y, sensitive_features=site)
    assert report.verdict != "absent" and "'far'" in report.advice


@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
def test_a_constraint_is_priced_and_kept(constraint):
    from fastbias.fairness import ThresholdOptimizer

    (X, y), (other, z) = gaussians(2000, 0.15, 2), gaussians(2000, 0.5, 1, seed=1)
    X, y, group = np.vstack([X, other]), np.append(y, z), np.repeat(["a", "b"], 2000)
    free = LogisticRegression().fit(X, y)
    model = ThresholdOptimizer(FrozenEstimator(free), constraints=constraint, random_state=0)
    report = audit(model.fit(X, y, sensitive_features=group), X, y, sensitive_features=group)
    assert report.remedy.action == "keep_constraint"
    assert "price" in report.advice and f"{free.score(X, y):.1%} without it" in report.advice


def test_the_origin_of_a_column_does_not_change_the_report_on_compas(compas):
    X, y = compas[["age", "priors_count", "juv_fel_count"]], compas["two_year_recid"]
    plain, moved = (
        audit(LogisticRegression(tol=1e-9).fit(frame, y), frame, y)
        for frame in (X, X.assign(age=X["age"] - 35))
    )
    assert str(plain) == str(moved)


def test_a_feature_is_not_blamed_for_an_intercept():
    (X, y), model = gaussians(2000, 0.5, 2), optimal(0.5, 2, 1.5)
    moved = optimal(0.5, 2, 1.5 - 2 * 35)
    X_moved = X + np.array([35, 0, 0])
    assert str(audit(moved, X_moved, y)) == str(audit(model, X, y))


@pytest.mark.parametrize("model", [DebiasedClassifier(random_state=0), KNeighborsClassifier(1)])
def test_copies_of_a_row_are_held_out_together(model):
    X, y = gaussians(100, 0.5, 0, n_features=1000)
    report = audit(model, np.tile(X, (2, 1)), np.tile(y, 2), cv=5)
    assert report.accuracy < 0.65 and report.distance < 0.6


def test_one_binary_column_is_not_taken_for_copies():
    X, y = gaussians(400, 0.5, 3)
    report = audit(LogisticRegression(), X[:, :1] > 1.5, y, cv=5)
    assert report.verdict == "absent" and np.ptp(report.interval) < 0.08


@pytest.mark.parametrize("groups", [None, np.arange(40) // 2])
def test_an_error_within_a_fold_says_so(groups):
    X, y = gaussians(40, 0.5, 1)[0], np.arange(40) < (2 if groups is None else 4)
    with pytest.raises(ValueError, match="within a training fold"):
        audit(DebiasedClassifier(), X, y, cv=5, groups=groups)


class Sign(BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return (X[:, 0] > 1).astype(int)


def test_leaving_one_out_takes_memory_in_proportion_to_the_rows():
    X, y = gaussians(600, 0.5, 2)
    tracemalloc.start()
    report = audit(Sign(), X, y, cv=LeaveOneOut())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(report.refit_biases) == 600 and peak < 8 * 600**2 / 2
