import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import fastbias as fb


def test_bias_is_the_mean_excess_of_the_positive_class():
    truth, predicted = ["no", "no", "no", "yes"], ["yes", "yes", "no", "yes"]
    assert fb.bias_amplification(truth, predicted) == 0.5
    assert fb.bias_amplification(truth, predicted, pos_label="no") == -0.5
    assert fb.bias_amplification(truth, predicted, sample_weight=[3, 0, 1, 4]) == 3 / 8


def test_a_class_may_be_absent_from_one_side():
    assert fb.bias_amplification([0, 0], [0, 1]) == 0.5
    assert fb.bias_amplification(np.uint8([1, 0]), np.uint8([0, 0])) == -0.5
    assert fb.bias_amplification([1, 1], [1, 1]) == 0


@pytest.mark.parametrize(("constant", "score"), [("a", -0.25), ("b", -0.75)])
def test_the_scorer_is_minus_the_absolute_bias(constant, score):
    X, y = np.zeros((4, 1)), np.array(list("aaab"))
    model = DummyClassifier(strategy="constant", constant=constant).fit(X, y)
    assert fb.bias_scorer(model, X, y) == score


@pytest.mark.parametrize(
    ("truth", "predicted", "options", "message"),
    [
        ([0, 1], [0, 2], {}, "takes two classes"),
        (["n", "y"], ["n", "y"], {"pos_label": 1}, r"\['n', 'y'\]"),
        ([0, 1], [0.2, 0.9], {}, "continuous"),
        ([0, 1], ["0", "1"], {}, "mix text and numbers"),
        ([0, np.nan], [0, 1], {}, "NaN"),
        (["a", np.nan], ["a", "a"], {}, "missing"),
        (["a", None], ["a", "a"], {}, "missing"),
        (pd.array([True, None], dtype="boolean"), [0, 1], {}, "missing"),
        ([], [], {}, "no rows"),
        ([0, 1], [0, 1, 1], {}, "y_true has 2, y_pred has 3"),
        (pd.Series([0, 1]), pd.Series([0, 1], index=[1, 0]), {}, "indexes"),
        ([0, 1], [0, 1], {"sample_weight": [1, -1]}, "Negative"),
        ([0, 1], [0, 1], {"sample_weight": [0, 0]}, "non-zero"),
    ],
)
def test_bad_input(truth, predicted, options, message):
    with pytest.raises(ValueError, match=message):
        fb.bias_amplification(truth, predicted, **options)
