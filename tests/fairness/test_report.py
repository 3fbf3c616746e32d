import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.metrics import accuracy_score, precision_score

from fastbias import bias_amplification
from fastbias.fairness import group_report

from .real_data import adult, compas

AABB = ["a", "a", "b", "b"]


def sample(n=400, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "group": rng.choice(["a", "b", "c"], n),
            "band": rng.integers(2, size=n),
            "score": rng.random(n),
            "weight": rng.exponential(size=n),
        }
    )
    data["y"] = (rng.random(n) < data["score"]).astype(int)
    data["pred"] = (data["score"] > 0.4).astype(int)
    return data


def plain_rates(y, pred, weights):
    def mean(values, among):
        return np.average(values[among], weights=weights[among]) if weights[among].any() else np.nan

    everyone = np.ones(len(y), bool)
    return {
        "count": len(y),
        "base_rate": mean(y, everyone),
        "selection_rate": mean(pred, everyone),
        "accuracy_score": mean(y == pred, everyone),
        "true_positive_rate": mean(pred, y),
        "false_positive_rate": mean(pred, ~y),
        "true_negative_rate": mean(~pred, ~y),
        "false_negative_rate": mean(~pred, y),
        "positive_predictive_value": mean(y, pred),
        "negative_predictive_value": mean(~y, ~pred),
        "false_discovery_rate": mean(~y, pred),
        "false_omission_rate": mean(y, ~pred),
        "bias_amplification": mean(pred * 1.0 - y, everyone),
    }


@given(
    st.lists(
        st.tuples(st.booleans(), st.booleans(), st.sampled_from("abc"), st.integers(0, 3)),
        max_size=30,
    )
)
def test_rates_match_their_definitions(rows):
    y, pred, groups, weights = map(np.array, zip((True, False, "a", 1), *rows, strict=True))
    report = group_report(y, pred, sensitive_features=groups, sample_weight=weights)
    expected = pd.DataFrame(
        {g: plain_rates(y[groups == g], pred[groups == g], weights[groups == g]) for g in groups}
    ).T.sort_index()
    assert_frame_equal(
        report.by_group, expected, check_dtype=False, check_names=False, check_index_type=False
    )
    assert_series_equal(report.overall, pd.Series(plain_rates(y, pred, weights)))
    assert_series_equal(report.difference(), expected.max() - expected.min())


def test_compas_gives_propublicas_rates(data_file):
    y, deciles, cut, columns = compas(data_file)
    rates = group_report(y, deciles >= cut, sensitive_features=columns["race"]).by_group
    rates = rates.loc[["African-American", "Caucasian"]] * 100
    assert rates["false_positive_rate"].round(2).tolist() == [44.85, 23.45]
    assert rates["false_negative_rate"].round(2).tolist() == [27.99, 47.72]


def assert_equals_fairlearn(y, pred, weights=None, **features):
    names = ["selection_rate"]
    names += [f"{a}_{b}_rate" for a in ("true", "false") for b in ("positive", "negative")]
    metrics = {name: getattr(fairlearn, name) for name in names}
    metrics |= {"accuracy_score": accuracy_score, "positive_predictive_value": precision_score}
    params = None if weights is None else {name: {"sample_weight": weights} for name in metrics}
    metrics["count"] = fairlearn.count
    theirs = fairlearn.MetricFrame(
        metrics=metrics, y_true=y, y_pred=pred, sample_params=params, **features
    )
    ours = group_report(y, pred, sample_weight=weights, **features)
    assert ours.by_group.index.tolist() == theirs.by_group.index.tolist()
    assert ours.by_group.index.names == theirs.by_group.index.names
    pairs = [(ours.by_group, theirs.by_group), (ours.overall, theirs.overall)]
    for method in ("between_groups", "to_overall"):
        pairs += [(ours.difference(method), theirs.difference(method))]
        pairs += [(ours.ratio(method), theirs.ratio(method))]
    for mine, other in pairs:
        assert_allclose(mine[list(metrics)], other[list(metrics)].astype(float), atol=1e-12)


@pytest.mark.parametrize("load", [compas, adult])
def test_rates_equal_fairlearns_on_real_data(load, data_file):
    y, scores, cut, columns = load(data_file)
    assert_equals_fairlearn(y, (scores >= cut).astype(int), sensitive_features=columns["race"])


def test_weights_controls_and_several_columns_equal_fairlearns():
    data = sample()
    y, pred = data["y"], data["pred"]
    assert_equals_fairlearn(y, pred, data["weight"], sensitive_features=data[["group", "band"]])
    assert_equals_fairlearn(
        y, pred, sensitive_features=data["group"].to_numpy(), control_features=data["band"]
    )


def test_definitions():
    data = sample()
    y, pred, groups = data["y"], data["pred"], {"sensitive_features": data["group"]}
    gaps = group_report(y, pred, **groups, control_features=data["band"]).definitions()

    def gap(rows, column):
        return np.ptp(rows.groupby("group")[column].mean())

    expected = {
        "demographic_parity": fairlearn.demographic_parity_difference(y, pred, **groups),
        "equal_opportunity": fairlearn.equal_opportunity_difference(y, pred, **groups),
        "equalized_odds": fairlearn.equalized_odds_difference(y, pred, **groups),
        "predictive_parity": gap(data[pred == 1], "y"),
        "subgroup_accuracy": gap(data.assign(right=y == pred), "right"),
        "weak_calibration": max(gap(rows, "y") for _, rows in data.groupby("pred")),
        "conditional_parity": max(gap(rows, "pred") for _, rows in data.groupby("band")),
        "no_bias_amplification": max(
            abs(bias_amplification(rows["y"], rows["pred"])) for _, rows in data.groupby("group")
        ),
    }
    assert gaps.to_dict() == pytest.approx(expected)


def test_calibration_matches_a_plain_table():
    data = sample()
    report = group_report(
        data["y"], data["pred"], sensitive_features=data["group"], y_score=data["score"], n_bins=4
    )
    bins = data.groupby(["group", pd.qcut(data["score"], 4, labels=False)])
    table = bins.agg(weight=("y", "size"), mean_score=("score", "mean"), base_rate=("y", "mean"))
    assert_allclose(report.calibration(), table)
    errors = (table["mean_score"] - table["base_rate"]).abs() * table["weight"]
    errors = errors.groupby("group").sum() / data.groupby("group").size()
    assert_allclose(report.by_group["calibration_error"], errors)
    gaps = report.definitions()
    assert gaps["strong_calibration"] == pytest.approx(errors.max())
    by_bin = table["base_rate"].groupby(level=1).agg(np.ptp)
    assert gaps["weak_calibration_of_scores"] == pytest.approx(by_bin.mean())


@pytest.mark.parametrize(
    ("scores", "strong"), [((0.25, 0.75), 0), ((0.05, 0.95), 0.2), ((3, 8), np.nan)]
)
def test_weak_calibration_does_not_imply_strong(scores, strong):
    report = group_report(
        [0, 1, 0, 1] * 2,
        [0, 0, 1, 1] * 2,
        sensitive_features=list("aaaabbbb"),
        y_score=np.repeat(scores * 2, 2),
        sample_weight=[3, 1, 1, 3, 6, 2, 1, 3],
    )
    gaps = report.definitions()
    assert gaps["weak_calibration_of_scores"] == 0
    assert gaps["strong_calibration"] == pytest.approx(strong, nan_ok=True)


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_match_a_plain_bootstrap(weighted):
    data, rng = sample(), np.random.default_rng(1)
    weights = data["weight"].to_numpy() if weighted else np.ones(len(data))
    excess = (data["pred"] - data["y"]).to_numpy()
    draws = []
    for rows in data.groupby("group").indices.values():
        picked = rng.choice(rows, (4000, len(rows)))
        draws.append(np.average(excess[picked], axis=1, weights=weights[picked]))
    report = group_report(
        data["y"],
        data["pred"],
        sensitive_features=data["group"],
        sample_weight=weights if weighted else None,
        n_boot=4000,
        ci_quantiles=[0.1, 0.9],
        random_state=0,
    )
    ours = [table["bias_amplification"] for table in report.by_group_ci]
    assert_allclose(ours, np.quantile(draws, [0.1, 0.9], axis=1), atol=0.01)
    high = report.difference_ci()[1]["bias_amplification"]
    assert high == pytest.approx(np.quantile(np.ptp(draws, axis=0), 0.9), abs=0.01)
    low, high = report.overall_ci
    assert low["accuracy_score"] < report.overall["accuracy_score"] < high["accuracy_score"]
    low, high = report.ratio_ci()
    assert 0 < low["accuracy_score"] < high["accuracy_score"] <= 1
    for gaps, differences in zip(report.definitions_ci(), report.difference_ci(), strict=True):
        assert gaps["demographic_parity"] == differences["selection_rate"]


@pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
@pytest.mark.parametrize("scores", [None, np.linspace(0, 1, 10)])
def test_a_group_of_one_stays_in_seeded_intervals(seed, scores):
    first, second = (
        group_report(
            [0, 1] * 5,
            [0, 1, 1, 1, 0] * 2,
            sensitive_features=["a"] * 9 + ["b"],
            y_score=scores,
            n_boot=20,
            random_state=seed(0),
        ).by_group_ci
        for _ in range(2)
    )
    for table, again in zip(first, second, strict=True):
        assert table["count"].to_dict() == {"a": 9, "b": 1}
        assert_frame_equal(table, again)
    assert first[0].loc["b", "false_negative_rate"] < 0.9
    assert first[1].loc["b", "false_negative_rate"] == 1


def test_pos_label_with_text_labels():
    report = group_report(list("ynyn"), list("yynn"), sensitive_features=AABB, pos_label="y")
    assert report.definitions()["demographic_parity"] == 1
    assert report.by_group["bias_amplification"].tolist() == [0.5, -0.5]
    other = group_report(list("ynyn"), list("yynn"), sensitive_features=AABB, pos_label="n")
    assert other.by_group["bias_amplification"].tolist() == [-0.5, 0.5]
    assert np.isnan(report.ratio()["bias_amplification"])


@pytest.mark.parametrize("labels", [(0, 2), ("no", "yes"), (False, True), (-1, 1)])
@pytest.mark.parametrize("wrap", [list, np.array, pd.Categorical])
def test_any_two_labels_give_the_same_figures(labels, wrap):
    y, pred = [0, 1, 1, 0], [1, 1, 0, 0]
    named = [wrap([labels[i] for i in column]) for column in (y, pred)]
    assert_frame_equal(
        group_report(*named, sensitive_features=AABB).by_group,
        group_report(y, pred, sensitive_features=AABB).by_group,
    )


def test_an_undefined_rate_is_nan_and_makes_no_gap():
    report = group_report([0, 1, 0, 0], [0, 1, 0, 0], sensitive_features=AABB)
    assert np.isnan(report.by_group.loc["b", "true_positive_rate"])
    assert report.definitions()["equalized_odds"] == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_true": [0, 0, 0, 0], "y_pred": [0, 0, 0, 0]}, "two classes"),
        ({"y_true": [0] * 4, "y_pred": [0] * 4}, "only one class"),
        ({"y_pred": [0.2, 0.7, 0.1, 0.9]}, "continuous"),
        ({"pos_label": "yes"}, r"not among the labels \[0, 1\]"),
        ({"y_score": np.ones((4, 2, 2))}, "one number a row"),
        ({"y_score": [0, 1, np.nan, 1]}, "NaN"),
        ({"y_score": [0, 1]}, "inconsistent"),
        ({"control_features": [1, 2]}, "inconsistent"),
        ({"sample_weight": [1, 1, -1, 1]}, "Negative"),
        ({"ci_quantiles": [0.5]}, "needs n_boot"),
        ({"n_boot": 5, "ci_quantiles": [95]}, "between 0 and 1"),
        ({"n_boot": 0}, "n_boot"),
        ({"n_bins": 0}, "n_bins"),
    ],
)
def test_bad_input(changes, message):
    arguments = {"y_true": [0, 1, 1, 0], "y_pred": [1, 1, 0, 0], "sensitive_features": AABB}
    with pytest.raises(ValueError, match=message):
        group_report(**arguments | changes)


def test_results_that_were_not_asked_for_say_what_to_pass():
    report = group_report([0, 1, 1, 0], [1, 1, 0, 0], sensitive_features=AABB)
    with pytest.raises(ValueError, match="n_boot"):
        report.difference_ci()
    with pytest.raises(ValueError, match="y_score"):
        report.calibration()
    with pytest.raises(ValueError, match="to_overall"):
        report.ratio("overall")
    with pytest.raises(ValueError, match="selection_rate"):
        report.plot("recall")
    assert repr(pickle.loads(pickle.dumps(report))) == repr(report)


def test_plot_shows_the_rates_and_keeps_names_as_text():
    groups = ["$x^{$", "$x^{$", "b", "b"]
    report = group_report([0, 1, 1, 0], [1, 1, 0, 0], sensitive_features=groups, n_boot=10)
    figure = report.plot()
    figure.canvas.draw()
    assert figure.axes[-1].lines[0].get_xdata().tolist() == [0.5, -0.5]


def test_import_loads_no_regression_plotting_or_sampling_library():
    code = "import sys, fastbias.fairness; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"statsmodels", "matplotlib", "jax", "numpyro"} & set(loaded)
