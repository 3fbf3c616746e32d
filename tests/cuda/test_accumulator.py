"""The accumulator kernel against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbias as fb

torch = pytest.importorskip("torch")


def plain_totals(a, g, labels, n_classes):
    a, g = np.asarray(a, float), np.asarray(g, float)
    members = (labels == np.arange(n_classes)[:, None]).astype(float)
    return members.sum(1), np.stack([members @ terms for terms in (a, a * a, g, g * a)], axis=1)


def assert_totals(accumulator, expected):
    counts, sums = accumulator.totals()
    assert_array_equal(counts, expected[0])
    assert_allclose(sums, expected[1], rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("n", "d", "n_classes"), [(1, 1, 1), (33, 131, 2), (301, 516, 3), (150, 8, 40), (700, 4, 1)]
)
def test_batches_of_tensors(to_cuda, either_order, n, d, n_classes, dtype):
    rng = np.random.default_rng(n)
    a, g = torch.from_numpy(rng.normal(size=(2, n, d))).to(dtype)
    labels = rng.integers(0, n_classes, n)
    accumulator = fb.cuda.InfluenceAccumulator(d, n_classes)
    for rows in np.array_split(np.arange(n), min(n, 2)):
        batch = (a[rows].requires_grad_(), g[rows], torch.from_numpy(labels[rows]))
        accumulator.add(*map(to_cuda, batch))
    assert_totals(accumulator, plain_totals(a.double(), g.double(), labels, n_classes))


def test_long_spans_of_rows(cupy, monkeypatch):
    monkeypatch.setattr(fb.cuda._accumulator, "_ENOUGH_BLOCKS", 6)
    a, g = np.random.default_rng(0).normal(size=(2, 1001, 12))
    labels = np.arange(1001) % 5 == 0
    accumulator = fb.cuda.InfluenceAccumulator(12, 2)
    accumulator.add(cupy.asarray(a), cupy.asarray(g), labels)
    assert_totals(accumulator, plain_totals(a, g, labels, 2))


def test_views_that_are_strided_or_misaligned(to_cuda):
    values = torch.randn(81, 16, generator=torch.Generator().manual_seed(0))
    views = [
        lambda x: x[:80, ::2],
        lambda x: x.ravel()[1:641].view(80, 8),
        lambda x: x[:1, :8].expand(80, 8),
    ]
    for first, second in zip(views, views[1:] + views[:1], strict=True):
        accumulator = fb.cuda.InfluenceAccumulator(8)
        accumulator.add(first(to_cuda(values)), second(to_cuda(values)))
        assert_totals(accumulator, plain_totals(first(values), second(values), np.zeros(80), 1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_finite_half_precision_value_is_read_exactly(to_cuda, dtype):
    values = torch.arange(-(2**15), 2**15).short().view(dtype)
    values = values[values.isfinite()][None]
    accumulator = fb.cuda.InfluenceAccumulator(values.shape[1])
    accumulator.add(to_cuda(values), to_cuda(values))
    assert_array_equal(accumulator.totals()[1][0, 0], values[0].double())


def test_a_batch_copies_nothing_to_the_host(shim):
    values = shim.asarray(np.ones((100, 8), np.float32))
    fb.cuda.InfluenceAccumulator(8, 2).add(values, values, shim.asarray(np.arange(100) % 2))
    assert shim.traffic.to_host == 0


def test_bad_input(cupy):
    ones = cupy.asarray(np.ones((3, 4)))
    accumulator = fb.cuda.InfluenceAccumulator(4, 2)
    for arguments, message in [
        ((ones, ones), "needs labels"),
        ((ones, ones, [0, 1]), "3 integers"),
        ((ones, ones, [0, 0.5, 1]), "3 integers"),
        ((ones, ones[:2], [0, 1, 0]), "share a dtype and the shape"),
        ((ones, ones.astype(np.float32), [0, 1, 0]), "share a dtype"),
        ((ones[0], ones[0], [0]), "2-D"),
    ]:
        with pytest.raises(ValueError, match=message):
            accumulator.add(*arguments)
    with pytest.raises(TypeError, match="CuPy array or a CUDA tensor"):
        accumulator.add(np.ones((3, 4)), ones, [0, 1, 0])
    with pytest.raises(ValueError, match="empty"):
        accumulator.totals()
    accumulator.add(ones, ones, [0, 2, -1])
    with pytest.raises(ValueError, match="2 rows had labels outside 0 to 1"):
        accumulator.totals()
