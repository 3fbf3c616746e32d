import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastbias.embeddings import analogy, bias_axis, debias, weat

ROYALS = {
    "pad": (0, 0, 0),
    "man": (1, 1, 0),
    "woman": (-1, 1, 0),
    "king": (1, 1, 1),
    "queen": (-1, 1, 1),
    "apple": (0, -1, 0),
}


def answers(*words, **options):
    return [word for word, _ in analogy(ROYALS, *words, **options)]


def test_inputs_and_zero_vectors_do_not_answer():
    assert answers("man", "king", "woman") == ["queen", "apple"]
    assert answers("man", "king", "woman", top=1) == ["queen"]
    assert answers("man", "king", "woman", candidates=["apple", "king", "apple"]) == ["apple"]
    assert answers("man", "king", "woman", candidates=["king"]) == []


def test_inputs_may_answer():
    assert answers("man", "king", "man", exclude_inputs=False)[0] == "king"


def test_bad_words_are_named():
    with pytest.raises(ValueError, match="'duke' in b"):
        answers("man", "duke", "woman")
    with pytest.raises(ValueError, match="'duke' in candidates"):
        answers("man", "king", "woman", candidates=["duke"])
    with pytest.raises(ValueError, match=r"zero vector.*'pad'"):
        answers("man", "king", "pad")


@pytest.fixture
def keyed_vectors():
    keyed = pytest.importorskip("gensim.models").KeyedVectors(20)
    matrix = np.random.default_rng(0).normal(size=(3000, 20))
    keyed.add_vectors([f"w{index}" for index in range(len(matrix))], matrix)
    return keyed


def test_answers_equal_gensims(keyed_vectors):
    expected = dict(keyed_vectors.most_similar(positive=["w1", "w2"], negative=["w0"], topn=10))
    found = dict(analogy(keyed_vectors, "w0", "w1", "w2", top=10))
    assert list(found) == list(expected)
    assert found == pytest.approx(expected, abs=1e-6)


def test_keyed_vectors_act_as_a_dict_and_stay_unchanged(keyed_vectors):
    words, before = keyed_vectors.index_to_key, keyed_vectors.vectors.copy()
    plain = dict(zip(words, before, strict=True))
    sets = words[:4], words[4:8], words[8:12], words[12:16]
    assert weat(keyed_vectors, *sets) == weat(plain, *sets)
    axis = bias_axis(keyed_vectors, [("w0", "w1")])
    assert_array_equal(*(list(debias(each, axis).values()) for each in (keyed_vectors, plain)))
    assert_array_equal(keyed_vectors.vectors, before)
