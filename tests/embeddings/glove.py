"""The GloVe vectors and word lists of Caliskan et al.'s ten tests."""

import json

import numpy as np


def load_vectors(data_file):
    with np.load(data_file("glove840b_weat.npz")) as file:
        return dict(zip(file["words"].tolist(), file["vectors"], strict=True))


def load_test(data_file, number):
    """Return the four word lists and the published effect size."""
    test = json.loads(data_file("weat_word_lists.json").read_text())[f"weat{number}"]
    return [test[name]["words"] for name in "XYAB"], test["published_effect_size_glove840b"]
