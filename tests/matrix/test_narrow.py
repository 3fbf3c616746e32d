"""Integers, booleans and float16 are read in place, and give what float64 gives."""

import tracemalloc
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastbias as fb
from fastbias._input.matrix import as_matrix
from fastbias._matrix.dense import DenseMatrix
from fastbias._search import dense

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2"]
# Around the sizes of a vector, of the lanes, of a strip and of a window.
SHAPES = [(61, 1), (61, 7), (33, 63), (90, 271), (41, 1030), (19, 2500)]


def problem(shape, dtype, n_classes=2):
    """Return values from the whole range of the dtype, of which half are zero."""
    random, y = np.random.default_rng(shape), np.arange(shape[0]) % n_classes
    if dtype == "f2":
        X = random.normal(y[:, None] / 4, size=shape).astype(dtype)
    elif dtype == "?":  # any byte but 0 is True
        X = random.integers(1, 256, shape, np.uint8).view(bool)
    else:
        X = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    X[random.random(shape) < 0.45 + 0.1 * y[:, None] / n_classes] = 0
    return X, y


def forms(dtype):
    return [np.asarray, np.asfortranarray] + [sparse.csr_array] * (dtype != "f2")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_sgd_gives_the_same_bits(shape, dtype, isa):
    X, y = problem(shape, dtype)
    for options in [
        {},
        {"loss": "log_loss", "average": True, "tol": None, "max_iter": 40},
        {"penalty": "elasticnet"},
        {"learning_rate": "pa2"},
    ]:
        model = fb.SGDClassifier(**{"max_iter": 8, "random_state": 0} | options)
        for form in forms(dtype):
            found, expected = (model.fit(form(each), y).coef_ for each in (X, X.astype(float)))
            assert_array_equal(found, expected)


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_search_gives_the_same_expert(shape, dtype, is_wide, isa, monkeypatch):
    monkeypatch.setattr(dense, "WIDE", 0 if is_wide else dense.WIDE)
    X, y = problem(shape, dtype)
    coef = np.random.default_rng(0).normal(0.2, size=shape[1])
    expected = fb.search_expert(X.astype(float), y, coef, 0.1, max_accuracy_loss=0.1)
    grid = fb.score_grid(X.astype(float), y, coef, 0.1).bias
    for form in [*forms(dtype), lambda X: np.repeat(X, 2, axis=1)[:, ::2]]:
        found = fb.search_expert(form(X), y, coef, 0.1, max_accuracy_loss=0.1)
        assert_array_equal(found.coef, expected.coef)
        assert found.train_accuracy == expected.train_accuracy
        assert_array_equal(fb.score_grid(form(X), y, coef, 0.1).bias, grid)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("shape", "n_classes"), [((60, 1030), 2), ((90, 271), 3), ((900, 21), 4)])
def test_the_debiased_classifier_is_the_same(shape, n_classes, dtype, isa):
    X, y = problem(shape, dtype, n_classes)
    for form in forms(dtype):
        pair = form(X), form(X.astype(float))
        found, expected = (fb.DebiasedClassifier(random_state=0).fit(each, y) for each in pair)
        assert_array_equal(found.coef_, expected.coef_)
        assert_allclose(found.predict_proba(pair[0]), expected.predict_proba(pair[1]), atol=1e-9)


def test_every_float16_is_read_exactly(isa):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    for width in 1, 64:  # one at a time, and in vectors
        rows = DenseMatrix(values.reshape(-1, width))
        finite = np.flatnonzero(np.isfinite(rows.values).all(axis=1))
        vector = np.eye(width)[-1]
        assert_array_equal(rows.row_dots(vector)[finite], rows.values[finite, -1])
        assert not np.isfinite(np.delete(rows.row_dots(vector), finite)).any()


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_the_gram_matrix_of_bytes_is_exact(dtype, isa):
    limits = np.iinfo(dtype)
    X = np.random.default_rng(0).choice([limits.min, limits.max], (7, 23_000)).astype(dtype)
    X[0] = max(limits.min, limits.max, key=abs)
    assert_array_equal(DenseMatrix(X).gram(), X.astype(float) @ X.T)


def test_the_l1_penalties_have_the_same_bits():
    X, y = problem((900, 21), "i1")
    model = fb.L1Classifier(guard=False, random_state=0)
    assert_array_equal(model.fit(X, y).alphas_, model.fit(X.astype(float), y).alphas_)


@pytest.mark.parametrize(
    ("form", "dtype"),
    [
        (lambda X: X.astype(">i2"), "i2"),
        (lambda X: pd.DataFrame(X).astype("Int8"), "i1"),
        (lambda X: import_module("torch").tensor(X).half(), "f2"),
    ],
    ids=["big-endian", "nullable", "tensor"],
)
def test_other_containers_stay_narrow(form, dtype):
    X, _ = problem((61, 7), "i1")
    values = as_matrix(form(X)).values
    assert values.dtype == dtype
    assert_array_equal(values, X)


def test_duplicate_entries_do_not_overflow_a_byte():
    X = sparse.csr_array((np.full(4, 100, np.int8), [0, 0, 1, 1], [0, 2, 4]), (2, 2))
    model = fb.SGDClassifier(random_state=0).fit(X, [0, 1])
    assert_allclose(model.decision_function(X), model.decision_function(200 * np.eye(2)))


CALLS = {
    "SGD": lambda X, y: fb.SGDClassifier(max_iter=5).fit(X, y).predict(X),
    "expert": lambda X, y: fb.ExpertClassifier().fit(X, y).transform(X[:5]),
    "parity": lambda X, y: fb.ParityClassifier().fit(X, y),
    "L1": lambda X, y: fb.L1Classifier(alphas=[0.1], guard=False).fit(X, y),
    "debiased": lambda X, y: fb.DebiasedClassifier().fit(X, y).estimate_shares(X),
    "audit": lambda X, y: fb.audit(fb.SGDClassifier(max_iter=2).fit(X[:99], y[:99]), X, y),
}


@pytest.mark.parametrize("dtype", ["i1", "f2"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.slow
def test_a_memory_map_is_not_converted(call, dtype, tmp_path):
    random, y = np.random.default_rng(0), np.arange(6000) % 2
    X = random.integers(3, size=(6000, 4000), dtype="i1")
    X[:, :30] += y[:, None].astype("i1")
    np.save(tmp_path / "X.npy", X.astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    call(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.size  # a quarter of a copy in float64


def test_a_table_of_labels_is_read_by_value_too():
    truth, _ = problem((90, 7), "?")
    found, expected = (
        fb.bias_amplification(each, each[::-1] & each) for each in (truth, truth.astype(int))
    )
    assert_array_equal(found, expected)
