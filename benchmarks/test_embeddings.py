"""WEAT's permutation test against WEFE's and SciPy's, on Caliskan et al.'s word lists.

WEFE 1.0.1 needs older NumPy and SciPy, so it may want an environment of its own.
"""

import numpy as np
import pytest
from scipy.stats import permutation_test

from fastbias.embeddings import weat
from tests.embeddings.glove import load_test, load_vectors

PERMUTATIONS = 10_000
# WEFE takes minutes for all of them, and the same time for each.
WEFE_PERMUTATIONS = {7: 500, 1: 200}


def scipy_p_value(vectors, sets, n_resamples):
    S, T, A, B = (np.array([vectors[word] for word in words], dtype=float) for words in sets)
    S, T, A, B = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (S, T, A, B))
    return permutation_test(
        [(rows @ A.T).mean(axis=1) - (rows @ B.T).mean(axis=1) for rows in (S, T)],
        lambda s, t, axis: s.sum(axis) - t.sum(axis),
        n_resamples=n_resamples,
        alternative="greater",
    ).pvalue


def wefe_run(vectors, sets, n_permutations):
    pytest.importorskip("wefe", reason="needs WEFE: pip install wefe, in its own environment")
    from gensim.models import KeyedVectors
    from wefe.metrics import WEAT
    from wefe.query import Query
    from wefe.word_embedding_model import WordEmbeddingModel

    keyed = KeyedVectors(300)
    keyed.add_vectors(list(vectors), list(vectors.values()))
    query, model = Query(sets[:2], sets[2:]), WordEmbeddingModel(keyed)
    return lambda: WEAT().run_query(
        query, model, calculate_p_value=True, p_value_iterations=n_permutations
    )


@pytest.mark.parametrize("who", ["fastbias", "WEFE", "SciPy"])
@pytest.mark.parametrize("number", [7, 1])
def test_sampled_weat(benchmark, data_file, number, who):
    vectors, (sets, _) = load_vectors(data_file), load_test(data_file, number)
    benchmark.group = f"WEAT, {len(sets[0])} + {len(sets[1])} words, {PERMUTATIONS:,} permutations"
    if who == "WEFE":
        benchmark.extra_info["scale"] = PERMUTATIONS / WEFE_PERMUTATIONS[number]
        result = benchmark.pedantic(wefe_run(vectors, sets, WEFE_PERMUTATIONS[number]), rounds=1)
        assert result["weat"] == pytest.approx(weat(vectors, *sets).statistic, abs=1e-5)
    elif who == "SciPy":
        assert benchmark(scipy_p_value, vectors, sets, PERMUTATIONS) < 0.05
    else:
        assert benchmark(weat, vectors, *sets, n_permutations=PERMUTATIONS).p_value < 0.05


@pytest.mark.parametrize("who", ["fastbias", "SciPy"])
def test_exact_weat(benchmark, data_file, who):
    vectors, (sets, _) = load_vectors(data_file), load_test(data_file, 7)
    benchmark.group = "WEAT, 8 + 8 words, exact"
    runs = {
        "fastbias": lambda: weat(vectors, *sets).p_value,
        "SciPy": lambda: scipy_p_value(vectors, sets, np.inf),
    }
    assert benchmark(runs[who]) == runs["SciPy"]()
