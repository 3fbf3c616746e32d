import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

from fastbias.fairness import stop_rate_model

pytestmark = pytest.mark.filterwarnings("error")
RACE = {"Black": 0.37, "Hispanic": -0.4, "White": 0.0}
AGE = {"16-19": 0.0, "20-29": 0.65, "30+": 0.2}


def drivers(dispersion=8.0, seed=0):
    rng = np.random.default_rng(seed)
    levels = {"race": RACE, "age": AGE, "county": range(25), "year": range(2011, 2015)}
    data = pd.MultiIndex.from_product(map(list, levels.values()), names=levels).to_frame(False)
    # Groups live in different counties, so the raw rates are confounded.
    crowding = np.where(data["race"] == "Black", 1 + data["county"], 25 - data["county"])
    data["people"] = 200 * crowding * np.where(data["race"] == "White", 3, 1)
    data["linear"] = -2 + data["race"].map(RACE) + data["age"].map(AGE) + data["county"] / 25
    noise = rng.gamma(dispersion, 1 / dispersion, len(data))
    data["stops"] = rng.poisson(data["people"] * np.exp(data["linear"]) * noise)
    data["searches"] = rng.binomial(data["stops"], expit(data["linear"] - 1))
    return data


def fit(data, counts="stops", **options):
    options = options or {"population": data["people"]}
    controls = data[["age", "county", "year"]]
    return stop_rate_model(
        data[counts], sensitive_features=data["race"], control_features=controls, **options
    )


def assert_recovers_effects(model):
    for table, truth in [(model.by_group, RACE), (model.coefficients.loc["age"], AGE)]:
        errors = table["coefficient"] - table.index.map(truth)
        assert (errors.abs() <= 3 * table["std_error"]).all()
        assert table["std_error"].max() < 0.05


def test_negative_binomial_recovers_known_parameters():
    model = fit(drivers())
    assert model.reference == "White"
    assert_recovers_effects(model)
    assert model.dispersion == pytest.approx(8, rel=0.15)


def test_negative_binomial_matches_the_joint_maximum_likelihood():
    data = drivers()
    formula = "stops ~ C(race, Treatment('White')) + age + C(county) + C(year)"
    joint = smf.negativebinomial(formula, data, exposure=data["people"]).fit(maxiter=500, disp=0)
    model = fit(data)
    assert model.results.llf >= joint.llf - 1e-3
    assert_allclose(model.by_group["coefficient"][:2], joint.params[1:3], atol=1e-3)
    assert_allclose(model.by_group["std_error"][:2], joint.bse[1:3], rtol=0.02)


def test_counts_with_no_excess_variance():
    model = fit(drivers(dispersion=1e12))
    assert_recovers_effects(model)
    assert model.dispersion > 1000


def test_logistic_recovers_known_parameters():
    data = drivers()
    model = fit(data, "searches", stops=data["stops"])
    assert_recovers_effects(model)
    assert model.dispersion is None


def test_single_stops_match_a_plain_logit():
    stops = drivers().sample(5000, replace=True, random_state=0, ignore_index=True)
    stops["searched"] = np.random.default_rng(0).binomial(1, expit(stops["linear"]))
    plain = smf.logit("searched ~ race + age + C(county) + C(year)", stops).fit(disp=0)
    model = fit(stops.astype({"searched": bool}), "searched", reference="Black")
    assert_allclose(model.coefficients["coefficient"], plain.params, atol=1e-6)
    assert_allclose(model.coefficients[["ci_low", "ci_high"]], np.exp(plain.conf_int()), rtol=3e-3)
    driver = {"age": "30+", "county": 3, "year": 2012}
    expected = plain.get_prediction(pd.DataFrame({"race": list(RACE), **driver})).summary_frame()
    assert_allclose(model.typical_rates(driver), expected.drop(columns="se"), rtol=3e-3)


def test_typical_rates_average_the_other_controls_alike_for_all_groups():
    data = drivers(dispersion=200)
    rates = fit(data).typical_rates({"age": "20-29"})
    counties = np.average(np.exp(data["county"] / 25), weights=data["people"])
    truth = np.exp(-2 + 0.65 + pd.Series(RACE)) * counties
    assert_allclose(rates["rate"], truth, rtol=0.03)
    assert ((rates["ci_low"] < rates["rate"]) & (rates["rate"] < rates["ci_high"])).all()
    with pytest.raises(ValueError, match="controls are"):
        fit(data).typical_rates({"height": 2})
    with pytest.raises(ValueError, match="not among '16-19'"):
        fit(data).typical_rates({"age": 25})


@pytest.mark.parametrize(("exposure", "ratio"), [("population", 3), ("stops", 27 / 7)])
def test_one_row_a_group(exposure, ratio):
    model = stop_rate_model([20, 30], sensitive_features=["a", "b"], **{exposure: [200, 100]})
    assert_allclose(model.by_group["ratio"], [1, ratio])
    assert_allclose(model.typical_rates()["rate"], [0.1, 0.3])


def test_empty_rows_and_a_county_with_no_events_do_no_harm():
    data = drivers()
    data.loc[data["county"] == 0, ["stops", "searches"]] = [5, 0]
    data.loc[:3, ["people", "stops", "searches"]] = 0
    assert_recovers_effects(fit(data, "searches", stops=data["stops"]))
    data.loc[data["county"] == 0, "stops"] = 0
    model = fit(data)
    assert_recovers_effects(model)
    assert model.coefficients.loc["intercept", "std_error"].item() < 0.2
    assert model.typical_rates().notna().all(axis=None)


def test_two_group_columns():
    data = drivers()
    model = stop_rate_model(
        data["stops"], sensitive_features=data[["race", "age"]], population=data["people"]
    )
    assert model.by_group.loc[("White", "20-29"), "coefficient"] == pytest.approx(0.65, abs=0.15)
    assert len(model.coefficients) == 9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "either population or stops"),
        ({"population": [9] * 4, "stops": [9] * 4}, "not both"),
        ({"population": [9, 0, 9, 9]}, "zero in a row that has stops"),
        ({"stops": [9, 1, 9, 9]}, "counts cannot exceed stops, but position 1"),
        ({"counts": [0.5, 1, 0, 1]}, "whole numbers"),
        ({"counts": [0, 1, 0, 0]}, "never, or always, occurs in 'b'"),
        ({"stops": [9] * 4, "control_features": {"town": list("ppqq")}}, "effects of 'town'"),
        ({"stops": [9] * 4, "reference": "c"}, "reference='c' is not among 'a', 'b'"),
        ({"stops": [9] * 4, "confidence": 95}, "between 0 and 1"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        stop_rate_model(**{"counts": [1, 2, 3, 4], "sensitive_features": list("aabb")} | changes)
