import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import normalize

import fastbias as fb

from .problems import fit, gaussians, logistic


class TestThreshold:
    def test_identical_rows_do_not_flip_past_the_budget(self):
        flag = np.arange(1000) < 620
        y = np.where(flag, np.arange(1000) < 326, np.arange(1000) >= 977)
        for seed in range(10):
            model = fb.DebiasedClassifier(random_state=seed).fit(flag[:, None], y)
            assert model.predict([[0], [1]]).tolist() == [False, True]

    def test_even_classes_without_signal_are_both_predicted(self):
        y = np.arange(100) % 2
        for seed in range(100, 110):
            X = np.random.default_rng(seed).normal(size=(1100, 5))
            assert 0.3 < fit(X[:100], y).predict(X[100:]).mean() < 0.7

    def test_the_budget_buys_less_bias(self):
        X, y = gaussians(4000, [1.0], prior=0.75)
        none, default, free = (fit(X, y, max_accuracy_loss=loss) for loss in (0, 0.005, 1))
        assert none.threshold_ == 0 and default.budget_binds_ and not free.budget_binds_
        assert none.oof_bias_ > default.oof_bias_ > free.oof_bias_ == 0

    @pytest.mark.parametrize(("prior", "budget"), [(0.75, 0.005), (0.2, 0.05)])
    def test_the_threshold_leaves_probabilities_calibrated(self, prior, budget):
        X, y = gaussians(4000, [1.0], prior=prior)
        found = fit(X, y, max_accuracy_loss=budget).predict_proba(X)[:, 1]
        assert_allclose(found, expit(X[:, 0] + np.log(prior / (1 - prior))), atol=0.04)

    def test_compas_probabilities_do_not_pile_up(self, data_file):
        import pandas as pd

        table = pd.read_csv(data_file("compas_two_years.csv"))
        X = table[["age", "priors_count"]]
        found = fit(X, table["two_year_recid"]).predict_proba(X)
        assert (np.abs(found - 0.5) < 1e-5).mean() < 0.01

    def test_probabilities_are_calibrated_on_wide_data(self):
        X, y = gaussians(2200, np.full(1000, 0.12))
        ours, peer = fit(X[:200], y[:200]), logistic(X[:200], y[:200])
        found = ours.predict_proba(X[200:])
        assert log_loss(y[200:], found) < log_loss(y[200:], peer.predict_proba(X[200:])) + 0.01
        assert found.max(axis=1).mean() == pytest.approx(ours.score(X[200:], y[200:]), abs=0.05)


class TestQuality:
    @pytest.mark.parametrize(
        ("prior", "distance"), [(0.75, 0.5), (0.75, 1), (0.95, 1), (0.95, 2), (0.75, 0), (0.5, 0)]
    )
    def test_unavoidable_bias_is_left_alone(self, prior, distance):
        gaps = []
        for seed in range(100, 105):
            X, y = gaussians(11_000, np.full(10, distance / 10**0.5), prior, seed)
            train, test = (X[:1000], y[:1000]), (X[1000:], y[1000:])
            gaps.append(fit(*train).score(*test) - logistic(*train).score(*test))
        assert np.mean(gaps) > -0.01

    def test_adult(self, data_file):
        import pandas as pd

        table = pd.read_csv(data_file("adult.csv.gz"))
        X = pd.get_dummies(table.drop(columns=["income", "split"])).to_numpy(float)
        y, trains = (
            table["income"].str.startswith(">").to_numpy(),
            table["split"].eq("train").to_numpy(),
        )
        ours, peer = (make(X[trains], y[trains]).predict(X[~trains]) for make in (fit, logistic))
        assert (ours == y[~trains]).mean() > (peer == y[~trains]).mean() - 0.01
        assert abs(fb.bias_amplification(y[~trains], ours)) < 0.01

    def test_arcene(self, real_set):
        X, y = real_set("arcene")
        accuracies = []
        for seed in range(100, 110):
            X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=seed)
            accuracies.append(fit(X_train, y_train).score(X_test, y_test))
        assert np.mean(accuracies) > 0.85

    @pytest.mark.parametrize(("name", "factor"), [("prostate", 10), ("colon", -1000)])
    def test_a_gross_outlier(self, real_set, name, factor):
        X, y = real_set(name)
        losses = []
        for seed in range(100, 120):
            X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=seed)
            clean = fit(X_train[1:], y_train[1:]).score(X_test, y_test)
            X_train[0] *= factor
            losses.append(clean - fit(X_train, y_train).score(X_test, y_test))
        assert np.mean(losses) < 0.01

    def test_the_papers_synthetic_bias_is_gone(self):
        X, y = fb.datasets.make_asymmetric(4100, 1000, 3, random_state=100)
        predicted = fit(X[:100], y[:100]).predict(X[100:])
        assert abs(fb.bias_amplification(y[100:], predicted)) < 0.05
        assert (predicted == y[100:]).mean() > 0.99

    @pytest.mark.parametrize("n", [300, 1000])
    def test_a_column_copied_2000_times(self, n):
        X, y = gaussians(n + 1500, np.full(20, 0.6))
        X = np.c_[X, X[:, :1].repeat(2000, axis=1)]
        ours, peer = (make(X[:n], y[:n]).score(X[n:], y[n:]) for make in (fit, logistic))
        assert ours > peer - 0.01

    @pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
    def test_counts_in_rows_of_very_different_lengths(self, form):
        rng = np.random.default_rng(0)
        y, lengths = rng.choice(4, 1300, p=[0.5, 0.3, 0.1, 0.1]), rng.lognormal(0, 1.2, (1300, 1))
        X = form(rng.poisson(0.02 * lengths * rng.lognormal(0, 1, (4, 1000))[y]))
        ours, peer = fit(X[:300], y[:300]), LogisticRegression().fit(X[:300], y[:300])
        assert ours.score(X[300:], y[300:]) > peer.score(X[300:], y[300:]) + 0.02
        assert ours.oof_accuracy_ == pytest.approx(ours.score(X[300:], y[300:]), abs=0.05)

    def test_many_classes_on_wide_data(self):
        rng = np.random.default_rng(0)
        y = rng.choice(5, 1150, p=[0.4, 0.3, 0.1, 0.1, 0.1])
        X = rng.normal(size=(1150, 1000)) + rng.normal(0, 0.15, (5, 1000))[y]
        ours, peer = (make(X[:150], y[:150]).predict(X[150:]) for make in (fit, logistic))
        assert (ours == y[150:]).mean() > (peer == y[150:]).mean()
        assert fb.bias_amplification(y[150:], ours) < fb.bias_amplification(y[150:], peer) / 2

    @pytest.mark.parametrize("params", [{}, {"max_features": 20}], ids=str)
    def test_a_feature_in_tiny_units_among_thousands(self, params):
        X, y = gaussians(1100, np.r_[3.0, np.zeros(2000)])
        X[:, 0] /= 1e6
        assert fit(X[:100], y[:100], **params).score(X[100:], y[100:]) > 0.89

    @pytest.mark.parametrize(("n", "d", "step"), [(400, 20, 1), (140, 500, 0.3)])
    def test_classes_that_lie_in_a_line(self, n, d, step):
        y = np.arange(n + 500) % 5
        X = step * y[:, None] + np.random.default_rng(0).normal(size=(n + 500, d))
        assert fit(X[:n], y[:n]).score(X[n:], y[n:]) > 0.93

    @pytest.mark.parametrize("norm", [None, "l2"])
    def test_a_vocabulary_that_was_fitted_to_the_training_rows(self, norm):
        rng = np.random.default_rng(0)
        y = rng.random(3000) < 0.1
        common = sparse.csr_array(rng.poisson(0.05 * rng.lognormal(0, 0.7, (2, 500))[1 * y]))
        # Two thirds of a row's words are its own, and new rows' are not in the vocabulary.
        own = sparse.kron(sparse.eye_array(3000, 1000), np.ones((1, 60)))
        X = sparse.csr_array(sparse.hstack([common, own]))
        X = normalize(X, norm) if norm else X
        predicted = fit(X[:1000], y[:1000], max_accuracy_loss=None).predict(X[1000:])
        assert predicted.mean() == pytest.approx(y[:1000].mean(), abs=0.05)

    def test_counts_whose_total_tells_the_class(self):
        X = sparse.csr_array(np.random.default_rng(0).poisson(0.02, (1500, 500)))
        y = X.sum(axis=1) > 10
        assert fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.95

    def test_a_small_difference_between_nearly_equal_columns(self):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(1500, 1)) + 0.02 * rng.normal(size=(1500, 40))
        y = X[:, 0] > X[:, 1]
        assert fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.92

    def test_few_strong_features_are_found(self):
        X, y = gaussians(1150, np.r_[np.full(5, 1.2), np.zeros(2000)])
        model = fit(X[:150], y[:150])
        assert model.score(X[150:], y[150:]) > 0.87
        assert set(np.argsort(model.feature_importances_)[-5:]) == set(range(5))

    @pytest.mark.parametrize("prune", [False, True])
    def test_tiny_and_degenerate_input(self, prune):
        six, labels = np.array([[0.0], [1], [2], [3], [10], [11]]), np.arange(6) > 3
        assert fit(six, labels, prune=prune).score(six, labels) == 1
        X, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) < 2
        assert fit(X + 8 * y[:, None], y, prune=prune).score(X + 8 * y[:, None], y) == 1
        flag = np.arange(100) < 30
        noisy = flag ^ (np.arange(100) % 10 == 0)
        assert_array_equal(fit(flag[:, None], noisy, prune=prune).predict(flag[:, None]), flag)
        constant = fit(np.ones((100, 4)), flag, prune=prune)
        assert not constant.feature_importances_.any() and not constant.predict(X[:, [0] * 4]).any()
        assert constant.predict_proba(np.ones((1, 4)))[0, 1] == pytest.approx(0.3, abs=0.01)


class TestSignature:
    def test_the_strong_features_are_chosen_every_time(self):
        import pandas as pd

        X, y = gaussians(1150, np.r_[np.full(3, 2.0), np.zeros(2000)])
        frame = pd.DataFrame(X + 50).add_prefix("gene")
        model = fit(frame[:150], y[:150], max_features=10).set_output(transform="pandas")
        assert model.support_.sum() == 10 and model.score(frame[150:], y[150:]) > 0.92
        assert_array_equal(model.selection_frequency_[:3], 1)
        assert model.selection_frequency_.sum() == pytest.approx(10)
        names = model.get_feature_names_out()
        assert names[:3].tolist() == ["gene0", "gene1", "gene2"]
        assert model.transform(frame).equals(frame[names])
        assert model.set_params(max_features=None).fit(X, y).selection_frequency_ is None

    @pytest.mark.parametrize("params", [{"max_features": 5}, {"max_features": 5, "prune": True}])
    def test_the_other_features_have_no_effect(self, data, params):
        X, y = data
        model = fit(X, y, **params)
        assert 0 < model.support_.sum() <= 5
        assert_allclose(model.predict_proba(X * model.support_), model.predict_proba(X))

    @pytest.mark.parametrize(
        ("n_useful", "shift", "sizes"), [(3, 2, (3, 20)), (500, 0.25, (100, 1000))]
    )
    def test_pruning_keeps_as_many_as_matter(self, n_useful, shift, sizes):
        X, y = gaussians(1200, shift * (np.arange(1000) < n_useful))
        pruned, full = (fit(X[:200], y[:200], prune=prune) for prune in (True, False))
        assert sizes[0] <= pruned.support_.sum() <= sizes[1]
        assert pruned.score(X[200:], y[200:]) > full.score(X[200:], y[200:]) - 0.03
