"""fastbias.deep on a CUDA device against the CPU. Float64 keeps their roundings close."""

import copy
import sys

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbias as fb
from tests.deep.networks import biased, convnet, pictures, torch

from .conftest import forget_cuda


def on_both(to_cuda, model, x, y):
    """Return (model, batches) for the CPU, and then for the GPU."""
    batches = list(zip(x.double().split(11), y.split(11), strict=True))
    moved = [tuple(map(to_cuda, batch)) for batch in batches]
    return (model.double(), batches), (to_cuda(copy.deepcopy(model)), moved)


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("layer", [None, "0"])
def test_layer_statistics(to_cuda, monkeypatch, layer, by_class):
    cpu, gpu = on_both(to_cuda, convnet(3), *pictures(3))
    options = {"layer": layer, "classes": 1, "output": "probability", "by_class": by_class}
    expected = fb.deep.layer_statistics(*cpu, **options)
    monkeypatch.delattr(fb.deep._statistics, "HostAccumulator")
    for name, value in vars(fb.deep.layer_statistics(*gpu, **options)).items():
        assert_allclose(value, getattr(expected, name), atol=1e-12)


def test_features_stay_on_the_device(to_cuda):
    cpu, (model, batches) = on_both(to_cuda, convnet(), *pictures())
    F, y = fb.deep.features(model, (batch for batch in batches))
    expected = fb.deep.features(*cpu)
    assert F.is_cuda
    assert_allclose(F.cpu(), expected[0], atol=1e-12)
    assert_array_equal(y, expected[1])


@pytest.mark.parametrize("method", ["expert", "parity"])
@pytest.mark.parametrize(("n_logits", "classes"), [(1, None), (2, None), (4, (3, 1))])
def test_debias(to_cuda, method, n_logits, classes):
    (cpu_model, expected), (gpu_model, found) = (
        fb.deep.debias(*arguments, method=method, classes=classes, guard=False)
        for arguments in on_both(to_cuda, *biased(n_logits))
    )
    assert found.pruned and found.train_bias == expected.train_bias
    assert_array_equal(found.coef, expected.coef)
    for name, value in gpu_model.state_dict().items():
        assert_allclose(value.cpu(), cpu_model.state_dict()[name], atol=1e-12)


@pytest.mark.parametrize("function", ["influence", "debias"])
def test_a_missing_cupy_is_named_after_one_batch(shim, to_cuda, monkeypatch, function):
    forget_cuda()
    monkeypatch.setitem(sys.modules, "cupy", None)
    batches = iter([(to_cuda(torch.ones(2, 2)), [0, 1])] * 3)
    with pytest.raises(ImportError, match=r"needs cupy.*fastbias\[cuda12\]"):
        getattr(fb.deep, function)(torch.nn.Linear(2, 2), batches)
    assert len(list(batches)) == 2
