"""influence against autograd, one row at a time, and against Captum."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbias as fb

from .networks import convnet, loader, nn, pictures, torch

TARGETS = [
    (1, {}, lambda z: z[0]),
    (1, {"classes": 0}, lambda z: -z[0]),
    (1, {"output": "probability"}, lambda z: z[0].sigmoid()),
    (2, {}, lambda z: z[1] - z[0]),
    (2, {"classes": 0}, lambda z: z[0]),
    (2, {"output": "probability"}, lambda z: z.softmax(0)[1]),
    (5, {"classes": 3}, lambda z: z[3]),
    (5, {"classes": (4, 1)}, lambda z: z[1] - z[4]),
    (5, {"classes": 3, "output": "probability"}, lambda z: z.softmax(0)[3]),
    (5, {"classes": (4, 1), "output": "probability"}, lambda z: z[[4, 1]].softmax(0)[1]),
]


def row_by_row(model, x, cut, target):
    """Return the activations and gradients after the first `cut` layers."""
    model = copy.deepcopy(model).eval()
    activations = model[:cut](x).detach()
    gradient = torch.func.grad(lambda row: target(model[cut:](row[None].clone())[0]))
    return activations.numpy(), np.stack([gradient(row).detach() for row in activations])


@pytest.mark.parametrize(("layer", "cut"), [(None, 7), ("5", 6), ("0", 1)])
@pytest.mark.parametrize(("n_logits", "options", "target"), TARGETS)
def test_equals_autograds_mean_gradient(n_logits, options, target, layer, cut):
    model, (x, y) = convnet(n_logits).double(), pictures(max(n_logits, 2))
    _, gradients = row_by_row(model, x.double(), cut, target)
    data, options = loader(x.double(), y), {"layer": layer, **options}
    assert_allclose(fb.deep.influence(model, data, **options), gradients.mean(0), atol=1e-14)
    by_class = [gradients[y == label].mean(0) for label in y.unique()]
    assert_allclose(fb.deep.influence(model, data, by_class=True, **options), by_class, atol=1e-14)


@pytest.mark.parametrize(("layer", "inputs"), [(0, False), (5, False), (7, True)])
def test_agrees_with_captum(layer, inputs):
    captum = pytest.importorskip("captum.attr")
    model, (x, y) = convnet(5).eval(), pictures(5)
    peer = captum.LayerGradientXActivation(model, model[layer], multiply_by_inputs=False)
    gradients = peer.attribute(x, target=3, attribute_to_layer_input=inputs)
    ours = fb.deep.influence(model, loader(x, y), layer=None if inputs else model[layer], classes=3)
    assert_allclose(ours, gradients.detach().mean(0), atol=1e-7)


def test_statistics_of_a_layer_before_an_in_place_relu():
    model, (x, y) = convnet(3), pictures(2)
    a, g = (part[y == 1] for part in row_by_row(model, x, 1, lambda z: z[2]))
    found = fb.deep.layer_statistics(model, loader(x, y), layer="0", classes=2, by_class=True)
    assert a.min() < 0 and found.count.tolist() == [12, 11, 0]
    assert_allclose(found.mean[1], a.mean(0), atol=1e-6)
    assert_allclose(found.std[1], a.std(0), atol=1e-6)
    assert_allclose(found.attribution[1], (a * g).mean(0), atol=1e-6)
    assert np.isnan(found.influence[2]).all()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("layer", [None, "0"])
def test_needs_no_labels_trainable_weights_or_grad_mode(mode, layer):
    model, (x, y) = convnet(), pictures()
    expected = fb.deep.influence(model, loader(x, y), layer=layer)
    with mode():
        found = fb.deep.influence(model.requires_grad_(False), [*x.clone().split(7)], layer=layer)
    assert_array_equal(found, expected)


def test_a_named_head_gives_the_logits_behind_a_softmax():
    model, data = convnet(), loader(*pictures())
    expected = fb.deep.influence(model, data, layer="0")
    found = fb.deep.influence(model.append(nn.Softmax(1)), data, layer="0", head="7")
    assert_array_equal(found, expected)


class Sequences(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(4, 4, batch_first=True)
        block = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(block, 2), nn.Linear(4, 1)

    def forward(self, x):
        padding = (torch.arange(x.shape[1]) > 2).expand(len(x), -1)
        return self.head(self.encoder(self.rnn(x)[0], src_key_padding_mask=padding)[:, 0]).squeeze()


@pytest.mark.parametrize("layer", ["rnn", "encoder.layers.0"])
def test_layers_that_give_tuples_or_have_fused_paths(layer):
    torch.manual_seed(0)
    model, x, outputs = Sequences().eval(), torch.randn(7, 5, 4), []
    found = fb.deep.influence(model, list(x.split(3)), layer=layer)
    model.get_submodule(layer).register_forward_hook(lambda *call: outputs.append(call[2]))
    total = model(x).sum()
    (gradients,) = torch.autograd.grad(total, outputs[0][0] if layer == "rnn" else outputs[0])
    assert_allclose(found, gradients.mean(0), atol=1e-6)
    assert torch.backends.mha.get_fastpath_enabled() and torch.backends.cudnn.enabled


def test_layers_that_have_no_influence_to_give():
    relu, x = nn.ReLU(), torch.ones(3, 2)
    with pytest.raises(ValueError, match="ran 2 times"):
        fb.deep.influence(nn.Sequential(relu, nn.Linear(2, 2), relu), [x], layer=relu)
    with pytest.raises(ValueError, match="not the batch"):
        model = nn.Sequential(nn.Flatten(0), nn.Unflatten(0, (3, 2)))
        fb.deep.influence(model, [x], layer="0")
    with pytest.raises(ValueError, match="No gradient reaches"):
        fb.deep.influence(relu, [x], layer=relu, forward=lambda m, x: m(x).detach())
    with pytest.raises(ValueError, match="shape changed"):
        fb.deep.influence(Sequences(), [torch.ones(2, 5, 4), torch.ones(2, 6, 4)], layer="rnn")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "3 logits.*classes="),
        ({"classes": 3}, "from 0 to 2"),
        ({"classes": (1, 1)}, "different"),
        ({"classes": "cat"}, "classes must be"),
        ({"classes": 0, "output": "loss"}, "output must be"),
        ({"classes": 0, "layer": "conv"}, "not among the model's layers"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fb.deep.influence(convnet(3), loader(*pictures()), **options)
