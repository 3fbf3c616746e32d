"""Fits on Dask against the same fits in memory, and what they read and bring back."""

import os
import signal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastbias as fb
from fastbias._debiased import tall_dask
from fastbias._debiased.tall_dask import is_wide, sample_rows
from fastbias._input.matrix import as_matrix
from fastbias._input.target import Target
from fastbias._matrix.dask import DaskMatrix
from fastbias._matrix.interface import SMALL_BYTES, sampled_columns
from fastbias._resampling.duplicates import exact_duplicates

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

CHUNKINGS = [(-1, 700), (13, -1), (40, 450)]


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def limit_what_is_small(monkeypatch):
    for module in "_matrix.dask", "_debiased.tall_dask", "_sgd.engine":
        monkeypatch.setattr(f"fastbias.{module}.SMALL_BYTES", 1000)


@pytest.fixture
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(DaskMatrix, "nbytes", property(lambda self: SMALL_BYTES + 1))


@pytest.fixture(scope="module")
def wide():
    return fb.datasets.make_asymmetric(100, 2000, 3, random_state=0)


def tall(n_rows, n_classes, seed=0):
    """Return rows that are sorted by class."""
    centres = np.random.default_rng(0).normal(size=(n_classes, 30)) / 3
    rng = np.random.default_rng(seed)
    y = np.sort(
        rng.choice(
            n_classes, n_rows, p=np.arange(1, n_classes + 1) * 2 / n_classes / (n_classes + 1)
        )
    )
    return centres[y] + rng.normal(size=(n_rows, 30)) + 5, y


def counted(X, chunks):
    """Return X on Dask, and a list that grows by the size of each chunk that is read."""
    sizes = []

    def read(block):
        sizes.append(block.size)
        return block

    return da.from_array(X, chunks).map_blocks(read, meta=X[:0, :0]), sizes


def assert_close(found, expected, tolerance):
    assert_allclose(found.coef_, expected.coef_, atol=tolerance * np.abs(expected.coef_).max())
    assert_allclose(
        found.intercept_, expected.intercept_, rtol=100 * tolerance, atol=100 * tolerance
    )


@pytest.mark.parametrize("chunks", CHUNKINGS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"average": True, "max_iter": 5, "tol": None},
        {"early_stopping": True, "loss": "log_loss"},
    ],
    ids=str,
)
def test_sgd_gives_the_weights_in_memory_in_two_passes(wide, chunks, settings, nothing_is_small):
    X, y = wide[0] / 30, np.arange(100) % 3
    spread, sizes = counted(X, chunks)
    model = fb.SGDClassifier(random_state=0, **settings)
    assert_close(clone(model).fit(spread, da.from_array(y, 30)), model.fit(X, y), 1e-9)
    assert sum(sizes) == 2 * X.size + 2 * max(sizes)  # one chunk shows that the order holds


@pytest.mark.parametrize("chunks", CHUNKINGS)
def test_no_whole_row_of_wide_data_comes_to_the_client(wide, chunks, monkeypatch):
    widths, gather = [], DaskMatrix.gather

    def watched(self, rows, columns=None):
        part = gather(self, rows, columns)
        widths.append(part.shape[1])
        return part

    monkeypatch.setattr(DaskMatrix, "gather", watched)
    fb.DebiasedClassifier(random_state=0).fit(da.from_array(wide[0], chunks), wide[1])
    assert max(widths) < wide[0].shape[1] / 2


def test_the_gram_matrix_in_tiles(wide, monkeypatch):
    from fastbias._matrix import dask as spread

    monkeypatch.setattr(spread, "_GRAM_TILE", 30)
    monkeypatch.setattr(spread, "_BLOCK_BYTES", 50_000)
    X = wide[0]
    assert_allclose(spread.DaskMatrix(da.from_array(X, (17, 900))).gram(), X @ X.T, atol=1e-8)


@pytest.mark.parametrize("chunks", CHUNKINGS)
@pytest.mark.parametrize("kind", [fb.ExpertClassifier, fb.ParityClassifier])
@pytest.mark.parametrize("guard", [True, False])
def test_the_repairs_are_those_in_memory(wide, kind, guard, chunks, nothing_is_small):
    model = kind(guard=guard, random_state=0)
    found = clone(model).fit(da.from_array(wide[0], chunks), wide[1])
    assert found.reason_ == model.fit(*wide).reason_
    assert_array_equal(found.support_, model.support_)
    assert_close(found, model, 1e-9)


@pytest.mark.parametrize("chunks", CHUNKINGS)
@pytest.mark.parametrize("kind", ["dense", "classes", "squarer", "counts", "sparse counts"])
def test_debiased_on_wide_data_is_that_in_memory(wide, kind, chunks, nothing_is_small):
    X, y = wide
    options = {}
    if kind == "classes":
        y, options = (
            y + 2 * (X[:, 5] > 0),
            {"sample_weight": np.arange(100) % 4, "groups": np.arange(100) // 2},
        )
    elif kind == "squarer":
        X, y = fb.datasets.make_asymmetric(650, 800, 3, random_state=0)
        chunks = (330, 500)
    elif "counts" in kind:
        X = np.random.default_rng(0).poisson(0.05 + 0.1 * y[:, None] * (np.arange(2002) < 200))
        X[:, 300:900] = 0
    spread = da.from_array(X, chunks)
    spread = spread.map_blocks(sparse.csr_array) if kind == "sparse counts" else spread
    expected = fb.DebiasedClassifier(random_state=0).fit(X, y, **options)
    assert_close(fb.DebiasedClassifier(random_state=0).fit(spread, y, **options), expected, 2e-3)


@pytest.mark.parametrize("n_classes", [2, 12])
@pytest.mark.parametrize("form", ["dense", "sparse", "frame", "groups and weights"])
def test_many_sorted_rows_match_the_fit_in_memory(n_classes, form):
    (X, y), (new, truth) = tall(24_000, n_classes), tall(30_000, n_classes, seed=1)
    spread, labels, options = da.from_array(X, (5000, -1)), da.from_array(y, 7000), {}
    if form == "sparse":
        spread = spread.map_blocks(sparse.csr_array)
    elif form == "frame":
        spread = dd.from_pandas(pd.DataFrame(X), npartitions=4)
        labels = dd.from_pandas(pd.Series(y), npartitions=3)
    elif form != "dense":
        options = {"groups": np.arange(len(y)) % 30, "sample_weight": 1 + np.arange(len(y)) % 2}
    found = fb.DebiasedClassifier(random_state=0).fit(spread, labels, **options)
    expected = fb.DebiasedClassifier(random_state=0).fit(X, y, **options)
    assert found.score(new, truth) > expected.score(new, truth) - 0.004
    biases = [abs(fb.bias_amplification(truth, m.predict(new))) for m in (found, expected)]
    assert biases[0] < biases[1] + 0.015 and found.n_samples_fit_ == len(y)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((199, 100), True),
        ((200, 100), False),
        ((4999, 2500), True),
        ((5000, 2501), False),
        ((5000, 16_777), False),  # 2,000 such rows just fit 256 MB
        ((5000, 16_778), True),
        ((25_000, 100_000), True),
        ((25_001, 100_000), False),
    ],
)
def test_which_shapes_get_the_solvers_for_few_rows(shape, expected):
    assert is_wide(DaskMatrix(da.empty(shape, chunks=-1))) == expected


@pytest.mark.parametrize(
    ("shape", "n_classes", "expected"),
    [
        ((12_000, 10), 2, 5000),  # no fewer than a fit of many rows needs
        ((200_000, 10), 2, 50_000),  # a quarter of the rows
        ((400_000, 10), 2, 60_000),  # ample for a few weights
        ((400_000, 40), 3, 80_000),  # a thousand rows a weight
        ((400_000, 10_000), 2, 3355),  # 256 MB
        ((400_000, 100_000), 2, 2000),  # the fewest, whatever their size
    ],
)
def test_the_size_of_the_sample(shape, n_classes, expected):
    target = Target.of(np.arange(shape[0]) % n_classes)
    rows, sample = sample_rows(da.empty(shape, chunks=-1), target, 0)
    assert len(np.unique(rows)) == pytest.approx(expected, abs=1) and sample.weights is None


@pytest.mark.parametrize(("n_rare", "expected"), [(7, 7), (50, 20), (120, 30)])
def test_a_rare_class_is_sampled_more_and_weighted_back(n_rare, expected):
    y = np.arange(40_000) < n_rare
    _, sample = sample_rows(da.empty((len(y), 10)), Target.of(y), 0)
    assert sample.sizes[1] == expected and sample.shares[1] == pytest.approx(y.mean())


def test_held_out_rows_are_trained_on_unless_they_are_negligible(monkeypatch):
    (X, y), (new, truth) = tall(24_000, 3), tall(30_000, 3, seed=1)
    passes, accuracies = [], []
    for negligible in tall_dask._NEGLIGIBLE, 0.5:
        monkeypatch.setattr(tall_dask, "_NEGLIGIBLE", negligible)
        spread, sizes = counted(X, (5000, -1))
        accuracies.append(fb.DebiasedClassifier(random_state=0).fit(spread, y).score(new, truth))
        passes.append((sum(sizes) - 2 * max(sizes)) / X.size)
    assert passes[0] >= passes[1] + 1 and accuracies[1] == pytest.approx(accuracies[0], abs=0.003)


@pytest.mark.parametrize(("n_rows", "is_refused"), [(60, False), (61, True)])
def test_sgd_takes_only_rows_whose_products_fit(wide, n_rows, is_refused, monkeypatch):
    monkeypatch.setattr("fastbias._sgd.engine.MOST_WIDE_ROWS", 60)
    limit_what_is_small(monkeypatch)
    X, y = wide[0][:n_rows], wide[1][:n_rows]
    model = fb.SGDClassifier(random_state=0, max_iter=5, tol=None)
    if is_refused:
        with pytest.raises(ValueError, match="or than 60"):
            model.fit(da.from_array(X, (20, 700)), y)
    else:
        assert_close(clone(model).fit(da.from_array(X, (20, 700)), y), model.fit(X, y), 1e-9)


def test_few_donors_keep_their_folds():
    (X, y), (new, truth) = tall(24_000, 3), tall(30_000, 3, seed=1)
    donors = np.arange(len(y)) % 12
    X += np.random.default_rng(2).normal(size=(12, 30))[donors] / 2
    found, expected = (
        fb.DebiasedClassifier(random_state=0).fit(each, y, groups=donors)
        for each in (da.from_array(X, (5000, -1)), X)
    )
    assert found.n_folds_ == expected.n_folds_ > 1
    assert np.mean(found.predict(new) == expected.predict(new)) > 0.97
    assert found.score(new, truth) > expected.score(new, truth) - 0.005


def test_an_outlier_outside_the_sample_is_left_out():
    (X, y), (new, truth) = tall(24_000, 3), tall(30_000, 3, seed=1)
    clean = fb.DebiasedClassifier(random_state=0).fit(da.from_array(X, (5000, -1)), y)
    sampled, _ = sample_rows(X, Target.of(y), 0)
    X[np.setdiff1d(np.arange(len(y)), sampled)[100], 3] = 999_999_999
    spoilt = fb.DebiasedClassifier(random_state=0).fit(da.from_array(X, (5000, -1)), y)
    assert spoilt.score(new, truth) == pytest.approx(clean.score(new, truth), abs=0.002)


@pytest.mark.parametrize("form", [lambda X: X, sparse.csr_array.toarray], ids=["sparse", "dense"])
def test_short_documents_are_not_taken_for_copies(form):
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = sparse.csr_array(rng.poisson(0.004 + 0.02 * y[:, None] * (np.arange(3000) < 300)))
    spread = da.from_array(form(X), (100, 1000), asarray=False)
    found, expected = (fb.DebiasedClassifier(random_state=0).fit(each, y) for each in (spread, X))
    assert_close(found, expected, 2e-3)


def test_rows_that_agree_in_the_compared_columns_need_not_be_duplicates():
    X = np.random.default_rng(0).normal(size=(60, 1000))
    X[np.ix_(range(20), sampled_columns(1000, 100))] = 0
    X[7] = X[3]
    spread = as_matrix(da.from_array(X, (25, 400)))
    assert_array_equal(exact_duplicates(spread.comparable(), spread), np.r_[0:7, 3, 7:59])


@pytest.fixture
def table():
    X, y = tall(6000, 2)
    return pd.DataFrame(X).add_prefix("x").assign(y=y, key=np.arange(len(y)) % 7)


COLUMNS = [f"x{j}" for j in range(10)]
CALLS = {
    "fit": lambda model, X, y: clone(model).fit(X, y).score(X, y),
    "audit": lambda model, X, y: fb.audit(model, X, y).accuracy,
    "frozen": lambda model, X, y: fb.OffsetClassifier(FrozenEstimator(model)).fit(X, y).score(X, y),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_frames_rows_meet_their_own_labels(call, table, tmp_path):
    model = fb.DebiasedClassifier(random_state=0).fit(table[COLUMNS], table.y)
    expected = pytest.approx(model.score(table[COLUMNS], table.y), abs=0.01)
    frame = dd.from_pandas(table, npartitions=6)
    frame.to_parquet(tmp_path)
    # Dask joins the files of a few columns into fewer partitions.
    for ready in dd.read_parquet(tmp_path), frame.sort_values("key").persist():
        assert CALLS[call](model, ready[COLUMNS], ready.y) == expected
    with pytest.raises(ValueError, match="indexes of X and y differ"):
        CALLS[call](model, frame[COLUMNS], table.y[::-1])
    other = dd.from_pandas(pd.DataFrame({"key": range(7)}), npartitions=5)
    for moved in frame.shuffle("key"), frame.set_index("key"), frame.merge(other, broadcast=False):
        with pytest.raises(ValueError, match="persist"):
            CALLS[call](model, moved[COLUMNS], table.y.to_numpy())


def test_columns_may_be_chosen_lazily(wide):
    X, y = wide
    spread = da.from_array(X, (50, 700))
    spread = spread[:, spread.std(axis=0) > 2]
    model = fb.SGDClassifier(random_state=0).fit(spread, y)
    assert_array_equal(model.predict(spread).compute(), model.predict(spread.compute()))


def test_many_rows_of_counts():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet([0.3] * 400, 5) + 0.02
    y = np.sort(rng.integers(5, size=30_000))
    X = sparse.csr_array(rng.poisson(topics[y] * rng.uniform(1, 6, (len(y), 1))))
    spread = da.from_array(X[::2].toarray(), (4000, -1)).map_blocks(sparse.csr_array)
    found, expected = (
        fb.DebiasedClassifier(random_state=0).fit(x, y[::2]) for x in (spread, X[::2])
    )
    assert found.rows_normalized_
    assert found.score(X[1::2], y[1::2]) > expected.score(X[1::2], y[1::2]) - 0.01


@pytest.mark.parametrize("shape", ["wide", "tall"])
def test_more_chunks_mean_no_more_passes(wide, shape):
    X, y = wide if shape == "wide" else tall(30_000, 3)
    passes = []
    for n_chunks in (3, 30):
        chunks = (-1, X.shape[1] // n_chunks) if shape == "wide" else (len(X) // n_chunks, -1)
        spread, sizes = counted(X, chunks)
        fb.DebiasedClassifier(random_state=0).fit(spread, y)
        passes.append((sum(sizes) - 2 * max(sizes)) / X.size)
    assert passes[1] <= passes[0] < 16


@pytest.mark.parametrize("form", ["array", "frame"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_are_lazy(form, n_classes):
    X, y = tall(600, n_classes)
    X -= 5
    y = np.array(["a", "bb", "ccc"])[y]
    spread, sizes = counted(X, (250, 20))
    if form == "frame":
        X = pd.DataFrame(X).add_prefix("x")
        spread = dd.from_pandas(X, npartitions=3)
    models = [
        fb.SGDClassifier("log_loss"),
        fb.DebiasedClassifier(),
        fb.OffsetClassifier(LogisticRegression(max_iter=500)),
    ]
    for model in models + [fb.ExpertClassifier()] * (n_classes == 2):
        model.fit(X, y)
        for method in ("predict", "decision_function", "predict_proba"):
            sizes.clear()
            found, expected = getattr(model, method)(spread), getattr(model, method)(X)
            assert isinstance(found, da.Array) and not sizes
            (assert_array_equal if method == "predict" else assert_allclose)(
                found.compute(), expected
            )
        assert model.score(spread, y) == model.score(X, y)
    with pytest.raises(ValueError, match="5 features"):
        models[0].predict(da.ones((10, 5)))


@pytest.mark.parametrize("form", ["array", "frame"])
def test_each_chunk_gets_its_own_groups(form):
    X, y = tall(600, 2)
    X -= 5
    groups = np.where(X[:, 0] > np.median(X[:, 0]), "high", "low")
    spread, lazy_groups = da.from_array(X, (250, 20)), da.from_array(groups, 70)
    if form == "frame":
        X = pd.DataFrame(X).add_prefix("x")
        spread = dd.from_pandas(X, npartitions=3)
    model = fb.OffsetClassifier(LogisticRegression(max_iter=500))
    model.fit(X, y, sensitive_features=groups)
    expected = model.decision_function(X, sensitive_features=groups)
    for given in (groups, groups.tolist(), lazy_groups):
        found = model.decision_function(spread, sensitive_features=given)
        assert_allclose(found.compute(), expected)
    with pytest.raises(ValueError, match="600 rows, but sensitive_features has 599"):
        model.predict(spread, sensitive_features=groups[1:])


def test_scores_alone_come_back(nothing_is_small):
    X, y = tall(3000, 2)
    table = pd.DataFrame(X).add_prefix("x").assign(site=np.array(["n", "s"])[np.arange(3000) % 2])
    encoder = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression(class_weight={0: 5}, max_iter=500)).fit(
        table, y
    )
    spread = dd.from_pandas(table, npartitions=4)
    report = fb.audit(model, spread, da.from_array(y), sensitive_features=spread["site"])
    assert report.bias == fb.audit(model, table, y).bias and len(report.by_group) == 2
    fixed, expected = (
        fb.OffsetClassifier(FrozenEstimator(model)).fit(x, y) for x in (spread, table)
    )
    assert_allclose(fixed.offsets_, expected.offsets_)
    assert_allclose(fixed.estimate_shares(spread).shares, expected.estimate_shares(table).shares)

    linear = fb.DebiasedClassifier().fit(X, y)
    found = linear.estimate_shares(da.from_array(X[500:], (700, 16)))
    assert_allclose(found.shares, linear.estimate_shares(X[500:]).shares)
    frozen = FrozenEstimator(LogisticRegression(class_weight={0: 5}, max_iter=500).fit(X, y))
    experts = [fb.ExpertClassifier(frozen).fit(x, y) for x in (da.from_array(X, (700, -1)), X)]
    assert_close(*experts, 1e-9)


REFUSED = {
    "tall SGD": (lambda X, y: fb.SGDClassifier().fit(X[:, :20], y), "DebiasedClassifier"),
    "an L1 penalty": (lambda X, y: fb.SGDClassifier(penalty="l1").fit(X, y), "L2"),
    "L1Classifier": (lambda X, y: fb.L1Classifier(alphas=[0.1]).fit(X, y), "ExpertClassifier"),
    "another library": (lambda X, y: fb.ParityClassifier(LogisticRegression()).fit(X, y), "frozen"),
    "a signature": (lambda X, y: fb.DebiasedClassifier(max_features=5).fit(X, y), "importances"),
    "refitted offsets": (lambda X, y: fb.OffsetClassifier(fb.SGDClassifier()).fit(X, y), "freeze"),
    "an audit in folds": (lambda X, y: fb.audit(fb.SGDClassifier(), X, y, cv=2), "fitted model"),
    "any other call": (fb.theory.mahalanobis_distance, "sample"),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_spread_is_gathered_only_if_small(name, wide, monkeypatch):
    call, advice = REFUSED[name]
    spread, sizes = counted(wide[0], (50, 700))
    call(spread, wide[1])
    sizes.clear()
    limit_what_is_small(monkeypatch)
    with pytest.raises(ValueError, match=f"too large to gather.*{advice}"):
        call(spread, wide[1])
    assert len(sizes) == 2  # one chunk, for its order


@pytest.mark.parametrize("kind", [fb.SGDClassifier, fb.DebiasedClassifier])
def test_a_gap_is_named_by_its_column(wide, kind):
    X = wide[0].copy()
    X[70, 1500] = np.nan
    with pytest.raises(ValueError, match="NaN, in column 1500"):
        kind().fit(da.from_array(X, (40, 450)), wide[1])


def die_once(block, flag, block_id=None):
    """Kill this worker the second time that one chunk is read."""
    if sum(block_id) == 1:
        with flag.open("a") as file:
            file.write("x")
        if flag.stat().st_size == 2:
            os.kill(os.getpid(), signal.SIGKILL)
    return block


@pytest.mark.parametrize("shape", ["wide", "tall"])
def test_a_dead_worker_changes_nothing(client, wide, shape, tmp_path):
    X, y = wide if shape == "wide" else tall(24_000, 3)
    spread = da.from_array(X, (-1, 700) if shape == "wide" else (6000, -1))
    risky = spread.map_blocks(partial(die_once, flag=tmp_path / "reads"), meta=X[:0, :0])
    with dask.config.set(scheduler="distributed"):
        found, expected = (fb.DebiasedClassifier(random_state=0).fit(x, y) for x in (risky, spread))
    assert (tmp_path / "reads").stat().st_size > 2
    assert_array_equal(found.coef_, expected.coef_)


def test_levels_that_the_sample_lacks_are_learnt():
    def draw(n_rows, seed):
        levels = np.random.default_rng(seed).integers(5000, size=n_rows)
        return sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), levels))), levels % 2

    (X, y), test = draw(30_000, 0), draw(30_000, 1)
    chunked = da.from_array(X, (5000, -1), asarray=False)
    found, expected = (fb.DebiasedClassifier(random_state=0).fit(x, y) for x in (chunked, X))
    assert found.score(*test) > expected.score(*test) - 0.01 > 0.95
