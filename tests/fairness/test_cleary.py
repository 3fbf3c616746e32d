import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from fastbias.fairness import cleary_test


def students(n=3000, shift=0.0, tilt=0.0, seed=0):
    """Group b scores lower and varies more, neither of which is bias."""
    rng = np.random.default_rng(seed)
    group = rng.choice(["a", "b", "c"], n, p=[0.6, 0.2, 0.2])
    b = group == "b"
    score = rng.normal(500 - 60 * b, 100)
    grade = 1 + 0.004 * score + b * (shift + tilt * (score - 440)) + rng.normal(0, 0.2 + 0.3 * b)
    return pd.DataFrame({"group": group, "score": score, "grade": grade})


def run(data, scores="score"):
    return cleary_test(data["grade"], data[scores], sensitive_features=data["group"])


def test_recovers_a_known_shift():
    data = students(shift=0.3)
    result = run(data)
    assert_allclose(result.lines["intercept"], [1, 1.3, 1], atol=0.2)
    assert_allclose(result.lines["score"], 0.004, atol=0.0005)
    assert result.by_group.loc["b", "ci_low"] > 0.15
    assert result.tests.loc["intercepts", "p_value"] < 1e-10 < 0.01 < result.tests["p_value"].max()
    line = np.polyfit(data["score"], data["grade"], 1)
    assert_allclose(result.common_line, line[::-1])
    residuals = data["grade"] - np.polyval(line, data["score"])
    assert_allclose(result.by_group["mean_residual"], residuals.groupby(data["group"]).mean())


def test_finds_a_different_slope():
    result = run(students(tilt=0.002))
    assert result.lines.loc["b", "score"] == pytest.approx(0.006, abs=0.0005)
    assert result.tests.loc["slopes", "p_value"] < 1e-10


def test_a_fair_test_is_rejected_at_about_the_stated_rate():
    results = [run(students(300, seed=seed)) for seed in range(300)]
    p_values = np.array([[*r.tests["p_value"], *r.by_group["p_value"]] for r in results])
    assert_allclose((p_values < 0.1).mean(axis=0), 0.1, atol=0.05)


def test_two_scores_match_a_formula_fit():
    data = students(300, shift=0.1).assign(essay=np.random.default_rng(1).random(300))
    fit = smf.ols("grade ~ group * (score + essay)", data).fit(cov_type="HC3", use_t=True)
    terms = fit.params.index.str
    tests = run(data, ["score", "essay"]).tests
    for name, rows in {"slopes": terms.contains(":"), "either": terms.contains("group")}.items():
        expected = fit.f_test(np.eye(len(rows))[rows])
        assert_allclose(tests.loc[name], [expected.fvalue, expected.pvalue], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"group": "a"}, "only one is 'a'"),
        ({"group": ["tiny"] * 2 + ["rest"] * 48}, "line to 'tiny'"),
        ({"score": 1.0}, "distinct scores"),
        ({"score": "high"}, "must hold numbers"),
        ({"grade": np.nan}, "NaN"),
        ({"grade": 3.0}, "constant"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        run(students(50).assign(**change))
