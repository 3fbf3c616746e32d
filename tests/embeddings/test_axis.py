import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastbias.embeddings import bias_axis, debias, plot_words, ripa
from tests.embeddings.glove import load_vectors

PAIRS = [("he", "she"), ("man", "woman"), ("boy", "girl")]
PAIRED = [word for pair in PAIRS for word in pair]


def random_vectors(seed=0, dtype=np.float64, n_others=5):
    words = PAIRED + [f"w{index}" for index in range(n_others)]
    matrix = np.random.default_rng(seed).normal(size=(len(words), 6)).astype(dtype)
    matrix.flags.writeable = False
    return dict(zip(words, matrix, strict=True))


def test_what_the_differences_share_is_not_centred_away():
    vectors = {"he": (2, 1.1), "she": (-2, 1), "man": (2, 3), "woman": (-2, 3.1)}
    assert_allclose(bias_axis(vectors, PAIRS[:2]), [1, 0], atol=1e-12)
    assert_allclose(bias_axis(vectors, PAIRS[:1]), np.array([4, 0.1]) / np.hypot(4, 0.1))


@given(st.integers(0, 999))
def test_axes_are_the_leading_eigenvectors_and_point_to_the_first_words(seed):
    vectors = random_vectors(seed)
    differences = np.array([vectors[first] - vectors[second] for first, second in PAIRS])
    expected = np.linalg.eigh(differences.T @ differences)[1][:, :-3:-1].T
    expected *= np.sign(expected @ differences.sum(axis=0))[:, None]
    assert_allclose(bias_axis(vectors, PAIRS, n_components=2), expected, atol=1e-9)
    assert_allclose(bias_axis(vectors, PAIRS[::-1]), expected[0], atol=1e-9)
    assert_allclose(bias_axis(vectors, [pair[::-1] for pair in PAIRS]), -expected[0], atol=1e-9)


@pytest.mark.parametrize("pair", [("he", "she"), ("she", "he")])
def test_the_first_pair_settles_the_sign_when_pairs_cancel(pair):
    vectors = random_vectors()
    assert_allclose(bias_axis(vectors, [pair, pair[::-1]]), bias_axis(vectors, [pair]))


def test_ripa_is_the_inner_product_with_the_unit_axis():
    vectors = {"long": (6, 8), "short": (-0.6, 0.8), "pad": (0, 0)}
    assert ripa(vectors, vectors, [5, 0]) == {"long": 6, "short": -0.6, "pad": 0}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_components", [None, 3])
def test_debias_zeroes_ripa_and_spares_the_kept_words(dtype, n_components):
    vectors = random_vectors(dtype=dtype, n_others=2500)
    axes = bias_axis(vectors, PAIRS, n_components=n_components)
    keep = [*PAIRED, "w2000"]
    debiased = debias(vectors, axes, keep=iter(keep))
    assert list(debiased) == list(vectors)
    assert {vector.dtype for vector in debiased.values()} == {np.dtype(dtype)}
    for axis in np.atleast_2d(axes):
        scores = ripa(debiased, vectors.keys() - keep, axis)
        assert_allclose(list(scores.values()), 0, atol=20 * np.finfo(dtype).eps)
    for word in keep:
        assert_array_equal(debiased[word], vectors[word])
        assert not np.shares_memory(debiased[word], vectors[word])


def test_debias_removes_only_the_span_of_any_rows():
    rows = [[1, 0, 0], [1e-9, 1e-9, 0], [3, 1, 0]]
    assert_allclose(debias({"w": (1, 2, 3)}, rows)["w"], [0, 0, 3], atol=1e-12)


def test_gender_axis_of_glove(data_file):
    vectors = load_vectors(data_file)
    axis = bias_axis(vectors, PAIRS)
    before = ripa(vectors, ["nurse", "engineer", "aunt", "uncle"], axis)
    assert before["nurse"] < -1 and before["aunt"] < -1
    assert before["engineer"] > 0.5 and before["uncle"] > 0.5
    after = ripa(debias(vectors, axis, keep=["aunt", "uncle"]), before, axis)
    assert after == pytest.approx({**before, "nurse": 0, "engineer": 0}, abs=1e-6)


def test_vectors_that_only_look_words_up():
    vectors = random_vectors()

    class Lookup:
        __contains__ = vectors.__contains__
        __getitem__ = vectors.__getitem__

    axis = bias_axis(Lookup(), PAIRS)
    assert list(debias(Lookup(), axis, words=["w0"], keep=["he"])) == ["w0", "he"]
    with pytest.raises(TypeError, match="words="):
        debias(Lookup(), axis)


def test_missing_words_can_be_dropped():
    vectors = random_vectors()
    axis = bias_axis(vectors, [("w0", "ode"), *PAIRS], missing="drop")
    assert_array_equal(axis, bias_axis(vectors, PAIRS))
    assert list(ripa(vectors, ["ode", "w0"], axis, missing="drop")) == ["w0"]
    assert list(debias(vectors, axis, words=["w0", "ode"], keep=["ode"], missing="drop")) == ["w0"]


AXIS = np.ones(6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v: bias_axis(v, []), "pairs is empty"),
        (lambda v: bias_axis(v, ("he", "she")), "ordered pairs.*holds 'he'"),
        (lambda v: bias_axis(v, [{"he", "she"}]), "ordered pairs"),
        (lambda v: bias_axis(v, [("he", "ode")]), "'ode' in pairs"),
        (lambda v: bias_axis(v, [("he", "ode")], missing="drop"), "'ode' leaves no whole pair"),
        (lambda v: bias_axis(v, [("he", "he")]), "same vector"),
        (lambda v: bias_axis({**v, "she": 0 * AXIS}, PAIRS), "zero vector.*'she'"),
        (lambda v: bias_axis(v, PAIRS * 2, n_components=4), "span 3"),
        (lambda v: ripa(v, ["ode"], AXIS), "'ode' in words"),
        (lambda v: ripa(v, [], AXIS), "words is empty"),
        (lambda v: ripa(v, ["he"], [1, 0]), "'he' has 6, but axis has 2"),
        (lambda v: ripa(v, ["he"], 0 * AXIS), "zero vector.*axis"),
        (lambda v: ripa(v, ["he"], np.nan * AXIS), "axis contains NaN"),
        (lambda v: ripa(v, ["he"], np.eye(6)), "one direction"),
        (lambda v: ripa(v, ["he"], PAIRS), "bias_axis"),
        (lambda v: debias(v, AXIS, keep=["ode"]), "'ode' in keep"),
        (lambda v: debias(v, AXIS, keep="he"), "keep must be a list"),
        (lambda v: debias({**v, "odd": [1, 2]}, AXIS), "'odd' has 2, but axis has 6"),
        (lambda v: debias({}, AXIS), "vectors is empty"),
        (lambda v: plot_words(v, ["he"], AXIS, ends=("he",)), "two names"),
        (lambda v: plot_words(v, v, AXIS), "at most 500 words"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(random_vectors(n_others=500))


def test_plot_orders_words_and_keeps_them_as_text():
    vectors = {"right": (2, 1), r"$\oops$": (0.5, 1), "left": (-1, 1)}
    ax = plot_words(vectors, vectors, [1, 0], ends=(r"$\he$", "she"))
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["left", r"$\oops$", "right"]
    assert [bar.get_width() for bar in ax.patches] == [-1, 0.5, 2]
    assert ax.get_xlabel().startswith("← she")
