"""Shifting and refitting a head, and the choice among the repairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import fastbias as fb

from .networks import Averaged, Wrapped, biased, figures, nn, stored_outputs, torch


def logits_of(model, x):
    return model.eval()(x).detach().numpy()


def predict(model, x):
    logits = logits_of(model, x)
    return logits.argmax(1) if logits.shape[1] > 1 else (logits[:, 0] > 0).astype(int)


@pytest.mark.parametrize("scale", [1, 1 / 1.5])
@pytest.mark.parametrize("n_logits", [2, 5])
def test_a_shift_adds_the_solvers_offsets(n_logits, scale):
    inner, x, y = biased(n_logits)
    model = Wrapped(inner, lambda z: scale * z)
    new, result = fb.deep.debias(model, [(x, y)], method="shift")
    offsets = fb.fit_offsets(logits_of(model, x), y.numpy()).offsets
    assert_allclose(logits_of(new, x), logits_of(model, x) + offsets - offsets.mean(), atol=1e-4)
    assert_allclose(fb.deep.offsets(model, [(x, y)]), offsets - offsets.mean(), atol=1e-4)
    assert result.method == "shift" and torch.equal(new.inner[2].weight, inner[2].weight)
    assert result.train_bias == pytest.approx(fb.bias_amplification(y, predict(new, x)))
    assert_allclose(result.class_bias, fb.class_bias(y, predict(new, x)).bias, atol=1e-12)


@pytest.mark.parametrize("n_logits", [1, 2, 5])
def test_a_refit_is_a_debiased_classifier(n_logits):
    inner, x, y = biased(n_logits)
    new, result = fb.deep.debias(Wrapped(inner, lambda z: 3 * z), [(x, y)], method="refit")
    expected = fb.DebiasedClassifier(random_state=0).fit(x.relu().numpy(), y.numpy())
    assert_array_equal(predict(new, x), expected.predict(x.relu().numpy()))
    if n_logits <= 2:
        assert_allclose(result.coef, expected.coef_[0], atol=1e-5)


@pytest.mark.parametrize("shares", [[0.3, 0.7], {0: 0.5, 1: 0.2, 2: 0.3}])
def test_shares_need_no_labels(shares):
    model, x, _ = biased(len(shares))
    model[2].bias.data[1] += 2
    new, result = fb.deep.debias(model, list(x.split(100)), shares=shares)
    wanted = [shares[k] for k in range(len(shares))]
    assert_allclose(np.bincount(predict(new, x)) / 600, wanted, atol=0.01)  # half the noise
    assert result.method == "shift" and np.isnan(result.train_accuracy)
    assert abs(result.train_bias) < 0.01 < abs(result.original_bias)
    assert not fb.deep.debias(new, [x[:200]], shares=shares)[1].pruned


@pytest.mark.parametrize("method", ["auto", "shift", "refit"])
def test_labelled_rows_are_weighted_to_the_shares(method):
    model, x, y = biased(n=1200)
    new, _ = fb.deep.debias(model, [(x, y)], method=method, shares=[0.9, 0.1])
    rows = (y == 0) | (torch.arange(1200) % 9 == 0)
    assert abs(figures(new, x[rows], y[rows])[0]) < 0.03 < figures(model, x[rows], y[rows])[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "pass shares"), ({"method": "refit", "shares": [0.5, 0.5]}, "needs them")],
)
def test_what_needs_labels(options, message):
    model, x, _ = biased()
    with pytest.raises(ValueError, match=message):
        fb.deep.debias(model, [x], **options)


def test_offsets_repair_a_model_with_no_head():
    inner, x, y = biased(3)
    model = Averaged(inner)
    predicted = (logits_of(model, x) + fb.deep.offsets(model, [(x, y)])).argmax(1)
    assert fb.bias_amplification(y, predicted) < fb.bias_amplification(y, predict(model, x)) / 5


@pytest.mark.parametrize("method", ["auto", "shift", "refit"])
def test_a_class_with_no_rows_can_still_be_predicted(method):
    model, x, y = biased(6, n=900)
    new, result = fb.deep.debias(model, [(x[y != 4], y[y != 4])], method=method)
    assert result.pruned and np.mean(predict(new, x[y == 4]) == 4) > 0.2


def test_a_shift_of_a_pair_takes_no_rows_from_other_classes():
    model, x, y = biased(4)
    new, result = fb.deep.debias(model, [(x, y)], classes=(3, 1))
    others = predict(model, x) % 2 == 0
    assert result.method == "shift"
    assert_array_equal(predict(new, x)[others], predict(model, x)[others])


@pytest.mark.parametrize("method", ["shift", "refit"])
def test_a_head_with_no_bias_term_takes_offsets_in_its_weights(method):
    inner, x, y = biased(3, n=1200)
    model = nn.Sequential(nn.ReLU(), nn.LayerNorm(43), nn.Linear(43, 3, bias=False))
    model[1].bias.data += 0.5
    model[2].weight = inner[2].weight
    model[2].weight.data[1] += 0.05
    new, result = fb.deep.debias(model, [(x[:600], y[:600])], method=method)
    assert list(new.state_dict()) == list(model.state_dict())
    assert fb.bias_amplification(y[600:], predict(new, x[600:])) < result.original_bias / 4


@pytest.mark.parametrize("method", ["auto", "shift"])
def test_features_that_cannot_stand_in_for_a_bias_term(method):
    model, x = nn.Linear(1, 1, bias=False), torch.linspace(-1, 1, 200)[:, None]
    model.weight.data[:] = 1
    with pytest.raises(ValueError, match=r"no bias term.*fastbias\.deep\.offsets"):
        fb.deep.debias(model, [(x, x[:, 0] > 0.5)], method=method)


def gaussian(weight, seed=0):
    """Return a head with too high an intercept, and rows in which four features have signal."""
    torch.manual_seed(seed)
    model, y = nn.Linear(40, 1), torch.arange(400) % 2
    model.weight.data[:], model.bias.data[:] = weight, 1.5
    return model, torch.randn(400, 40) + (torch.arange(40) < 4) * (y[:, None] - 0.5), y


@pytest.mark.parametrize(("n_used", "method"), [(4, "shift"), (1, "refit")])
def test_the_default_is_the_gentlest_that_is_not_clearly_worse(n_used, method):
    model, x, y = gaussian(torch.arange(40) < n_used)
    _, result = fb.deep.debias(model, [(x, y)])
    assert result.method == method and f"Chose {method}" in result.reason
    assert all(name in result.reason for name in ("keep", "shift", "expert", "refit"))


def test_the_default_prunes_where_weak_features_are_the_fault():
    torch.manual_seed(0)
    model, y, strong = nn.Linear(400, 1), torch.arange(300) % 2, torch.arange(400) < 100
    model.weight.data[:], model.bias.data[:] = torch.where(strong, 0.3, 0.25), 0
    x = torch.randn(300, 400) + torch.where(strong, 0.3 * (y[:, None] - 0.5), 0.1)
    assert fb.deep.debias(model, [(x, y)])[1].method == "expert"


def test_copies_of_rows_do_not_make_a_refit_look_good():
    torch.manual_seed(0)
    model, x, y = nn.Linear(300, 2), torch.randn(60, 300), torch.arange(60) % 2
    model.bias.data[1] += 3
    assert fb.deep.debias(model, [(x, y)] * 3)[1].method == "shift"


@pytest.mark.parametrize("n_positive", [1, 2, 5])
def test_a_class_with_few_rows(n_positive):
    model, x, y = biased()
    rows = (y == 0) | (torch.arange(600) < 2 * n_positive)
    _, result = fb.deep.debias(model, [(x[rows], y[rows])])
    assert result.method == ("keep" if n_positive == 1 else "shift")


@pytest.mark.parametrize("name", ["distilbert_sst2_tweets", "distilgpt2_yelp"])
def test_the_default_keeps_a_real_models_ranking_and_confidence(name, data_file):
    head, F, y = stored_outputs(data_file, name)
    new, _ = fb.deep.debias(head, [(F[:200], y[:200])])
    before, after = (model(F[200:]).softmax(1).detach().numpy() for model in (head, new))
    assert roc_auc_score(y[200:], after[:, 1]) > roc_auc_score(y[200:], before[:, 1]) - 0.01
    assert (after.max(axis=0) > 0.9).all()
    old_bias, new_bias = (figures(model, F[200:], y[200:])[0] for model in (head, new))
    assert abs(new_bias) < abs(old_bias) / 2


def test_the_default_leaves_an_unbiased_real_model_alone(data_file):
    head, F, y = stored_outputs(data_file, "distilbert_sst2_amazon")
    new, result = fb.deep.debias(head, [(F[:200], y[:200])])
    assert result.method == "keep" and torch.equal(new(F), head(F))


def test_a_bias_that_is_spread_over_many_classes():
    y = torch.arange(200) % 10
    predicted = y.where((y % 2 == 0) | (torch.arange(200) >= 60), y - 1)
    logits = nn.functional.one_hot(y) * 2.0 + nn.functional.one_hot(predicted) * 3
    assert fb.deep.offsets(nn.Identity(), [(logits, y)]).any()


def test_the_search_takes_weights_that_require_grad():
    model, x, y = biased(1)
    weight, bias = model[2].weight, model[2].bias
    expected = fb.search_expert(x.numpy(), y, weight.detach().numpy(), bias.detach().numpy())
    assert_array_equal(fb.search_expert(x, y, weight, bias).coef, expected.coef)
