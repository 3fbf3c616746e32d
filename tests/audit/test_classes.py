"""Many classes, weights, and predictions without their model."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support
from sklearn.model_selection import KFold, cross_val_predict

from fastbias import audit, audit_predictions

from .models import gaussians, logits, optimal

SHARES, SHIFTS = [0.4, 0.3, 0.2, 0.1], [0, 3, 0, -2]


@pytest.mark.parametrize("weighted", [False, True])
def test_each_class_has_scikit_learns_figures(weighted):
    y, scores = logits(1000, SHARES, shifts=SHIFTS)
    weights = np.random.default_rng(1).integers(4, size=1000) if weighted else None
    report = audit_predictions(y, y_score=scores, sample_weight=weights)
    joint = confusion_matrix(y, scores.argmax(1), sample_weight=weights, normalize="all")
    true, predicted = joint.sum(axis=1), joint.sum(axis=0)
    precision, recall, *_ = precision_recall_fscore_support(
        y, scores.argmax(1), average=None, sample_weight=weights
    )
    names = "true_share", "predicted_share", "bias", "ratio", "recall", "precision"
    found = [[getattr(figures, name) for figures in report.by_class] for name in names]
    expected = [true, predicted, predicted - true, predicted / true, recall, precision]
    np.testing.assert_allclose(found, expected)
    assert report.bias == pytest.approx(np.abs(predicted - true).sum() / 2)
    assert report.accuracy == pytest.approx(joint.trace())
    assert report.prior is report.distance is report.pos_label is None
    assert report.verdict == "avoidable" and "class 1 too often" in report.finding


def test_the_scale_of_the_weights_and_rows_without_any_do_not_matter():
    (X, y), model = gaussians(600, 0.7, 2), optimal(0.7, 2, 1.5)
    kept = np.arange(600) % 3 > 0
    weighted, plain = audit(model, X, y, sample_weight=1e-9 * kept), audit(model, X[kept], y[kept])
    assert (weighted.n_rows, weighted.interval) == (400, plain.interval)
    assert (weighted.mean_asymmetry, weighted.verdict) == (plain.mean_asymmetry, plain.verdict)


def test_a_model_and_its_logged_scores_give_the_same_figures():
    y, X = logits(900, SHARES)
    y = np.array(list("dcba"))[y]
    model = LogisticRegression(class_weight={"a": 30}).fit(X[:300], y[:300])
    whole = audit(model, X[300:], y[300:])
    logged = audit_predictions(y[300:], y_score=model.decision_function(X[300:]))
    assert (logged.by_class, logged.advice) == (whole.by_class, whole.advice)
    assert audit_predictions(y[300:], model.predict(X[300:])).remedy.action == "scores"


def test_the_columns_of_scores_are_found_by_name():
    import pandas as pd

    y, scores = logits(500, SHARES, shifts=SHIFTS)
    expected, order = audit_predictions(y, y_score=scores), [2, 0, 3, 1]
    for report in (
        audit_predictions(y, y_score=scores[:, order], classes=order),
        audit_predictions(y, y_score=pd.DataFrame(scores[:, order], columns=order)),
        audit_predictions(y, y_score=pd.DataFrame(scores[:, order], columns=list("2031"))),
    ):
        assert (report.by_class, report.advice) == (expected.by_class, expected.advice)
    assert audit_predictions(y, y_score=softmax(scores, axis=1)).by_class == expected.by_class


def test_one_column_of_scores_is_the_positive_class():
    X, y = gaussians(500, 0.5, 2)
    margins = optimal(0.5, 2, 1.5).decision_function(X)
    expected = audit_predictions(y, (margins > 0).astype(int))
    for scores in (
        margins,
        expit(margins),
        expit(margins)[:, None],
        expit(np.c_[-margins, margins]),
    ):
        assert audit_predictions(y, y_score=scores).bias == expected.bias > 0.1
    assert audit_predictions(y, y_score=-margins, classes=[1, 0]).bias == expected.bias
    mirror = audit_predictions(y, y_score=-margins, pos_label=0)
    assert (mirror.pos_label, mirror.bias) == (0, -expected.bias)


def test_scores_alone_never_make_a_bias_unavoidable():
    (X, y), model = gaussians(4000, 0.75, 0.5), optimal(0.75, 0.5)
    report = audit_predictions(y, y_score=model.decision_function(X))
    assert (report.verdict, report.remedy.action) == ("inconclusive", "accept")
    assert audit(model, X, y).verdict == "unavoidable"


def test_a_rare_class_that_is_mostly_missed_is_named():
    y, scores = logits(5000, [0.5, 0.48, 0.02], distance=3, shifts=[0, 0, -7])
    report = audit_predictions(y, y_score=scores)
    assert report.bias < 0.02 and report.accuracy > 0.95
    assert f"misses {1 - report.by_class[2].recall:.0%} of the rows of class 2" in report.finding


@pytest.mark.parametrize("k", [3, 50])
def test_noise_in_many_classes_is_no_bias(k):
    samples = (logits(3000, [1 / k] * k, seed) for seed in range(10))
    reports = [audit_predictions(y, y_score=scores) for y, scores in samples]
    assert sum(report.verdict == "absent" for report in reports) >= 8


def test_a_guess_among_many_classes_is_not_kept():
    y, scores = logits(2000, SHARES)
    assert "no better than guessing" in audit_predictions(y, y_score=scores[::-1]).finding
    shifted = audit_predictions((y + 1) % 4, y_score=scores, classes=range(4))
    assert "worse than guessing" in shifted.finding


def test_rows_that_went_to_a_class_with_no_rows_count():
    y, scores = logits(2000, SHARES, shifts=SHIFTS)
    y, scores = y[y > 1], scores[y > 1]
    report = audit_predictions(y, y_score=scores)
    assert report.accuracy == pytest.approx(np.mean(scores.argmax(1) == y))
    assert report.by_class[1].recall is None and report.by_class[1].bias > 0.05


def test_out_of_fold_with_a_class_that_a_fold_lacks():
    y, X = logits(300, SHARES)
    y[0], model, folds = 9, LogisticRegression(class_weight={3: 20}), KFold(3)
    report = audit(model, X, y, cv=folds)
    assert report.accuracy == pytest.approx(np.mean(cross_val_predict(model, X, y, cv=folds) == y))
    assert report.by_class[-1].recall == 0 and len(report.refit_biases) == 3


def test_a_forest_is_not_cleared_on_its_training_rows():
    y, X = logits(400, SHARES, distance=1.5)
    report = audit(RandomForestClassifier(20, random_state=0).fit(X, y), X, y)
    assert report.remedy.action == "held_out_rows"


def test_replicates_count_once_with_many_classes():
    y, scores = logits(300, SHARES, shifts=SHIFTS)
    rows = np.arange(300).repeat(4)
    once = audit_predictions(y, y_score=scores)
    often = audit_predictions(y[rows], y_score=scores[rows], groups=rows)
    assert often.interval == pytest.approx(once.interval, abs=0.005)


def test_groups_with_many_classes():
    y, scores = logits(3000, [0.25] * 4)
    site = np.array(["east", "north", "west"] * 1000)
    assert "differ" not in audit_predictions(y, y_score=scores, sensitive_features=site).finding
    scores[site == "west", 2] += 3
    report = audit_predictions(y, y_score=scores, sensitive_features=site)
    west = audit_predictions(y[2::3], y_score=scores[2::3])
    assert f"the bias of class 2 is {west.by_class[2].bias:+.1%} in 'west'" in report.finding
    assert (report.by_group[2].bias, report.by_group[2].interval) == (west.bias, west.interval)


def test_refusals():
    y, scores = logits(40, SHARES)
    for options, cause in [
        ({}, "y_pred, y_score or both"),
        ({"y_pred": y[1:]}, "inconsistent numbers"),
        ({"y_pred": y.astype(str)}, "the model predicts"),
        ({"y_pred": scores[:, 0]}, "continuous"),
        ({"y_score": scores[:, :3]}, "a column for each class"),
        ({"y_score": scores[:, 0]}, "a column for each class"),
        ({"y_score": scores * np.nan}, "NaN"),
        ({"y_score": scores, "classes": [0, 1, 2]}, "a column for each"),
        ({"y_score": scores, "classes": [0, 1, 2, 2]}, "twice"),
    ]:
        with pytest.raises(ValueError, match=cause):
            audit_predictions(y, **options)
