"""fastbias.deep on a CUDA device against the CPU. Float64 keeps their roundings close."""

import copy
import sys

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbias as fb
from tests.deep.networks import attributes, biased, convnet, pictures, sentences, torch, transformer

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


@pytest.mark.parametrize("method", ["auto", "shift", "expert", "refit", "parity"])
@pytest.mark.parametrize(("n_logits", "classes"), [(1, None), (2, None), (4, (3, 1))])
def test_debias(to_cuda, method, n_logits, classes):
    (cpu_model, expected), (gpu_model, found) = (
        fb.deep.debias(*arguments, method=method, classes=classes, guard=False)
        for arguments in on_both(to_cuda, *biased(n_logits))
    )
    assert found.pruned and found.train_bias == expected.train_bias
    assert found.method == expected.method
    assert_allclose(found.coef, expected.coef, atol=1e-7)
    for name, value in gpu_model.state_dict().items():
        assert_allclose(value.cpu(), cpu_model.state_dict()[name], atol=1e-7)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize(
    "run",
    [
        lambda *arguments: fb.deep.debias(*arguments)[1].class_bias,
        lambda *arguments: fb.deep.offsets(*arguments),
        lambda *arguments: repr(fb.deep.audit(*arguments)).count("%"),
    ],
)
def test_many_classes_and_labels(to_cuda, run, multi_label):
    cpu, gpu = on_both(to_cuda, *(attributes() if multi_label else biased(4)))
    assert_allclose(run(*gpu), run(*cpu), atol=1e-7)


def test_a_head_with_no_bias_term(to_cuda):
    model, x, y = biased(3)
    model[2].bias = None
    cpu, gpu = (fb.deep.debias(*both, method="shift")[1] for both in on_both(to_cuda, model, x, y))
    assert gpu.pruned and gpu.train_bias == cpu.train_bias


def test_label_words(to_cuda):
    model, inputs = transformer("gpt2", "CausalLM").double(), sentences()
    expected, _ = fb.deep.logits(model, [inputs], label_tokens=[3, 4])
    inputs = {name: to_cuda(values) for name, values in inputs.items()}
    found, _ = fb.deep.logits(to_cuda(model), [inputs], label_tokens=[3, 4])
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("method", ["expert", "shift"])
def test_only_logits_reach_the_host(shim, to_cuda, method):
    model, x, y = biased()
    assert fb.deep.debias(model, [(to_cuda(x), y)], method=method)[1].pruned
    assert shim.traffic.to_host < x.nbytes / 2


def test_pytorch_frees_its_cache_before_each_search_on_the_device(to_cuda, monkeypatch):
    events = []

    def search(features, *arguments):
        events.append(features.is_cuda)
        return fb.search_expert(features, *arguments)

    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: events.append("freed"))
    monkeypatch.setattr(fb.deep._repairs, "search_expert", search)
    fb.deep.debias(*on_both(to_cuda, *biased(n=200))[1])
    assert events and events == ["freed", True] * (len(events) // 2)


@pytest.mark.parametrize(
    "run",
    [
        lambda *arguments: fb.deep.features(*arguments)[0],
        lambda *arguments: fb.deep.influence(*arguments),
        lambda *arguments: fb.deep.debias(*arguments, method="expert")[1].coef,
    ],
)
def test_a_rocm_tensor_takes_the_host_path(shim, monkeypatch, run):
    from .shim.tensor import RocmTensor

    forget_cuda()
    monkeypatch.setitem(sys.modules, "cupy", None)
    model, x, y = biased()
    assert_array_equal(run(model, [(x.as_subclass(RocmTensor), y)]), run(model, [(x, y)]))


@pytest.mark.parametrize("function", ["influence", "debias"])
def test_a_missing_cupy_is_named_after_one_batch(shim, to_cuda, monkeypatch, function):
    forget_cuda()
    monkeypatch.setitem(sys.modules, "cupy", None)
    batches = iter([(to_cuda(torch.ones(2, 2)), [0, 1])] * 3)
    with pytest.raises(ImportError, match=r"needs cupy.*fastbias\[cuda12\]"):
        getattr(fb.deep, function)(torch.nn.Linear(2, 2), batches)
    assert len(list(batches)) == 2
