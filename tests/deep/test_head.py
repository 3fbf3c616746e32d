"""Heads are found by what they do."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbias as fb

from .networks import (
    Averaged,
    Wrapped,
    convnet,
    loader,
    nn,
    penultimate,
    pictures,
    sentences,
    torch,
    transformer,
)


def test_the_head_need_not_be_the_last_layer_declared_or_run():
    class TwoTasks(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.body, self.other = nn.Linear(3, 2), nn.Linear(4, 3), nn.Linear(4, 2)

        def forward(self, x):
            return self.head(input=self.body(x)), self.other(x)

    F, _ = fb.deep.features(TwoTasks(), [(torch.ones(2, 4), [0, 1])])
    assert F.shape == (2, 3)


def test_a_pointwise_convolution_is_a_head():
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(2, 2, 1), nn.Flatten())
    x, y = pictures()
    assert_allclose(fb.deep.features(model, loader(x, y))[0], x.mean((2, 3)), atol=1e-6)


class HomeMade(nn.Module):
    def __init__(self, linear):
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, x):
        return 20 * (x @ self.weight.T + self.bias)


def test_a_layer_of_any_class_is_a_head():
    model, (x, y) = convnet(), pictures()
    model[7] = HomeMade(model[7])
    assert_allclose(fb.deep.features(model, loader(x, y))[0], penultimate(model, x), atol=1e-6)


@pytest.mark.parametrize("n_logits", [1, 2])
def test_influence_counts_a_heads_scale(n_logits):
    model, data = convnet(n_logits), loader(*pictures())
    scaled = fb.deep.influence(Wrapped(model, lambda z: z / 1.5), data)
    assert_allclose(scaled, fb.deep.influence(model, data) / 1.5, rtol=1e-5)


class Cosine(nn.Linear):
    def forward(self, x):
        return super().forward(nn.functional.normalize(x))


@pytest.mark.parametrize("function", ["features", "influence", "debias"])
@pytest.mark.parametrize("last", [nn.Tanh(), nn.ReLU(inplace=True), Cosine(2, 2), nn.LayerNorm(2)])
def test_a_head_that_is_not_affine(function, last):
    model = convnet().append(last)
    for head in (None, "7", "8"):
        with pytest.raises(ValueError, match=r"affine.*candidates are: '5', '7'"):
            getattr(fb.deep, function)(model, loader(*pictures()), head=head)


@pytest.mark.parametrize("model", [Averaged(convnet()), Wrapped(convnet(), torch.neg)])
def test_a_model_without_a_head_is_sent_to_the_offsets(model):
    with pytest.raises(ValueError, match=r"fastbias\.deep\.offsets needs no head"):
        fb.deep.debias(model, loader(*pictures()))


def test_the_head_is_checked_on_every_batch():
    model = nn.Sequential(nn.Linear(1, 1), nn.ReLU())
    model[0].weight.data[:], model[0].bias.data[:] = 1, 0
    with pytest.raises(ValueError, match="affine"):
        fb.deep.features(model, [(torch.ones(1, 1), [1]), (-torch.ones(1, 1), [0])])


@pytest.mark.parametrize("head", [None, "7"])
@pytest.mark.parametrize("last", [nn.Sigmoid(), nn.Softmax(1), nn.LogSoftmax(1)])
def test_a_head_may_end_in_probabilities(last, head):
    model, (x, y) = convnet().append(last), pictures()
    F, _ = fb.deep.features(model, loader(x, y), head=head)
    assert_allclose(F, penultimate(model[:-1], x), atol=1e-6)


def with_lora(model):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(task_type="SEQ_CLS", fan_in_fan_out=model.config.model_type == "gpt2")
    return peft.get_peft_model(model, config)


def subclassed(model):
    model.__class__ = type("Mine", (type(model),), {})
    return model


@pytest.mark.parametrize("name", ["gpt2", "llama"])
@pytest.mark.parametrize(
    "wrap",
    [with_lora, nn.DataParallel, subclassed, lambda model: torch.compile(model, backend="eager")],
)
def test_a_decoder_under_a_wrapper(name, wrap):
    model, inputs = transformer(name), sentences()
    states = model.base_model(**inputs).last_hidden_state.detach()
    last = states[torch.arange(60), inputs["attention_mask"].sum(1) - 1]
    model = wrap(model)
    assert_allclose(fb.deep.features(model, [inputs])[0], last, atol=1e-5)
    new, _ = fb.deep.debias(model, [inputs], shares=[0.3, 0.7], guard=False)
    assert abs(new.eval()(**inputs).logits.argmax(1).sum() - 42) <= 2


class Picking(nn.Module):
    def __init__(self, pick):
        super().__init__()
        torch.manual_seed(0)
        self.each, self.pick = nn.Linear(4, 1), pick

    def forward(self, x):
        return self.pick(self.each(x))


@pytest.mark.parametrize("scale", [1, 3])
def test_tokens_whose_logits_round_alike_are_told_apart(scale):
    model = Picking(lambda z: scale * z[:, 150]).bfloat16()
    x = torch.randn(40, 200, 4).bfloat16()
    assert (model.each(x)[:, :150] == model.each(x)[:, 150:151]).any()
    assert_array_equal(fb.deep.features(model, list(x.split(20)))[0], x[:, 150].float())


@pytest.mark.parametrize("pool", [torch.amax, torch.mean])
def test_pooling_after_the_head_is_refused(pool):
    with pytest.raises(ValueError, match="affine"):
        fb.deep.features(Picking(lambda z: pool(z, 1)), [torch.randn(20, 5, 4)])
