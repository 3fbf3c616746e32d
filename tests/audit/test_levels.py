"""Each test and interval keeps its level when there is nothing to find."""

import numpy as np
import pytest
from scipy.special import ndtri

from fastbias._audit.errors import Errors
from fastbias._audit.gaps import find_gap

RUNS = 300


def draw_signs(rng, units, correlation, too_many, too_few):
    shared, own = rng.normal(size=units.max() + 1)[units], rng.normal(size=len(units))
    z = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    return (z > -ndtri(too_many)).astype(np.int8) - (z < ndtri(too_few))


@pytest.mark.parametrize("correlation", [0.1, 0.6])
@pytest.mark.parametrize(
    "sizes", [[1] * 20, [1] * 500, [20] * 5, [3] * 200, [200, 50, 20] + [3] * 20]
)
def test_intervals_cover_and_refits_agree(sizes, correlation):
    rng, units = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    runs = [
        Errors(draw_signs(rng, units, correlation, 0.2, 0.01), units % 5, units)
        for _ in range(RUNS)
    ]
    for interval in (Errors.interval, Errors.systematic_interval):
        assert np.mean([low <= 0.19 <= high for low, high in map(interval, runs)]) > 0.92
    assert np.mean([run.refits_disagree() for run in runs]) < 0.04


@pytest.mark.parametrize("replicates", [1, 5])
@pytest.mark.parametrize("sizes", [[10, 10], [500, 500], [10] * 50, [1000, 100, 10, 3, 1]])
def test_equal_groups_show_no_gap(sizes, replicates):
    rng, codes = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    units = np.arange(len(codes)) // replicates
    draws = (draw_signs(rng, units, 0.5, 0.3, 0.01).astype(float) for _ in range(RUNS))
    assert np.mean([bool(find_gap({"bias": d}, sizes, codes, units)) for d in draws]) < 0.06
