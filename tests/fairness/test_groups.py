"""Every function reads group columns in the same way."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression

from fastbias import fairness

X, Y = [[0.0], [1.0], [2.0], [3.0]], [0, 1, 0, 1]


def optimizer():
    return fairness.ThresholdOptimizer(LogisticRegression())


FUNCTIONS = {
    "group_report": lambda y, **groups: fairness.group_report(y, y, **groups),
    "fit": lambda y, **groups: optimizer().fit(X, y, **groups),
    "score": lambda y, **groups: (
        optimizer().fit(X, Y, sensitive_features=list("aabb")).score(X, y, **groups)
    ),
    "cleary_test": lambda y, **groups: fairness.cleary_test(y, X, **groups),
    "stop_rate_model": fairness.stop_rate_model,
    "outcome_test": lambda y, **groups: fairness.outcome_test(y, y, **groups),
    "threshold_test": lambda y, **groups: fairness.threshold_test(y, y, location=Y, **groups),
}
every_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


@every_function
@pytest.mark.parametrize(
    "groups",
    [
        ["a", "a", None, "b"],
        ["a", "a", np.nan, "b"],
        np.array([1, 1, np.nan, 2]),
        np.array(["a", "a", None, "b"]),
        pd.Series(["a", "a", None, "b"]),
        pd.Series(["a", "a", None, "b"], dtype="category"),
        pd.Series([1, 1, pd.NA, 2], dtype="Int64"),
        pd.DataFrame({"p": list("aabb"), "q": [1, 1, np.nan, 2]}),
        [("a", 1), ("a", 1), ("b", None), ("b", 2)],
        pd.Series([("a", 1), ("a", 1), ("b", np.nan), ("b", 2)]),
        pd.Series([("a", 1), ("a", 1), None, ("b", 2)]),
    ],
)
def test_a_missing_group_gives_one_error(function, groups):
    with pytest.raises(ValueError, match=r"^sensitive_features has missing values .* position 2\."):
        function(Y, sensitive_features=groups)


@every_function
def test_indexes_in_another_order_are_refused(function):
    groups = pd.Series(list("aabb"), index=[3, 2, 1, 0])
    for features in (groups, groups.to_frame(), {"p": groups, "q": Y}):
        with pytest.raises(ValueError, match="indexes"):
            function(pd.Series(Y), sensitive_features=features)


@every_function
@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (list("aab"), "inconsistent"),
        ("race", "one value a row"),
        (None, "one value a row"),
        ([(1, 2), (1,)] * 2, "different lengths"),
    ],
)
def test_what_is_not_a_column_is_refused(function, groups, message):
    with pytest.raises(ValueError, match=message):
        function(Y, sensitive_features=groups)


def test_two_columns_are_one_column_of_pairs():
    # Joining the values with a comma would merge the first two groups.
    pairs = [("a,b", "c"), ("a", "b,c"), ("a", "b,c"), ("z", "c")]
    frame = pd.DataFrame(pairs, columns=["p", "q"])
    forms = [frame, frame.to_dict("list"), np.array(pairs), pairs, pd.Series(pairs)]
    tables = [
        fairness.group_report(Y, Y[::-1], sensitive_features=form).by_group
        for form in [*forms, pd.MultiIndex.from_frame(frame)]
    ]
    for table in tables:
        assert table["count"].to_dict() == {("a", "b,c"): 2, ("a,b", "c"): 1, ("z", "c"): 1}
        assert table.index.nlevels == 2
        assert_array_equal(table, tables[0])


def test_a_categorical_keeps_its_order_and_drops_unused_values():
    groups = pd.Categorical(["low", "high", "low", "high"], ["low", "middle", "high"])
    table = fairness.group_report(Y, Y, sensitive_features=groups).by_group
    assert table.index.tolist() == ["low", "high"]


@given(st.lists(st.text("abé𝄞 ", max_size=4), min_size=1, max_size=40), st.sampled_from([1, 2, -1]))
def test_text_arrays_group_as_their_values_do(names, step):
    groups = np.array(names * 4)[::step]
    y = np.arange(len(groups)) % 2
    table = fairness.group_report(y, y, sensitive_features=groups).by_group
    expected = pd.Series(y).groupby(groups.tolist()).mean()
    assert list(table["base_rate"].items()) == list(expected.items())


@every_function
@pytest.mark.parametrize("groups", [[["a"], ["a", "b"], ["b"], []], pd.Series([{"a"}, {"b"}] * 2)])
def test_a_row_in_several_groups_is_refused(function, groups):
    with pytest.raises(ValueError, match=r"^sensitive_features must hold one .* join their names"):
        function(Y, sensitive_features=groups)


@pytest.mark.parametrize(
    "column",
    [
        np.linspace(0, 1, 200),
        np.linspace(0, 5, 200).round(1).tolist(),
        pd.DataFrame({"sex": [0, 1] * 100, "income": np.arange(200) * 37}),
        pd.date_range("2020", periods=200, freq="h"),
    ],
)
def test_a_continuous_column_is_refused(column):
    y = np.arange(200) % 2
    with pytest.raises(ValueError, match=r"^sensitive_features looks continuous.*qcut"):
        fairness.group_report(y, y, sensitive_features=column)
    with pytest.raises(ValueError, match="looks continuous"):
        optimizer().fit(y[:, None], y, sensitive_features=column)
    with pytest.raises(ValueError, match=r"^control_features looks continuous"):
        fairness.group_report(y, y, sensitive_features=y, control_features=column)


def test_numeric_codes_are_groups():
    y = np.arange(200) % 2
    for codes, count in [(np.arange(200.0) % 50, 50), (np.arange(200) % 4 / 2, 4)]:
        assert len(fairness.group_report(y, y, sensitive_features=codes).by_group) == count
    assert len(fairness.outcome_test([9] * 50, [3] * 50, sensitive_features=range(50))) == 50


def test_controls_must_share_the_index_of_the_groups():
    controls = pd.Series([1, 2, 1, 2], index=[3, 2, 1, 0])
    groups = {"p": pd.Series(list("aabb"))}
    with pytest.raises(ValueError, match="indexes"):
        fairness.group_report(Y, Y, sensitive_features=groups, control_features=controls)
