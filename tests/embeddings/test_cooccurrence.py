import tracemalloc
from collections import Counter
from itertools import cycle, islice, permutations
from math import inf, isnan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastbias.embeddings import cooccurrence_ratio

TOKENS = ["he", "she", "nurse", "engineer", "the"]


@given(st.lists(st.lists(st.sampled_from(TOKENS), max_size=20), max_size=4), st.integers(1, 9))
def test_counts_match_every_pair_of_positions(documents, window):
    documents = [*documents, ["he", "the"]]
    near = Counter(
        (first, second)
        for document in documents
        for (i, first), (j, second) in permutations(enumerate(document), 2)
        if abs(i - j) <= window
    )
    words = ["nurse", "engineer", "he"]
    table = cooccurrence_ratio(map(iter, documents), words, window=window)
    assert table.counts == {word: (near["he", word], near["she", word]) for word in words}
    assert table.totals == tuple(sum(near[side, word] for word in TOKENS) for side in table.pair)


def test_ratios_and_table():
    documents = [["him", "nurse"], ["her", "nurse"], ["nurse", "her"], ["pilot", "him", "x"]]
    table = cooccurrence_ratio(documents, ["nurse", "pilot", "unseen"], pair=("him", "her"))
    assert (table.ratios["nurse"], table.ratios["pilot"], table.overall) == (0.5, inf, 1.5)
    assert isnan(table.ratios["unseen"])
    rows = [line.split() for line in str(table).splitlines()]
    assert rows[:2] == [["him", "her", "ratio"], ["nurse", "1", "2", "0.500"]]
    assert rows[-1] == ["(all)", "3", "2", "1.500"]


def test_memory_does_not_grow_with_a_document():
    tracemalloc.start()
    try:
        table = cooccurrence_ratio([islice(cycle(TOKENS), 30_000)], ["nurse"], window=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert table.counts == {"nurse": (0, 6000)}
    assert peak < 50_000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"documents": ["he is a nurse"]}, "list of tokens"),
        ({"documents": []}, "near 'he', 'she'"),
        ({"words": []}, "words is empty"),
        ({"words": "nurse"}, "words must be a list"),
        ({"pair": ("he", "he")}, "two different words"),
        ({"pair": ("he", "she", "it")}, "two different words"),
        ({"window": 0}, "window"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cooccurrence_ratio(**{"documents": [TOKENS], "words": ["nurse"], **change})
