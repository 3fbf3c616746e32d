"""Cross-validate the repairs of a head, and take the gentlest that is not clearly worse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.metrics import roc_auc_score

from .._shares.calibration import calibrate
from .._shares.confusion import Confusion
from .._utils.aliases import Floats, Integers
from .._utils.folds import make_splits
from .._utils.target import Target
from ._repairs import REPAIRS, Sample

_FOLDS = 5
_LEAST_ROWS = 2 * _FOLDS  # of two classes; fewer cannot vouch for a new ranking
_MAX_UNSEEN = 0.2  # of the classes; a refit learns nothing of one that has no rows
_MAX_AUC_LOSS = 0.01


@dataclass(frozen=True)
class Trial:
    """A method's results on held-out rows.

    `cost` is the error rate plus the bias. `brier` has each row's weighted Brier score once the
    scores are calibrated, which compares rankings with less noise than errors do.
    """

    bias: float
    accuracy: float
    auc: float
    log_loss: float
    predicted: Integers
    brier: Floats

    @property
    def cost(self) -> float:
        return 1 - self.accuracy + self.bias


def worth_trying(sample: Sample, multi_label: bool) -> list[str]:
    """Return the repairs that these rows can test, the gentlest first."""
    sizes = sample.target.sizes
    second_largest = np.sort(sizes)[-2]
    if second_largest < 2:
        return []
    in_part = len(sample.task.columns) < len(sample.head.weight)
    if multi_label or in_part or second_largest < _LEAST_ROWS:
        return ["shift"]
    expert = ["expert"] * (len(sizes) == 2 and sample.task.shares is None)
    return ["shift", *expert] + ["refit"] * bool((sizes == 0).mean() <= _MAX_UNSEEN)


def cross_validate(sample: Sample, methods: Sequence[str]) -> dict[str, Trial]:
    """Return the trial of keeping the head, and then that of each method."""
    own, target = sample.scores(), sample.target
    scores = {"keep": own} | {method: np.empty(own.shape) for method in methods}
    # Copies of a row must share a fold, or a refit could pass by memorising them.
    rows = sample.host_features if "refit" in methods else own
    for train, test in make_splits(_FOLDS, rows, target.codes, None, sample.random_state):
        for method in methods:
            scores[method][test] = sample.take(test).scores(REPAIRS[method](sample.take(train)))
    return {method: _trial(values, target) for method, values in scores.items()}


def _trial(scores: Floats, target: Target) -> Trial:
    predicted, own = scores.argmax(axis=1), (np.arange(len(target)), target.codes)
    confusion = Confusion.of(target, predicted)
    weights = np.ones(len(target)) if target.weights is None else target.weights
    log_loss = -weights @ log_softmax(scores, axis=1)[own]
    calibrated = softmax(calibrate(scores, target.codes, target.weights).logits(scores), axis=1)
    seen = np.flatnonzero(target.sizes)
    areas = [roc_auc_score(target.codes == k, calibrated[:, k]) for k in seen]
    auc = float(np.average(areas, weights=target.sizes[seen]))
    calibrated[own] -= 1
    brier = weights * np.square(calibrated).sum(axis=1)
    return Trial(confusion.bias, confusion.accuracy, auc, log_loss, predicted, brier)


def choose(trials: dict[str, Trial], guard: bool) -> tuple[str, str]:
    """Return the method to use, and why. Without `guard`, a shift need not beat the original."""
    methods = [method for method in trials if _helps(method, trials, guard)]
    figures = (f"{name} {trial.bias:.1%} / {trial.accuracy:.1%}" for name, trial in trials.items())
    results = f"Held-out bias / accuracy: {', '.join(figures)}."
    if not methods:
        return "keep", f"{results} No repair helps, so the head is unchanged."
    best = min(methods, key=lambda method: trials[method].brier.sum())
    method = next(name for name in methods if not _ranks_clearly_worse(trials[name], trials[best]))
    why = "it helps, and nothing harsher is clearly better"
    if method != methods[0]:
        why = "it tells the classes apart clearly better than anything gentler"
    return method, f"{results} Chose {method}: {why}."


def _helps(method: str, trials: dict[str, Trial], guard: bool) -> bool:
    trial, keep = trials[method], trials["keep"]
    if method in ("keep", "shift"):
        return trial.cost < keep.cost or (method == "shift" and not guard)
    # The others change the ranking, and must lose nothing that a shift would keep.
    shift = trials.get("shift", keep)
    standard_error = np.sqrt(np.mean(trial.predicted != shift.predicted) / len(trial.predicted))
    return bool(
        trial.cost < keep.cost
        and trial.cost <= shift.cost + standard_error
        and trial.auc >= keep.auc - _MAX_AUC_LOSS
        # Pruning can leave a model unsure of a whole class; a refit is calibrated.
        and (method == "refit" or trial.log_loss <= shift.log_loss)
    )


def _ranks_clearly_worse(trial: Trial, best: Trial) -> bool:
    """Apply the one-standard-error rule, to the difference on the same rows."""
    excess = trial.brier - best.brier
    return bool(excess.mean() > excess.std() / np.sqrt(len(excess)))
