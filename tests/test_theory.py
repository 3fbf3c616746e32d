import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from fastbias import bias_amplification, theory


def gaussians(n, prior, distance, n_features=1, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < prior
    return rng.normal(size=(n, n_features)) + y[:, None] * distance / np.sqrt(n_features), y


@given(st.floats(0.001, 0.999), st.floats(0.01, 20))
def test_bias_is_the_papers_formula(p, distance):
    beta, cdf = -np.log(p / (1 - p)) / distance, stats.norm.cdf
    expected = 1 - p - (1 - p) * cdf(beta + distance / 2) - p * cdf(beta - distance / 2)
    assert theory.bayes_bias(p, distance) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("prior", [0.2, 0.5, 0.75, 0.95])
@pytest.mark.parametrize("distance", [0.5, 1, 3])
def test_proposition_1_agrees_with_simulation(prior, distance):
    X, y = gaussians(200_000, prior, distance, n_features=4)
    coef, intercept = theory.bayes_weights(np.zeros(4), np.full(4, distance / 2), 1, prior=prior)
    predicted = X @ coef + intercept > 0
    expected = theory.bayes_bias(prior, distance), theory.bayes_accuracy(prior, distance)
    observed = bias_amplification(y, predicted), np.mean(predicted == y)
    assert observed == pytest.approx(expected, abs=0.004)


@pytest.mark.filterwarnings("error")
def test_limits_and_broadcasting():
    bias = theory.bayes_bias([[0], [0.25], [0.5], [0.75], [1]], [0, np.inf])
    np.testing.assert_allclose(bias, [[0, 0], [-0.25, 0], [0, 0], [0.25, 0], [0, 0]], atol=1e-15)
    assert isinstance(theory.bayes_bias(0.7, 1), float)


@pytest.mark.parametrize(
    ("prior", "distance", "name"),
    [(1.1, 1, "prior"), (np.nan, 1, "prior"), (0.5, -1, "distance"), (0.5, np.nan, "distance")],
)
def test_bad_prior_or_distance(prior, distance, name):
    with pytest.raises(ValueError, match=name):
        theory.bayes_bias(prior, distance)


@pytest.mark.parametrize("covariance", [2.0, [1.0, 3.0], [[2.0, 0.8], [0.8, 1.0]]])
def test_weights_give_the_log_odds(covariance):
    low, high, X = [1, -2], [0.5, 1], np.random.default_rng(0).normal(size=(9, 2))
    coef, intercept = theory.bayes_weights(low, high, covariance, prior=0.8)
    densities = [stats.multivariate_normal(mean, covariance).logpdf(X) for mean in (low, high)]
    np.testing.assert_allclose(X @ coef + intercept, np.log(4) + densities[1] - densities[0])


@pytest.mark.parametrize(
    ("covariance", "cause"),
    [
        ([1, 0], "above 0"),
        ([1, 1, 1], "shape"),
        ([[1, 2], [2, 1]], "positive definite"),
        ([[1, 0.5], [0, 1]], "symmetric"),
        (np.nan, "NaN"),
    ],
)
def test_bad_covariance(covariance, cause):
    with pytest.raises(ValueError, match=cause):
        theory.bayes_weights([0, 0], [1, 1], covariance)


@pytest.mark.parametrize("prior", [0.5, 0.8])
def test_distance_stays_near_zero_on_wide_noise(prior):
    samples = [gaussians(100, prior, 0, 3000, seed) for seed in range(10)]
    assert np.mean([theory.mahalanobis_distance(X, y) for X, y in samples]) < 0.15


@pytest.mark.parametrize("distance", [1, 2, 4])
def test_distance_is_recovered_whatever_the_units_copies_and_correlations(distance):
    X, y = gaussians(4000, 0.7, distance, n_features=6)
    mixed = X @ np.random.default_rng(1).normal(size=(6, 6))
    awkward = np.column_stack([1e6 + X * 1000.0 ** np.arange(-2, 4), X, np.full(len(X), 0.1)])
    for features in (X, mixed, awkward, X.astype(np.float32), np.asfortranarray(X)):
        assert theory.mahalanobis_distance(features, y) == pytest.approx(distance, rel=0.08)


def test_distance_finds_one_strong_feature_among_thousands():
    X, y = gaussians(100, 0.5, 0, 3000)
    X[:, 7] += 3 * y
    assert theory.mahalanobis_distance(X, y) == pytest.approx(3, abs=0.6)


def test_sparse_rows_give_the_dense_distance():
    X, y = gaussians(200, 0.5, 3, 50)
    X[X < 0.5] = 0
    dense = theory.mahalanobis_distance(X, y)
    assert theory.mahalanobis_distance(sparse.csc_matrix(X), y) == pytest.approx(dense)


def test_replicates_do_not_pass_for_signal():
    X, y = gaussians(40, 0.5, 0, 2000)
    X, y, groups = X.repeat(3, axis=0), y.repeat(3), np.arange(40).repeat(3)
    assert theory.mahalanobis_distance(X, y) < 0.5
    noise = np.random.default_rng(0).normal(size=X.shape)
    assert theory.mahalanobis_distance(X + noise / 100, y) < 0.5
    X += noise  # too far apart to be known as copies
    assert theory.mahalanobis_distance(X, y) > 2
    assert theory.mahalanobis_distance(X, y, groups=groups) < 0.5


@pytest.mark.filterwarnings("error")
def test_distance_on_degenerate_rows():
    y = np.arange(8) % 2
    assert theory.mahalanobis_distance(np.ones((8, 3)), y) == 0
    assert theory.mahalanobis_distance(y[:, None], y) > 100
    with pytest.raises(ValueError, match="NaN"):
        theory.mahalanobis_distance(np.full((8, 1), np.nan), y)
    with pytest.raises(ValueError, match="at least 2 rows"):
        theory.mahalanobis_distance(np.eye(3), [0, 0, 1])
