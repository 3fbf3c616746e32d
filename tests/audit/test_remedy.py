"""Running a remedy's line of code gives the bias and accuracy that it promised."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import fastbias as fb

from .models import gaussians, logits, optimal

SHARES = [0.5, 0.25, 0.15, 0.1]


def follow(report, **names):
    return eval(
        report.remedy.code, {"fb": fb, "np": np, "FrozenEstimator": FrozenEstimator, **names}
    )


def assert_kept(first, second):
    assert second.bias == pytest.approx(first.remedy.bias, abs=0.02)
    assert second.accuracy == pytest.approx(first.remedy.accuracy, abs=0.02)
    assert abs(second.bias) < 0.7 * abs(first.bias)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(class_weight={3: 20}),
        RandomForestClassifier(15, max_depth=4, class_weight={2: 5}, random_state=0),
    ],
)
def test_offsets_on_a_model(model, cv):
    (y, X), (y_new, X_new) = logits(3000, SHARES, 0), logits(6000, SHARES, 1)
    model.fit(*logits(1000, SHARES, 2)[::-1])
    report = fb.audit(model, X, y, cv=cv)
    assert report.remedy.action == "offsets"
    assert_kept(report, fb.audit(follow(report, model=model, X=X, y=y), X_new, y_new))


@pytest.mark.parametrize(
    ("prior", "distance", "action"), [(0.04, 2, "offsets"), (0.75, 0.5, "accept")]
)
def test_the_best_classifiers_bias_has_a_price(prior, distance, action):
    model, (X, y) = optimal(prior, distance), gaussians(10_000, prior, distance)
    report = fb.audit(model, X, y)
    assert (report.verdict, report.remedy.action) == ("unavoidable", action)
    assert report.remedy.accuracy < report.accuracy
    fixed = follow(report, model=model, X=X, y=y)
    assert_kept(report, fb.audit(fixed, *gaussians(10_000, prior, distance, seed=1)))


@pytest.mark.parametrize("form", ["logits", "probabilities", "first of two"])
def test_offsets_on_logged_scores(form):
    def rows(seed):
        if form == "first of two":
            y, scores = logits(5000, [0.6, 0.4], seed, distance=1.5, shifts=[2, 0])
            return y, expit(scores[:, 0] - scores[:, 1])
        y, scores = logits(5000, SHARES, seed, shifts=[0, 3, 0, -2])
        return y, scores if form == "logits" else softmax(scores, axis=1)

    (y, scores), (y_new, scores_new) = rows(0), rows(1)
    options = {"pos_label": 0} if form == "first of two" else {}
    report = fb.audit_predictions(y, y_score=scores, **options)
    offsets = follow(report, y_score=scores, y_true=y)
    assert_kept(report, fb.audit_predictions(y_new, offsets.predict(scores_new), **options))


def test_a_model_from_another_library_gets_offsets_for_its_scores():
    model = SimpleNamespace(predict=lambda X: X.argmax(1), predict_proba=lambda X: softmax(X, 1))
    (y, X), (y_new, X_new) = (logits(4000, SHARES, seed, shifts=[0, 3, 0, -2]) for seed in (0, 1))
    report = fb.audit(model, X, y)
    predicted = follow(report, model=model, X=X, y=y).predict(model.predict_proba(X_new))
    assert_kept(report, fb.audit_predictions(y_new, predicted))


def test_the_code_runs_with_a_class_that_the_model_never_saw():
    (y, X), (y_new, X_new) = logits(3000, SHARES, 0), logits(6000, SHARES, 1)
    model = LogisticRegression(class_weight={3: 20}).fit(*logits(1000, SHARES, 2)[::-1])
    y[:10], y_new[:20] = 7, 7
    report = fb.audit(model, X, y)
    assert_kept(report, fb.audit(follow(report, model=model, X=X, y=y), X_new, y_new))


def test_weights_reach_the_remedy():
    model, (X, y) = optimal(0.5, 2), gaussians(6000, 0.5, 2)
    weights = np.where(y, 1, 9)
    report = fb.audit(model, X, y, sample_weight=weights)
    fixed = follow(report, model=model, X=X, y=y, sample_weight=weights)
    assert_kept(report, fb.audit(fixed, *gaussians(10_000, 0.1, 2, seed=1)))


def test_the_promise_is_not_made_on_the_rows_that_tuned_it():
    promised, found = [], []
    for seed in range(8):
        y, scores = logits(300, [0.05] * 20, seed, shifts=4 * np.eye(20)[0])
        y_new, scores_new = logits(3000, [0.05] * 20, seed + 99, shifts=4 * np.eye(20)[0])
        report = fb.audit_predictions(y, y_score=scores)
        promised.append(report.remedy.accuracy)
        found.append(np.mean(follow(report, y_score=scores, y_true=y).predict(scores_new) == y_new))
    assert np.mean(promised) < np.mean(found) + 0.02
