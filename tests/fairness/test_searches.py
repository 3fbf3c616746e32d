"""The outcome test and the threshold test."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning

from fastbias.fairness import outcome_test, threshold_test


def test_outcome_test_matches_plain_intervals():
    table = outcome_test([70, 50, 30, 0], [56, 30, 18, 0], sensitive_features=list("abbc"))
    assert table["searches"].to_dict() == {"a": 70, "b": 80, "c": 0}
    a, b = (stats.binomtest(*n).proportion_ci(method="wilson") for n in [(56, 70), (48, 80)])
    assert_allclose(table.loc[["a", "b"], ["ci_low", "ci_high"]], [a, b])
    expected = [0.2, 0.2 - np.hypot(0.8 - a.low, b.high - 0.6)]
    expected += [0.2 + np.hypot(a.high - 0.8, 0.6 - b.low)]
    expected += [stats.fisher_exact([[56, 14], [48, 32]]).pvalue]
    assert_allclose(table.loc["a", "difference":], expected)
    assert table.loc["c", "hit_rate":].isna().all()


@pytest.mark.parametrize("dtype", [object, "boolean", float])
def test_outcome_test_takes_single_stops_with_blank_hits(dtype):
    searched = [True, True, False, True, False]
    found = pd.Series([True, False, None, True, None], dtype=dtype)
    assert_frame_equal(
        outcome_test(searched, found, sensitive_features=list("aaabb"), stops=[1] * 5),
        outcome_test([2, 1], [1, 1], sensitive_features=list("ab"), stops=[3, 2]),
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hits": [1, 9]}, "hits cannot exceed searches"),
        ({"hits": [1, np.nan]}, "NaN"),
        ({"hits": [0.2, 0.3]}, "whole numbers"),
        ({"stops": [9, 2]}, "searches cannot exceed stops"),
        ({"reference": "c"}, "not among"),
        ({"sensitive_features": ["a", "a"]}, "only one"),
        ({"searches": [0, 0], "hits": [0, 0]}, "search"),
    ],
)
@pytest.mark.parametrize("test", [outcome_test, threshold_test])
def test_bad_input(test, changes, message):
    arguments = {
        "searches": [4, 5],
        "hits": [1, 2],
        "stops": [9, 9],
        "sensitive_features": ["a", "b"],
    }
    if test is threshold_test:
        arguments["location"] = [1, 2]
    with pytest.raises(ValueError, match=message):
        test(**arguments | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"location": [1, 1]}, "only one"),
        ({"stops": None}, "searches cannot exceed stops"),
        ({"stops": [4, 5]}, "stops without"),
        ({"reference_location": 3}, "reference_location=3"),
        ({"group_scale": 0}, "positive"),
        ({"n_draws": 1}, "n_draws"),
        ({"target_accept": 1}, "target_accept"),
    ],
)
def test_bad_threshold_options(changes, message):
    arguments = {"stops": [9, 9], "sensitive_features": ["a", "b"], "location": [1, 2]}
    with pytest.raises(ValueError, match=message):
        threshold_test([4, 5], [1, 2], **arguments | changes)


def simulate_stops(rng, n_places=30):
    """Search single drivers by their risk, with no use of the model's closed forms."""
    rows = []
    for place in range(n_places):
        effects = rng.normal(0, 0.1, 2) * (place > 0)
        for group, (phi, delta, cutoff) in {
            "a": (0.10, 1.3, 1.7),
            "b": (0.11, 1.2, 1.2),
            "c": (0.09, 1.4, 1.7),
        }.items():
            phi, delta = expit(logit(phi) + effects[0]), delta * np.exp(effects[1])
            n = 30_000 if place == 0 else rng.integers(1000, 10_000)
            carries = rng.random(n) < phi
            signals = np.r_[rng.normal(cutoff, 0.2), rng.normal(delta * carries)]
            guilty = phi * stats.norm.pdf(signals, delta)
            risks = guilty / (guilty + (1 - phi) * stats.norm.pdf(signals))
            searched = risks[1:] > risks[0]
            rows.append((place, group, n, searched.sum(), carries[searched].sum(), risks[0]))
    return pd.DataFrame(rows, columns=["place", "group", "stops", "searches", "hits", "truth"])


def test_threshold_test_recovers_known_thresholds():
    pytest.importorskip("numpyro")
    data = simulate_stops(np.random.default_rng(0))
    seen = data.drop(index=10).sample(frac=1, random_state=0)
    result = threshold_test(
        seen["searches"],
        seen["hits"],
        stops=seen["stops"],
        sensitive_features=seen["group"],
        location=seen["place"],
        reference="a",
        n_chains=2,
        random_state=0,
    )
    assert result.converged
    weights = seen.groupby("place")["stops"].sum()
    truth = weights @ data.pivot(index="place", columns="group", values="truth") / weights.sum()
    assert (abs(result.by_group["threshold"] - truth) < 3 * result.draws.std()).all()
    assert result.draws.std().max() < 0.015
    assert result.by_group.loc["b", "probability_lower"] > 0.99
    cells = result.by_location
    assert cells["stops"].iloc[10] == 0
    covered = (cells["ci_low"] < data["truth"].array) & (data["truth"].array < cells["ci_high"])
    assert covered.mean() > 0.85
    assert (cells["fitted_search_rate"] - cells["search_rate"]).abs().max() < 0.01
    drawn = result.plot().axes[0].collections[0].get_offsets()
    assert_allclose(drawn, cells["threshold"].unstack()[["a", "b"]])


def test_a_short_run_on_single_stops_warns():
    jax = pytest.importorskip("jax")
    rng = np.random.default_rng(0)
    searched = rng.random(300) < 0.3
    with pytest.warns(ConvergenceWarning, match="effective draws"):
        result = threshold_test(
            searched,
            searched & (rng.random(300) < 0.3),
            sensitive_features=rng.integers(2, size=300),
            location=rng.integers(3, size=300),
            n_chains=1,
            n_warmup=20,
            n_draws=20,
            random_state=0,
        )
    assert "NOT converged" in repr(result)
    assert result.by_location["stops"].sum() == 300
    assert not jax.config.jax_enable_x64


def test_north_carolina_agrees_with_the_authors(data_file):
    pytest.importorskip("numpyro")
    data = pd.read_csv(data_file("nc_stops_by_department.csv"))
    published = json.loads(data_file("nc_published_results.json").read_text())["groups"]
    counts = [data["num_searches"], data["num_hits"]]
    options = {"stops": data["num_stops"], "sensitive_features": data["driver_race"]}
    outcomes = outcome_test(*counts, **options)
    result = threshold_test(
        *counts, **options, location=data["police_department"], n_chains=2, random_state=0
    )
    assert result.converged
    for race, theirs in published.items():
        for total in ("stops", "searches", "hits"):
            assert outcomes.loc[race, total] == theirs[total]
        low, high = theirs["credible_interval_95"]
        assert low < result.by_group.loc[race, "threshold"] < high
        assert_allclose(result.by_group.loc[race, ["ci_low", "ci_high"]], [low, high], atol=0.003)
