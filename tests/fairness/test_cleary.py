import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.regression.linear_model import OLS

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


def test_two_scores_match_a_plain_score_test():
    data = students(300, shift=0.1).assign(essay=np.random.default_rng(1).random(300))
    tests = run(data, ["score", "essay"]).tests
    common, parallel = "score + essay", "group + score + essay"
    separate = "group * (score + essay)"
    for name, null, full in [
        ("slopes", parallel, separate),
        ("intercepts", common, parallel),
        ("either", common, separate),
    ]:
        small, large = (smf.ols(f"grade ~ {terms}", data).fit() for terms in (null, full))
        added = large.model.exog[:, ~large.params.index.isin(small.params.index)]
        added = added - small.model.exog @ np.linalg.lstsq(small.model.exog, added, rcond=None)[0]
        noise = 1
        for _ in range(3):
            fit = OLS(data["grade"] / noise, (small.model.exog.T / np.asarray(noise)).T).fit()
            variances = (fit.resid * noise) ** 2 / (1 - fit.get_influence().hat_matrix_diag)
            noise = variances.groupby(data["group"]).transform("mean") ** 0.5
        score = added.T @ small.resid
        expected = (
            score @ np.linalg.solve(added.T * variances.to_numpy() @ added, score) / len(score)
        )
        assert tests.loc[name, "statistic"] == pytest.approx(expected)


def test_differences_among_many_small_groups_are_found():
    rng = np.random.default_rng(0)
    groups, x = np.arange(3000) % 300, rng.normal(size=3000)
    y = (
        rng.normal(0, 0.5, 300)[groups]
        + rng.normal(1, 0.7, 300)[groups] * x
        + rng.normal(size=3000)
    )
    assert cleary_test(y, x, sensitive_features=groups).tests["p_value"].max() < 1e-6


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
