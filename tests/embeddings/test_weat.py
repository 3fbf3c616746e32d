from itertools import combinations
from math import comb, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cosine
from scipy.stats import hypergeom, permutation_test

from fastbias.embeddings import weat
from tests.embeddings.glove import load_test, load_vectors

ALTERNATIVES = ["greater", "less", "two-sided"]
PLANE = {"x": (1, 0), "y": (0, 1)}


def random_test(n_s, n_t, seed=0):
    rng = np.random.default_rng(seed)
    sizes = {"s": n_s, "t": n_t, "a": 3, "b": 4}
    sets = [[f"{name}{index}" for index in range(size)] for name, size in sizes.items()]
    return {word: rng.normal(size=5) for words in sets for word in words}, *sets


def associations(vectors, words, A, B):
    def similarity(word, others):
        return np.mean(
            [1 - cosine(np.float64(vectors[word]), np.float64(vectors[o])) for o in others]
        )

    return np.array([similarity(word, A) - similarity(word, B) for word in words])


def scipy_test(vectors, S, T, A, B, alternative):
    return permutation_test(
        (associations(vectors, S, A, B), associations(vectors, T, A, B)),
        lambda s, t, axis: s.sum(axis) - t.sum(axis),
        n_resamples=np.inf,
        alternative=alternative,
    )


@pytest.mark.parametrize("number", range(1, 11))
def test_published_effect_sizes(data_file, number):
    sets, published = load_test(data_file, number)
    assert round(weat(load_vectors(data_file), *sets).effect_size, 2) == published


@pytest.mark.parametrize("number", [6, 7, 8, 9, 10])
def test_exact_p_value_equals_scipys_on_glove(data_file, number):
    vectors, (sets, _) = load_vectors(data_file), load_test(data_file, number)
    result = weat(vectors, *sets)
    assert result.exact
    assert result.p_value == scipy_test(vectors, *sets, "greater").pvalue


@given(st.integers(2, 6), st.integers(2, 6), st.integers(0, 999), st.sampled_from(ALTERNATIVES))
def test_matches_the_definition(n_s, n_t, seed, alternative):
    vectors, S, T, A, B = test = random_test(n_s, n_t, seed)
    result, expected = weat(*test, alternative=alternative), scipy_test(*test, alternative)
    scores = associations(vectors, S + T, A, B)
    assert result.statistic == pytest.approx(expected.statistic)
    assert result.p_value == pytest.approx(expected.pvalue)
    assert result.n_permutations == comb(n_s + n_t, n_s)
    assert result.associations == pytest.approx(dict(zip(S + T, scores, strict=True)))
    gap = scores[:n_s].mean() - scores[n_s:].mean()
    assert result.effect_size == pytest.approx(gap / scores.std(ddof=1))


def test_one_word_a_set():
    result = weat(PLANE, ["x"], ["y"], ["x"], ["y"])
    assert result.effect_size == pytest.approx(sqrt(2))
    assert (result.statistic, result.p_value, result.exact) == (2, 0.5, True)


@pytest.mark.parametrize("n_permutations", [None, 20_000])
def test_tied_partitions_count_in_both_tails(n_permutations):
    # With two distinct scores the test is Fisher's exact test.
    points = [(0.7, 0.1)] * 12 + [(0.3, 0.9)] * 19 + [(0.7, 0.1)] * 9
    words = [f"w{i}" for i in range(40)]
    vectors = PLANE | dict(zip(words, points, strict=True))
    sets = words[:20], words[20:], ["x"], ["y"]
    highs = hypergeom(40, 21, 20)
    for alternative, expected in [("greater", highs.sf(11)), ("less", highs.cdf(12))]:
        result = weat(vectors, *sets, alternative=alternative, n_permutations=n_permutations)
        assert result.p_value == pytest.approx(expected, abs=0.01 if n_permutations else 1e-12)


def test_a_small_set_against_a_large_one_is_exact():
    vectors, S, T, A, B = test = random_test(150, 2)
    scores = associations(vectors, S + T, A, B)
    expected = np.mean([a + b <= scores[-2] + scores[-1] for a, b in combinations(scores, 2)])
    result = weat(*test)
    assert result.exact
    assert result.p_value == pytest.approx(expected)


@pytest.mark.parametrize("alternative", ALTERNATIVES)
@pytest.mark.parametrize("sizes", [(12, 12), (15, 4), (1, 9)])
def test_sampling_approaches_the_exact_p_value(sizes, alternative):
    test = random_test(*sizes)
    sampled = weat(*test, alternative=alternative, n_permutations=40_000)
    assert (sampled.exact, sampled.n_permutations) == (False, 40_000)
    assert sampled.p_value == pytest.approx(weat(*test, alternative=alternative).p_value, abs=0.015)


def test_sampling_is_seeded_and_ignores_word_order():
    vectors, S, T, A, B = test = random_test(21, 21)
    result = weat(*test)
    assert (result.exact, result.n_permutations) == (False, 10_000)
    assert weat(vectors, set(S), reversed(T), np.array(A), B).p_value == result.p_value
    assert weat(*test, random_state=1).p_value != result.p_value


def test_a_sampled_p_value_is_never_zero():
    S, T = ([f"{axis}{i}" for i in range(30)] for axis in "xy")
    vectors = PLANE | {word: PLANE[word[0]] for word in S + T}
    assert weat(vectors, S, T, ["x"], ["y"], n_permutations=99).p_value == 0.01


def test_missing_words_are_all_named_or_dropped():
    vectors, S, T, A, B = random_test(4, 4)
    sets = [*S, "quark"], T, A, ["ode", *B]
    with pytest.raises(ValueError, match="'quark' in S; 'ode' in B"):
        weat(vectors, *sets)
    result = weat(vectors, *sets, missing="drop")
    assert result.dropped == ["quark", "ode"]
    assert result.effect_size == weat(vectors, S, T, A, B).effect_size
    with pytest.raises(ValueError, match=r"'ode' in T.*leaves no word"):
        weat(vectors, S, ["ode"], A, B, missing="drop")


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        ((0, 0), "zero vector.*'odd'"),
        ((1, 2, 3), "'odd' has 3, but 'x' has 2"),
        ((np.nan, 1), "NaN.*'odd'"),
        ([[1, 2]], r"'odd'.*shape \(1, 2\)"),
        (("1", "2"), "'odd'.*real numbers"),
    ],
)
def test_bad_vectors_are_named(vector, message):
    with pytest.raises(ValueError, match=message):
        weat({**PLANE, "odd": vector}, ["x"], ["y"], ["x"], ["odd"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": []}, "A is empty"),
        ({"T": "y"}, "T must be a list of words"),
        ({"B": ["x"]}, "same association"),
        ({"vectors": "glove.txt"}, "must map words to vectors"),
        ({"alternative": "both"}, "alternative"),
        ({"missing": "skip"}, "missing must be"),
        ({"n_permutations": 0}, "n_permutations"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        weat(**{"vectors": PLANE, "S": ["x"], "T": ["y"], "A": ["x"], "B": ["y"], **change})


@pytest.mark.parametrize(("n_s", "n_t"), [(4, 4), (2, 30), (25, 25)])
def test_unrelated_words_are_rejected_at_the_stated_rate(n_s, n_t):
    rng, words = np.random.default_rng(0), [f"w{i}" for i in range(n_s + n_t + 4)]
    sets = words[:n_s], words[n_s:-4], words[-4:-2], words[-2:]
    options = {"n_permutations": 99} if n_s > 20 else {}
    rejected = [
        weat(dict(zip(words, draw, strict=True)), *sets, **options).p_value <= 0.1
        for draw in rng.normal(size=(300, len(words), 5))
    ]
    assert np.mean(rejected) == pytest.approx(0.1, abs=0.05)


def test_repeating_the_targets_is_no_further_evidence():
    vectors = dict(zip("abcdef", np.random.default_rng(0).normal(size=(6, 4)), strict=True))
    once = weat(vectors, ["a", "b"], ["c", "d"], ["e"], ["f"])
    assert weat(vectors, ["a", "b"] * 5, ["c", "d", "c"], ["e"], ["f"]) == once
