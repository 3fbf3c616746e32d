"""debias: the new head, its figures, and the model that comes back."""

import copy
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbias as fb
from tests.reference import brute_expert

from .networks import biased, convnet, figures, loader, nn, pictures, torch


@pytest.mark.parametrize("n_logits", [1, 2])
def test_the_head_becomes_brute_forces_expert(n_logits):
    model, x, y = biased(n_logits)
    new, expert = fb.deep.debias(model, loader(x, y, batch_size=64), method="expert")
    W, b = model[2].weight.detach().numpy(), model[2].bias.detach().numpy()
    coef, intercept = (W[0], b[0]) if n_logits == 1 else (W[1] - W[0], b[1] - b[0])
    alpha, beta, kept = brute_expert(x.relu().numpy(), y.numpy(), coef, intercept)
    assert isinstance(expert, fb.Expert) and expert.pruned
    assert (expert.alpha, expert.beta) == (alpha, beta)
    assert_array_equal(expert.coef, kept)
    assert_array_equal(new[2].weight.detach(), W * expert.support)
    assert_array_equal(new[2].bias.detach(), b)
    assert abs(expert.train_bias) < expert.original_bias / 4


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("method", ["shift", "expert", "refit", "parity"])
def test_the_figures_are_those_of_the_real_models(method, dtype):
    model, x, y = biased()
    model, x = model.to(dtype), x.to(dtype)
    new, expert = fb.deep.debias(model, [(x, y)], method=method, guard=False)
    assert expert.pruned and new[2].weight.dtype == dtype
    assert figures(model, x, y) == (expert.original_bias, expert.original_accuracy)
    assert figures(new, x, y) == (expert.train_bias, expert.train_accuracy)


@pytest.mark.parametrize("n_logits", [1, 2])
def test_parity_balances_the_signs_and_subtracts_the_dropped_means(n_logits):
    model, x, y = biased(n_logits)
    new, expert = fb.deep.debias(model, [(x, y)], method="parity", guard=False)
    assert expert.pruned and expert.alpha == expert.beta == 1
    dropped = (model[2].weight - new[2].weight) @ x.relu().mean(0)
    assert_allclose(new[2].bias.detach(), (model[2].bias - dropped).detach(), atol=1e-5)


def test_swapping_the_classes_flips_the_sign():
    model, x, y = biased()
    usual, swapped = (fb.deep.debias(model, [(x, y)], classes=c)[1] for c in (None, (1, 0)))
    assert swapped.original_bias == -usual.original_bias
    assert_array_equal(swapped.coef, -usual.coef)


@pytest.mark.parametrize("method", ["auto", "shift", "expert", "refit", "parity"])
def test_the_guard_wants_evidence(method):
    model, x, y = biased()
    model[2].bias.data[1] -= 0.9
    new, expert = fb.deep.debias(model, [(x, y)], method=method)
    assert not expert.pruned and "no evidence" in expert.reason and new is not model
    assert torch.equal(new[2].weight, model[2].weight)
    assert fb.deep.debias(model, [(x, y)], method=method, guard=False)[1].pruned


def test_the_guard_refuses_parity_that_does_harm():
    model, x, y = biased()
    _, expert = fb.deep.debias(model, [(x, y)], method="parity", guard=False)
    assert abs(expert.train_bias) > abs(expert.original_bias)
    _, expert = fb.deep.debias(model, [(x, y)], method="parity")
    assert not expert.pruned and "Pruning would" in expert.reason


def test_the_expert_of_a_pair_among_many_logits():
    model, x, y = biased(4)
    with pytest.raises(ValueError, match=r"4 logits.*classes="):
        fb.deep.debias(model, [(x, y)], method="expert")
    new, expert = fb.deep.debias(model, [(x, y)], method="expert", classes=(3, 1))
    before, after = model[2].weight.detach(), new[2].weight.detach()
    assert expert.pruned and torch.equal(after[[0, 2]], before[[0, 2]])
    assert_array_equal(after[1] - after[3], (before[1] - before[3]).numpy() * expert.support)
    assert_allclose(after[1] + after[3], before[1] + before[3], atol=1e-7)
    assert expert.overall_accuracy == figures(new, x, y)[1]
    assert expert.original_overall_accuracy == figures(model, x, y)[1]
    pair = y % 2 == 1
    predicted = new(x[pair])[:, [3, 1]].argmax(1)
    assert expert.train_bias == fb.bias_amplification(y[pair] == 1, predicted == 1)


def test_the_guard_protects_the_other_classes():
    # The last feature misleads 10 rows of class 0, but keeps 50 of class 1 ahead of class 2.
    model = nn.Linear(4, 3, bias=False)
    model.weight.data = torch.tensor([[2, 0, 0, 0], [0, 2, 0, 1.5], [0, 3, 4, 0]])
    kinds = torch.tensor([[1.0, 0, 0, 0], [1, 0, 0, 2], [0, 1, 0, 1], [0, 0, 1, 0]])
    x = kinds.repeat_interleave(torch.tensor([40, 10, 50, 50]), 0)
    y = torch.arange(150) // 50
    _, free = fb.deep.debias(model, [(x, y)], method="expert", classes=(0, 1), guard=False)
    _, guarded = fb.deep.debias(model, [(x, y)], method="expert", classes=(0, 1))
    assert free.overall_accuracy < free.original_overall_accuracy
    assert not guarded.pruned and "over all classes" in guarded.reason


def test_the_new_model_saves_exports_and_trains():
    model, x, y = biased()
    with torch.inference_mode():
        new, expert = fb.deep.debias(model, [(x, y)])
    assert type(new) is type(model) and list(new.state_dict()) == list(model.state_dict())
    assert new.training and not any(module._forward_hooks for module in new.modules())
    file = io.BytesIO()
    torch.save(new.state_dict(), file)
    model.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    exported = torch.export.export(new.eval(), (x,)).module()
    for other in (model.eval(), exported, pickle.loads(pickle.dumps(new))):
        assert torch.equal(other(x), new(x))
    new(x).sum().backward()
    assert new[2].weight.grad.any()
    assert pickle.loads(pickle.dumps(expert)).reason == expert.reason


def test_the_figures_under_autocast():
    model, x, y = biased(n=6000)

    def autocast(model, batch):
        with torch.autocast("cpu"):
            return model(batch[0])

    new, expert = fb.deep.debias(model, [(x, y)], forward=autocast)
    assert figures(model, x, y) != (expert.original_bias, expert.original_accuracy)
    with torch.autocast("cpu"):
        assert figures(model, x, y) == (expert.original_bias, expert.original_accuracy)
        assert figures(new, x, y) == (expert.train_bias, expert.train_accuracy)


def test_a_compiled_model():
    model, x, y = biased()
    compiled = torch.compile(model, backend="eager")
    before = figures(compiled, x, y)
    new, expert = fb.deep.debias(compiled, [(x, y)])
    assert figures(compiled, x, y) == before != figures(new, x, y)
    assert figures(new, x, y) == (expert.train_bias, expert.train_accuracy)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return x.mul_(2)


@pytest.mark.parametrize(
    "run",
    [
        lambda *arguments: fb.deep.features(*arguments)[0],
        lambda *arguments: fb.deep.influence(*arguments, output="probability"),
        lambda *arguments: fb.deep.influence(*arguments, layer="1.0"),
        lambda *arguments: fb.deep.debias(*arguments, guard=False)[1].coef,
        lambda *arguments: fb.deep.audit(*arguments).accuracy,
    ],
)
def test_a_model_in_training_is_left_as_it_was(run):
    model, (x, y) = nn.Sequential(Counting(), convnet()), pictures()
    model(x.clone()).sum().backward()
    model[1][1].eval()
    model[1][5].bias.requires_grad_(False).grad = None

    def state():
        tensors = [*model.parameters(), *model.buffers(), x]
        return (
            [
                (id(t), t.tolist(), t.requires_grad, t.grad is None or t.grad.tolist())
                for t in tensors
            ],
            [(module.training, len(module._forward_hooks)) for module in model.modules()],
        )

    before = copy.deepcopy(state())
    assert_array_equal(run(model, [(x, y)]), run(model, [(x, y)]))
    with pytest.raises(RuntimeError):
        run(model, [(x[:, :1], y)])
    assert state() == before


def test_heads_that_cannot_be_edited():
    data = [(torch.ones(2, 2), [0, 1])]
    tied = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    tied[1].weight = tied[0].weight
    with pytest.raises(ValueError, match="shared with another layer"):
        fb.deep.debias(tied, data)
    with pytest.raises(ValueError, match="computed from other tensors"):
        fb.deep.debias(nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)), data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "l1"}, "method"),
        ({"guard": 1}, "guard"),
        ({"multi_label": "yes"}, "multi_label"),
        ({"classes": 1}, "classes must be"),
        ({"shares": [0.5, 0.6]}, "sum to 1"),
        ({"shares": [0.5, 0.5], "method": "expert"}, "leave shares out"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.deep.debias(convnet(), loader(*pictures()), **options)


def test_one_class():
    with pytest.raises(ValueError, match="no rows of class 1"):
        fb.deep.debias(convnet(), [(pictures()[0], np.zeros(23))])
