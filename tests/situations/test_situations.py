"""Every entry point meets every situation that applies, and is right or refuses with a cause."""

import re
import warnings
from dataclasses import replace
from fnmatch import fnmatch
from functools import lru_cache
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import model_selection

import fastbias as fb

from .entry_points import ALIKE, LEFT_OUT, MEASURES, REPAIRS, SHARES, STUDIES
from .situations import SITUATIONS
from .world import Case, Situation, same

HAS_TORCH = find_spec("torch") is not None


def applies(entry, situation):
    takes = set(entry.takes.split())
    if "labels" in takes and not re.match("deep|fastbias", entry.public_name):
        takes.add("y")  # as the user gave it
    if entry in REPAIRS.values():
        takes.add("repair")
    fits_classes = situation.n_classes == 2 or "two" not in takes
    return fits_classes and set(situation.concerns.split()) <= takes


def meetings(entries):
    return [
        pytest.param(entry, name, id=f"{name}-{entry_name}")
        for name, situation in SITUATIONS.items()
        for entry_name, entry in entries.items()
        if applies(entry, situation)
    ]


@lru_cache(maxsize=2)
def case_of(name):
    return Case(SITUATIONS[name])


def answer(entry, case):
    """Return the entry point's answer, or None if it refused as the situation allows."""
    refusal = case.situation.refusal
    try:
        found = entry.run(case)
    except (ValueError, TypeError) as error:
        if refusal is None or not re.search(refusal, str(error)):
            raise
        return None
    assert refusal is None or case.situation.may_pass, "It should have been refused."
    return found


def model_behind(entry, case):
    if "refit" in entry.takes:
        return case.estimator.fit(case.rows, case.labels)
    return case.model


@pytest.mark.parametrize(("entry", "name"), meetings(REPAIRS))
def test_a_repair_removes_bias_and_does_no_harm(entry, name):
    case = case_of(name)
    after = answer(entry, case)
    if after is None:
        return
    before = model_behind(entry, case).predict(case.test_rows)
    old_bias, old_accuracy = case.figures(case.test_labels, before)
    bias, accuracy = case.figures(case.test_labels, np.asarray(after))
    # A model that is trained afresh has errors of its own.
    wraps = {"model", "scores"} & set(entry.takes.split())
    assert accuracy > old_accuracy - (0.01 if wraps else 0.05)
    if case.situation.lean:
        assert bias < 0.8 * old_bias
    else:  # one sample in twenty misleads the guard, by about twice its sampling error
        assert bias < old_bias + (0.025 if wraps else 0.05)
    for code in case.situation.spared:
        own = case.test_labels == case.classes[code]
        recalls = [np.mean(labels[own] == case.classes[code]) for labels in (before, after)]
        assert recalls[1] > 0.7 * recalls[0]
        if "labels" in entry.takes:  # and no share was asked for it
            taken = [np.mean(labels[~own] == case.classes[code]) for labels in (before, after)]
            assert taken[1] < taken[0] + 0.01


@pytest.mark.parametrize(("entry", "name"), meetings(MEASURES))
def test_a_measure_gives_the_figures_of_the_definitions(entry, name):
    case = case_of(name)
    found = answer(entry, case)
    if found is None:
        return
    if "refit" in entry.takes:  # its folds estimate what the model does on new rows
        codes = (case.test_labels[:, None] == case.classes).argmax(axis=1)
        weights = (case.labels[:, None] == case.classes).mean(axis=0)[codes]
        predicted = model_behind(entry, case).predict(case.test_rows)
        expected = case.figures(case.test_labels, predicted, weights)
        # A class in one group is missed in the only fold that tests it.
        tolerance = 0.25 if "groups" in case.situation.concerns and case.situation.spared else 0.07
    else:
        predicted = case.model.predict(case.rows)
        expected = case.figures(case.labels, predicted, case.options.get("sample_weight"))
        tolerance = case.situation.rounding
    assert found[0] == pytest.approx(expected[0], abs=tolerance)
    assert found[1] is None or found[1] == pytest.approx(expected[1], abs=tolerance)


@pytest.mark.parametrize(("entry", "name"), meetings(STUDIES))
def test_a_study_gives_what_scikit_learn_gives_on_plain_arrays(entry, name):
    case = case_of(name)
    found = answer(entry, case)
    if found is None:
        return
    plain = Case(replace(case.situation, as_X=same, as_y=same))
    assert_allclose(found, entry.run(plain, model_selection), atol=case.situation.rounding)


@pytest.mark.parametrize(("entry", "name"), meetings(SHARES))
def test_intervals_hold_the_shares_of_the_batch(entry, name):
    case = case_of(name)
    with warnings.catch_warnings(action="ignore" if case.situation.spared else "error"):
        answered = answer(entry, case)
    if answered is None:
        return
    found, labels = answered
    shares = (labels[:, None] == found.classes).mean(axis=0)
    widths = found.high - found.low
    # One 95% interval in twenty misses, but not by much.
    is_held = np.maximum(found.low - shares, shares - found.high) <= widths / 2
    if found.shift == "none":
        assert is_held.all()
        assert found.effective_labels > 0.9 * found.n_labels / (1 + ("groups" in case.options))
    elif case.situation.spared:  # the missed rows of a class with no labels count among the others
        assert is_held[list(case.situation.spared)].all()
    else:
        assert is_held.all()
        assert np.median(widths) < 0.3 or "shares" in case.situation.concerns  # a poor model's


@pytest.mark.parametrize("name", [name for name, each in SITUATIONS.items() if not each.refusal])
def test_entry_points_that_answer_one_question_agree(name):
    case, answers = case_of(name), []
    for entry in (REPAIRS[entry_name] for entry_name in ALIKE):
        # A network has only logits, which are calibrated otherwise than probabilities.
        is_skipped = "deep" in entry.public_name and not (HAS_TORCH and not case.situation.model)
        if applies(entry, case.situation) and not is_skipped:
            answers.append(np.asarray(entry.run(case)))
    if len(answers) < 2:
        pytest.skip("at most one entry point applies")
    for other in answers[1:]:
        assert np.mean(other == answers[0]) > 0.999


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("n_classes", "lean"), [(2, 0.45), (5, 0.7), (100, 3)])
def test_the_guards_and_the_audit_agree_on_whether_there_is_a_bias(n_classes, lean, seed):
    case = Case(Situation(n_classes=n_classes, n_rows=300, lean=lean), seed)
    scores = case.scores(case.rows)
    is_biased = "left alone" not in fb.fit_offsets(scores, case.y, classes=case.classes).reason
    report = fb.audit_predictions(case.y, y_score=scores, classes=case.classes)
    assert bool(re.search("too often|too seldom", report.finding)) == is_biased
    if HAS_TORCH:
        changed = REPAIRS["deep.offsets"].run(case) != case.model.predict(case.test_rows)
        assert changed.any() == is_biased


@pytest.mark.parametrize("n_rows", [100, 1000, 10_000])
@pytest.mark.parametrize("n_classes", [2, 3, 10, 50, 300])
@pytest.mark.parametrize("distance", [3, 5, 8])
@pytest.mark.slow
def test_no_default_repair_harms_a_model_that_had_no_bias(distance, n_classes, n_rows):
    situation = Situation(n_classes=n_classes, n_rows=n_rows, distance=distance, lean=0)
    case = Case(situation, seed=[distance, n_classes, n_rows])
    # The best classifier of overlapping classes has some bias, so that is taken out first.
    many, _ = case.draw(50_000)
    fair = fb.fit_offsets(case.model.logits(many), shares=case.shares, exact=True).offsets
    case.model.table_[:, -1] += fair
    if n_classes == 2:
        case.model.intercept_ = case.model.intercept_ + fair[1] - fair[0]

    entries = ["fit_offsets", "fit_offsets, no labels", "OffsetClassifier, frozen"]
    entries += ["ExpertClassifier, frozen"] if n_classes == 2 else []
    entries += ["deep.offsets"] if HAS_TORCH else []
    entries += ["deep.debias"] if HAS_TORCH and n_classes * n_rows < 500_000 else []  # it is slow
    accuracy = np.mean(case.model.predict(case.test_rows) == case.test_labels)
    for name in entries:
        assert np.mean(REPAIRS[name].run(case) == case.test_labels) > accuracy - 0.015, name


@pytest.mark.parametrize("module", ["", *(name for name in fb._LAZY if name != "cuda")])
def test_every_public_name_is_in_a_table_or_has_a_reason(module):
    known = [entry.public_name for entry in (REPAIRS | MEASURES | STUDIES | SHARES).values()]
    known += " ".join(LEFT_OUT.values()).split()
    names = fb.__all__ if not module else [f"{module}.{n}" for n in getattr(fb, module).__all__]
    assert [name for name in names if not any(fnmatch(name, each) for each in known)] == []
