"""The one rule for choosing a repair: clearly better on some measure, and clearly worse on none."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from .._utils.aliases import Floats
from .calibration import calibrate
from .held_out import HeldOut
from .softmax import as_columns


def is_better(gains: Any, to_win: Any, to_lose: Any) -> bool:
    """Say whether one of the gains is above its margin `to_win`, and no loss is past `to_lose`."""
    gains = np.asarray(gains)
    return bool((gains > to_win).any() and not (-gains > to_lose).any())


class Choice(NamedTuple):
    """The repair to use, and the held-out figures that it was chosen by, in a sentence."""

    name: str
    figures: str


def choose_repair(trials: dict[str, HeldOut]) -> Choice:
    """Go through some trials on the same entries, gentlest first, and keep each that does better.

    The measures are the error rate plus the bias, and the Brier score once calibrated, which
    shows the ranking. The margin for both is one standard error of the paired difference.
    """
    losses = {name: _losses(trial) for name, trial in trials.items()}
    chosen, *harsher = trials
    for name in harsher:
        trial = trials[name]
        parts = trial.weights / trial.weights.sum()
        gains = losses[chosen] - losses[name]
        means = gains @ parts
        # A group's rows gain or lose together, so they count as one term.
        terms = [np.bincount(trial.units, own) for own in (gains - means[:, None]) * parts]
        errors = np.linalg.norm(terms, axis=1) + 1e-6  # a shift's Brier score differs by rounding
        if is_better(means, errors, errors):
            chosen = name
    counts = {name: trial.confusion() for name, trial in trials.items()}
    figures = (f"{name} {each.bias:.1%} / {each.accuracy:.1%}" for name, each in counts.items())
    return Choice(chosen, f"Held-out bias / accuracy: {', '.join(figures)}.")


def _losses(trial: HeldOut) -> Floats:
    """Return each entry's part in the two measures."""
    assert trial.scores is not None
    codes, entries = trial.target.codes, np.arange(len(trial))
    # Each fold's repair may lean its own way, and those biases do not cancel.
    signs = np.sign(np.nan_to_num(trial.confusion(trial.folds).class_bias))
    bias = (signs[trial.folds, trial.predicted] - signs[trial.folds, codes]) / 2
    logits = trial.scores.values
    residuals = softmax(
        as_columns(calibrate(logits, codes, trial.target.weights).logits(logits)), 1
    )
    residuals[entries, codes] -= 1
    return np.array([~trial.is_right + bias, np.square(residuals).sum(axis=1)])
