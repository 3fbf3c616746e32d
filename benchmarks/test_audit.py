"""A whole audit of a linear model, beside fitting that model."""

import numpy as np
import pytest

import fastbias as fb
from benchmarks.inputs import measure


def tall():
    rng = np.random.default_rng(0)
    y = rng.random(400_000) < 0.2
    return rng.normal(size=(len(y), 20)) + 0.3 * y[:, None], y


@pytest.mark.parametrize("who", ["fastbias", "one fit"])
@pytest.mark.parametrize("name", ["arcene", "200,000 × 20"])
def test_beside_a_fit(name, who, benchmark, real_set):
    X, y = real_set(name) if name == "arcene" else tall()
    half = len(y) // 2
    model = fb.SGDClassifier("log_loss", max_iter=20, tol=None, random_state=0)
    calls = {
        "one fit": lambda: model.fit(X[:half], y[:half]),
        "fastbias": lambda: fb.audit(model, X[half:], y[half:]),
    }
    calls["one fit"]()
    measure(benchmark, f"audit, {name}", calls[who])
