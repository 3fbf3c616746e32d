"""deep.audit reports the network's own figures."""

import pytest

import fastbias as fb

from .networks import biased, figures, loader


@pytest.mark.parametrize("n_logits", [1, 2])
def test_the_figures_are_the_networks(n_logits):
    model, x, y = biased(n_logits)
    report = fb.deep.audit(model, loader(x, y))
    assert (report.bias, report.accuracy) == pytest.approx(figures(model, x, y))
    assert report.model == "Sequential" and report.verdict == "avoidable"
    assert report.advice.endswith("Prune its head with fastbias.deep.debias.")


@pytest.mark.parametrize("classes", [(1, 3), (3, 1)])
def test_a_pair_among_many_classes(classes):
    model, x, y = biased(4)
    report = fb.deep.audit(model, [(x, y)], classes=classes)
    _, expert = fb.deep.debias(model, [(x, y)], classes=classes)
    assert report.bias == pytest.approx(expert.original_bias)
    assert report.accuracy == pytest.approx(expert.original_accuracy)
