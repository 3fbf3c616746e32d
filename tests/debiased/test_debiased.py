import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastbias as fb
from fastbias._debiased import calibrate, experts, forms
from fastbias._debiased.columns import measure_columns
from fastbias._debiased.teams import make_teams
from fastbias._utils import memory as _memory
from fastbias._utils.folds import deal_folds


def fit(X, y, groups=None, **params):
    return fb.DebiasedClassifier(random_state=0, **params).fit(X, y, groups)


def logistic(X, y):
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(X, y)


def gaussians(n, shift, prior=0.6, seed=100):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < prior).astype(int)
    return rng.normal(size=(n, len(shift))) + np.outer(y - 0.5, shift), y


def counts(n, d, density, seed=100):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3 > 0
    rates = density * np.exp(np.outer(y - 0.5, rng.normal(size=d)))
    return rng.poisson(rates).astype(np.float64), y


# One for each route: the Gram form, dense and sparse features, and the broad prior alone.
SHAPES = {
    "wide": (43, 2101, 0.5),
    "square": (101, 301, 0.5),
    "mostly zeros": (101, 1001, 0.03),
    "tall": (403, 9, 0.5),
}


@pytest.fixture(params=SHAPES)
def data(request):
    return counts(*SHAPES[request.param])


@parametrize_with_checks(
    [fb.DebiasedClassifier(), fb.DebiasedClassifier(prune=True)],
    expected_failed_checks=lambda _: {
        "check_classifiers_train": "predict need not be the argmax of predict_proba"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


class TestKernels:
    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    def test_columns(self, data, dtype, isa):
        X, y, folds = data[0].astype(dtype), data[1], np.arange(len(data[1])) % 4
        X[:, 0], X[:, 1] = 0.1, X[:, 1] + 1000
        found, exact = measure_columns(X, y, folds, None), X.astype(float)
        assert found.sd[0] == found.scale[0] == 0
        assert_allclose(found.mean, exact.mean(axis=0))
        assert_allclose(found.sd, exact.std(axis=0), atol=1e-14)
        assert_allclose(found.density, (X != 0).mean(axis=0))
        assert_allclose(found.class_sums[3, 1], exact[(folds == 3) & y].sum(axis=0))

    @pytest.mark.parametrize("penalty", [1, 0.01])
    @pytest.mark.parametrize("form", ["dense", "sparse", "gram"])
    def test_each_lane_is_logistic_regression_on_its_fold(self, form, penalty, isa):
        X, y = counts(61, 1100, 0.5)
        folds = np.arange(61) % 7
        columns = measure_columns(X, y, folds, None)
        spread = np.linspace(0.01, 0.04, 1100)
        (team,) = make_teams(y, folds, np.eye(8))
        if form == "gram":
            form, tolerance = forms.GramForm(X, columns, spread, None), 5e-3
        else:
            stored = X if form == "dense" else sparse.csr_array(X)
            form, tolerance = (
                forms.FeatureForm(stored, (spread * columns.scale)[:, None] ** 2),
                1e-5,
            )
        state = list(np.zeros((6, 61, 8)))
        form.descent(team, state).run(penalty, 200, 0)
        Z = (X - columns.mean) * columns.scale * spread
        for lane, coef in enumerate(form.weights(state[0], np.eye(8))):
            peer = LogisticRegression(C=1 / penalty, tol=1e-10, max_iter=1000)
            peer.fit(Z[folds != lane], y[folds != lane])
            assert_allclose(state[1][:, lane], peer.decision_function(Z), atol=2 * tolerance)
            assert_allclose(coef * columns.sd / spread, peer.coef_[0], atol=tolerance)

    def test_the_gram_matrix_holds_the_most_extreme_row(self, isa):
        X = np.zeros((9, 3000))
        X[0] = 1
        y = np.arange(9) < 4
        columns = measure_columns(X, y, np.arange(9) % 2, None)
        form = forms.GramForm(X, columns, np.ones(3000), None)
        Z = (X - columns.mean) * columns.scale
        assert_allclose(form.gram, Z @ Z.T, rtol=0.01)
        assert fit(X, y).coef_.shape == (1, 3000)

    @given(st.integers(0, 1000), st.integers(4, 1500), st.floats(0, 30))
    def test_platt(self, seed, n, separation):
        y = np.arange(n) % 4 == 0
        scores = np.random.default_rng(seed).standard_t(3, n) + separation * y
        slope, offset, loss = calibrate.platt(scores, y)
        target = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))
        twice, labels, weights = (
            np.r_[scores, scores],
            np.arange(2 * n) < n,
            np.r_[target, 1 - target],
        )
        peer = LogisticRegression(C=1e12, tol=1e-10).fit(twice[:, None], labels, weights)
        best = peer.decision_function(scores[:, None])
        if peer.coef_[0, 0] <= 0:
            best = np.full(n, np.log(target.sum() / (1 - target).sum()))
        assert loss == pytest.approx((np.logaddexp(0, best) - target * best).sum(), 1e-6)
        assert slope > 0
        if n > 200 and separation > 2:
            assert_allclose([slope, offset], [peer.coef_[0, 0], peer.intercept_[0]], rtol=0.01)


class TestThreshold:
    @given(
        st.lists(st.integers(-8, 8), min_size=2, max_size=30),
        st.floats(0, 1),
        st.sampled_from([0, 0.01, 0.1, 1]),
    )
    def test_the_least_bias_within_budget(self, values, prior, budget):
        logits = np.array(values) / 4
        n_positive = min(max(round(prior * len(logits)), 1), len(logits) - 1)

        def bias_and_cost(threshold):
            flipped = (logits > threshold) != (logits > 0)
            cost = np.abs(2 * expit(logits[flipped]) - 1).sum()
            return abs((logits > threshold).sum() - n_positive), cost

        # No cut may predict one class for every row, unless 0 does.
        options = [bias_and_cost(t) for t in (0, *np.unique(logits)[:-1] + 0.125)]
        allowed = [bias for bias, cost in options if cost <= budget * len(logits)]
        cut = calibrate.choose_cut(logits, logits, n_positive, budget)
        bias, cost = bias_and_cost(cut.logit)
        assert cost <= budget * len(logits) and bias == min(allowed)
        assert cut.budget_binds == (min(options)[0] < bias)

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
        table = pd.read_csv(data_file("compas_two_years.csv"))
        X = table[["age", "priors_count"]]
        found = fit(X, table["two_year_recid"]).predict_proba(X)
        assert (np.abs(found - 0.5) < 1e-5).mean() < 0.01

    def test_probabilities_are_calibrated_on_wide_data(self):
        X, y = gaussians(2200, np.full(1000, 0.12))
        ours, peer = fit(X[:200], y[:200]), logistic(X[:200], y[:200])
        chances = ours.predict_proba(X[200:])
        assert log_loss(y[200:], chances) < log_loss(y[200:], peer.predict_proba(X[200:]))
        assert chances.max(axis=1).mean() == pytest.approx(ours.score(X[200:], y[200:]), abs=0.05)


class TestFolds:
    @given(st.lists(st.tuples(st.booleans(), st.integers(0, 8)), min_size=4), st.integers(2, 6))
    def test_groups_stay_whole_and_every_fold_trains_on_both_classes(self, rows, cv):
        positive, groups = map(np.array, zip(*rows, strict=True))
        fewest = min(len(set(groups[positive])), len(set(groups[~positive])))
        assume(fewest >= 2)
        folds = deal_folds(positive, groups, cv, np.random.RandomState(0))
        assert set(folds) == set(range(min(cv, fewest)))
        assert all(len(set(folds[groups == group])) == 1 for group in groups)
        assert all(len(set(positive[folds != fold])) == 2 for fold in folds)

    def test_stratified(self):
        positive = np.arange(103) < 21
        folds = deal_folds(positive, None, 5, np.random.RandomState(0))
        assert all(np.ptp(np.bincount(folds[rows])) <= 1 for rows in (positive, ~positive))

    def test_groups_keep_replicates_from_flattering_the_model(self):
        X, y = gaussians(60, np.zeros(300))
        X, y, groups = X.repeat(4, axis=0), y.repeat(4), np.arange(60).repeat(4)
        X += np.random.default_rng(0).normal(0, 0.1, X.shape)
        assert fit(X, y).oof_accuracy_ > 0.95
        grouped = fit(X, y, groups)
        assert grouped.oof_accuracy_ < 0.75
        for same in ([f"patient {g}" for g in groups], np.c_[groups // 7, groups % 7]):
            assert_array_equal(fit(X, y, same).predict_proba(X), grouped.predict_proba(X))

    @pytest.mark.parametrize(("copies", "form"), [(2, np.asarray), (3, sparse.csr_array)])
    def test_copies_of_a_row_share_a_fold(self, copies, form):
        X, y = gaussians(100, np.zeros(1000), 0.5)
        assert fit(form(np.tile(X, (copies, 1))), np.tile(y, copies)).oof_accuracy_ < 0.65

    def test_the_choice_of_features_does_not_leak(self):
        assert (
            np.mean([fit(*gaussians(60, np.zeros(3000), 0.5, s)).oof_accuracy_ for s in range(9)])
            < 0.65
        )

    @pytest.mark.parametrize("cv", [2, 7, 8, 20])
    def test_any_number_of_folds(self, cv):
        X, y = gaussians(1200, np.r_[np.ones(9), np.zeros(900)])
        model = fit(X[:200], y[:200], cv=cv)
        assert model.n_folds_ == cv and model.score(X[200:], y[200:]) > 0.89

    def test_groups_are_routed_in_nested_cross_validation(self):
        X, y = gaussians(120, np.ones(5))
        groups = np.arange(120) // 4
        with sklearn.config_context(enable_metadata_routing=True):
            inner = fb.DebiasedClassifier(random_state=0).set_fit_request(groups=True)
            search = GridSearchCV(
                make_pipeline(MaxAbsScaler(), inner),
                {"debiasedclassifier__cv": [3, 4]},
                cv=GroupKFold(3),
                error_score="raise",
            ).fit(X, y, groups=groups)
        best = search.best_estimator_[-1]
        direct = fit(MaxAbsScaler().fit_transform(X), y, groups, cv=best.cv)
        assert_array_equal(best.coef_, direct.coef_)


class TestSameModel:
    @pytest.mark.parametrize("prune", [False, True])
    @pytest.mark.parametrize("dtype", ["f4", "f8"])
    def test_sparse(self, data, dtype, prune):
        X, y = data[0].astype(dtype), data[1]
        dense, long_indices = fit(X, y, prune=prune), sparse.csr_array(X)
        long_indices.indices = long_indices.indices.astype(np.int64)
        assert dense.coef_.dtype == dtype and dense.coef_.any()
        for stored in (sparse.csr_array(X), sparse.csc_matrix(X), long_indices):
            model = fit(stored, y, prune=prune)
            assert_array_equal(model.coef_, dense.coef_)
            assert model.intercept_ == dense.intercept_

    def test_threads_and_instruction_sets(self, data, isa, eager_threads, monkeypatch):
        threaded = fit(*data, n_jobs=4)
        monkeypatch.setenv("FASTBIAS_ISA", "baseline")
        assert_array_equal(threaded.coef_, fit(*data, n_jobs=1).coef_)

    def test_worker_processes(self):
        X, y = counts(*SHAPES["wide"])
        with joblib.parallel_config("loky", n_jobs=2):
            spread = [fit(X, y, prune=prune).coef_ for prune in (False, True)]
        assert_array_equal(spread, [fit(X, y, prune=prune).coef_ for prune in (False, True)])

    def test_views(self, data):
        X, y = data
        for view in (X[::-1, 1:-1], X[::2, ::2], np.asfortranarray(X)):
            labels = y[: len(view)]
            assert_array_equal(fit(view, labels).coef_, fit(view.copy(), labels).coef_)

    def test_units(self, data):
        X, y = data
        units = 1000.0 ** np.random.default_rng(0).integers(-2, 3, X.shape[1])
        plain, rescaled = fit(X, y), fit(X * units, y)
        assert plain.feature_importances_.sum() == pytest.approx(1)
        assert_allclose(rescaled.feature_importances_, plain.feature_importances_, atol=1e-4)
        assert_allclose(rescaled.predict_proba(X * units), plain.predict_proba(X), atol=1e-3)

    @pytest.mark.parametrize("d", [5, 100, 1000])
    def test_columns_far_from_zero(self, d):
        X, y = gaussians(100, np.r_[np.ones(5), np.zeros(d - 5)])
        assert_allclose(
            fit(X + 1e8, y).predict_proba(X + 1e8), fit(X, y).predict_proba(X), atol=1e-3
        )

    @pytest.mark.parametrize(("origin", "sd"), [(1.7e9, 400), (-1e4, 0.003)])
    def test_a_float32_column_far_from_zero(self, origin, sd):
        X, y = gaussians(2000, [2.5], 0.5)
        X = (origin + sd * X).astype(np.float32)
        assert fit(X, y).score(X, y) > 0.88

    def test_constant_columns(self, data):
        X, y = data
        padded = fit(np.c_[X, np.full(len(X), 0.1), np.zeros(len(X))], y)
        assert not padded.support_[-2:].any()
        assert_allclose(padded.coef_[:, :-2], fit(X, y).coef_, atol=1e-6)

    def test_frames_labels_and_pickles(self):
        X, y = gaussians(80, [1, 1, 0])
        frame = pd.DataFrame(X, columns=list("abc"))
        model = pickle.loads(pickle.dumps(fit(frame, pd.Series(np.where(y, "yes", "no")))))
        assert model.feature_names_in_.tolist() == list("abc")
        assert_array_equal(model.predict(frame) == "yes", fit(X, y).predict(X))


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


class TestPruning:
    def test_strong_features_are_kept_every_time(self):
        X, y = gaussians(1150, np.r_[np.full(3, 2.0), np.zeros(2000)])
        model = fit(X[:150] + 50, y[:150], prune=True)
        assert_array_equal(model.selection_frequency_[:3], 1)
        assert_array_equal(model.support_, model.selection_frequency_ > 0)
        assert model.support_.sum() < 200 and model.score(X[150:] + 50, y[150:]) > 0.93
        assert model.set_params(prune=False).fit(X[:150], y[:150]).selection_frequency_ is None

    def test_more_rows_than_the_search_is_given(self, monkeypatch):
        X, y = gaussians(3000, np.r_[np.full(3, 2.0), np.zeros(17)])
        monkeypatch.setattr(experts, "_MAX_VALUES", 2000)
        model = fit(X, y, prune=True)
        assert model.support_[:3].all() and model.score(X, y) > 0.94


class TestResources:
    @staticmethod
    def peak_bytes(X, y):
        tracemalloc.start()
        try:
            fit(X, y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    @pytest.mark.parametrize("shape", [(400, 20_000), (2000, 2000), (10_000, 500)])
    def test_a_float32_memory_map_is_not_copied(self, shape, tmp_path):
        np.save(tmp_path / "X.npy", np.random.default_rng(0).standard_normal(shape, np.float32))
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
        assert self.peak_bytes(X, X[:, 0] > 0) < X.nbytes * 0.6

    def test_sparse_input_stays_sparse(self):
        X = sparse.random_array((2000, 20_000), density=0.002, format="csr", random_state=0)
        assert self.peak_bytes(X, np.arange(2000) % 2) < 2000 * 20_000 / 2

    def test_too_little_memory_is_refused(self, monkeypatch):
        monkeypatch.setattr(_memory, "available_bytes", lambda: 50 << 20)
        with pytest.raises(MemoryError, match=r"Training needs [\d.]+ GB"):
            fit(sparse.eye_array(100, 10**7), np.arange(100) % 2)


X_OK, Y_OK = gaussians(20, [1, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cv": 1}, "cv must be an integer of at least 2"),
        ({"cv": GroupKFold(3)}, "cv must be an integer"),
        ({"max_accuracy_loss": 2}, "max_accuracy_loss"),
        ({"prune": "yes"}, "prune"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"y": np.arange(20) % 3}, "two classes"),
        ({"y": np.arange(20) == 0}, "at least 2 rows"),
        ({"groups": Y_OK}, "at least 2 groups"),
        ({"groups": [1, 2]}, "inconsistent"),
        ({"groups": ["a", np.nan] * 10}, "missing"),
        ({"groups": pd.Series(["a", None] * 10, dtype="string")}, "missing"),
        ({"X": np.where(X_OK > 1, np.nan, X_OK)}, "NaN"),
        ({"X": sparse.csr_array(np.where(X_OK > 1, np.inf, 0))}, "infinity"),
        ({"X": np.sign(X_OK) * 1e308}, "too large"),
        ({"X": X_OK * 1e-200}, "too small"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"X": X_OK, "y": Y_OK} | change)
