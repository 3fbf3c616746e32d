"""features: reading batches and labels, and refusing what it cannot read."""

import subprocess
import sys
import tracemalloc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbias as fb

from .networks import Wrapped, biased, convnet, loader, nn, penultimate, pictures, torch

FUNCTIONS = ["features", "influence", "audit", "debias"]


def test_rows_and_labels_stay_paired_under_shuffling():
    model, (x, y) = convnet(23), pictures(23)
    F, labels = fb.deep.features(model, loader(x, y, shuffle=True))
    assert F.dtype == np.float32 and sorted(labels) == y.tolist() != labels.tolist()
    assert_allclose(F, penultimate(model, x)[labels], atol=1e-6)


@pytest.mark.parametrize(
    "pack",
    [
        lambda x, y: {"pixels": x, "labels": y},
        lambda x, y: {"pixels": x, "label": y.tolist()},
        lambda x, y: ({"pixels": x}, y.bool()),
        lambda x, y: [x.numpy(), y.numpy()],
        lambda x, y: (x, y[:, None].bfloat16()),
    ],
)
@pytest.mark.parametrize(
    "wrap",
    [torch.squeeze, lambda z: {"logits": z}, lambda z: SimpleNamespace(logits=z), lambda z: (z, 0)],
)
def test_kinds_of_batch_and_output(pack, wrap):
    inner, (x, y) = convnet(1), pictures()
    batches = (pack(*batch) for batch in zip(x.split([1, 20, 2]), y.split([1, 20, 2]), strict=True))
    F, labels = fb.deep.features(Wrapped(inner, wrap), batches)
    assert_allclose(F, penultimate(inner, x), atol=1e-6)
    assert_array_equal(labels, y)


def test_forward_covers_other_batches():
    model, (x, y) = convnet(), pictures()
    data = loader(y, x, x)
    with pytest.raises(ValueError, match=r"3 items.*forward="):
        fb.deep.features(model, data)
    F, labels = fb.deep.features(model, data, forward=lambda m, b: (m(b[1] + b[2]), b[0]))
    assert_allclose(F, penultimate(model, 2 * x), atol=1e-6)
    assert_array_equal(labels, y)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_bad_data(function):
    run, (x, y) = getattr(fb.deep, function), pictures()
    for data, message in [
        ([], "empty"),
        (loader(x[:0], y[:0]), "empty"),
        ([(x[:0], y[:0])], "no rows"),
        (loader(x, y + 1), "label 2 is outside the head's range"),
        (loader(x, -2 * y), "label -2 is outside the head's range"),
        ([(x[:2], ["cat", "dog"])], "label 'cat' is outside"),
        (loader(x, y / 2), "continuous"),
        (loader(x, nn.functional.one_hot(y, 3)), "a class index for each"),
        (loader(x * np.nan, y), "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(convnet(), data)
    for data in (x, (x, y), loader(x, y).dataset, zip(x, y, strict=True)):
        with pytest.raises(TypeError, match="must yield batches"):
            run(convnet(), data)
    with pytest.raises(ValueError, match="'fc', which is not among"):
        run(convnet(), loader(x, y), head="fc")
    with pytest.raises(TypeError, match=r"torch\.nn\.Module"):
        run(convnet().state_dict(), loader(x, y))


@pytest.mark.parametrize(
    "pack", [lambda x: x, lambda x: [x], lambda x: {"pixels": x}, lambda x: (x, [-1] * len(x))]
)
def test_batches_without_labels(pack):
    inner, (x, _) = convnet(), pictures()
    F, y = fb.deep.features(Wrapped(inner, torch.clone), [pack(rows) for rows in x.split(7)])
    assert y is None
    assert_allclose(F, penultimate(inner, x), atol=1e-6)


@pytest.mark.parametrize("mark", [-100, -1])
@pytest.mark.parametrize(
    "run",
    [
        lambda *arguments: np.column_stack(fb.deep.features(*arguments)),
        lambda *arguments: fb.deep.influence(*arguments, output="probability", by_class=True),
        lambda *arguments: fb.deep.audit(*arguments).interval,
        lambda *arguments: fb.deep.offsets(*arguments),
        lambda *arguments: fb.deep.debias(*arguments, method="expert")[1].coef,
    ],
)
def test_marked_rows_are_ignored(run, mark):
    model, x, y = biased()
    counts = (torch.arange(600) % 5 > 0) & (torch.arange(600) >= 100)
    marked = loader(x, y.where(counts, mark), batch_size=100)
    assert_allclose(run(model, marked), run(model, [(x[counts], y[counts])]), atol=1e-5)


@pytest.mark.parametrize("function", ["features", "audit", "debias"])
def test_labels_of_minus_one_and_one_are_not_taken_for_marks(function):
    x, y = pictures()
    with pytest.raises(ValueError, match="Use 0 and 1"):
        getattr(fb.deep, function)(convnet(), loader(x, 2 * y - 1))


@pytest.mark.parametrize("wrap", [list, lambda batches: (batch for batch in batches)])
def test_memory_is_the_features_and_a_batch(wrap):
    model, batches = nn.Linear(1000, 2), [(torch.ones(50, 1000), torch.arange(50) % 2)] * 40
    fb.deep.features(model, batches[:1])
    tracemalloc.start()
    F, _ = fb.deep.features(model, wrap(batches))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert F.shape == (2000, 1000) and F.nbytes < peak < 1.1 * F.nbytes


@pytest.mark.parametrize(
    ("function", "options"), [("features", {}), ("influence", {}), ("influence", {"layer": "5"})]
)
def test_earlier_batches_are_let_go(function, options):
    model, storages, alive = convnet(), [], []

    def watch(module, inputs, output):
        alive.append(sum(storage() is not None for storage in storages))
        storages.append(weakref.ref(output.untyped_storage()))

    model[6].register_forward_hook(watch)
    getattr(fb.deep, function)(model, loader(*pictures(), batch_size=2), **options)
    assert len(alive) == 12 and max(alive) <= 1


def test_missing_extras_are_named():
    script = """
import sys, pytest, fastbias as fb
assert not {"torch", "cupy"} & set(sys.modules)
class Missing:
    def find_spec(name, *rest):
        if name in ("torch", "cupy"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Missing)
class OnGpu:
    __dlpack_device__ = lambda self: (2, 0)
with pytest.raises(ImportError, match=r"needs torch.*fastbias.torch."):
    fb.deep
with pytest.raises(ImportError, match=r"needs cupy.*fastbias.cuda13.*fastbias.cuda12"):
    fb.search_expert(OnGpu(), [0, 1], [1.0])
"""
    subprocess.run([sys.executable, "-c", script], check=True)
