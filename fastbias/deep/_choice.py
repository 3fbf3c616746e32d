"""Cross-validate the repairs of a head, and take the gentlest that is not clearly worse."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_softmax, softmax

from .._core.calibration import calibrate
from .._core.held_out import HeldOut
from .._core.roc import RocCurve
from .._core.trials import FOLDS, LEAST_ROWS, MAX_AUC_LOSS, Fold, Trials
from .._utils.aliases import Floats, Integers
from .._utils.folds import make_splits
from ._repairs import REPAIRS, HeadTask

_MAX_ABSENT = 0.2  # of the classes; a refit learns nothing of one that has no rows


@dataclass(frozen=True)
class Result:
    """A method's figures on held-out rows.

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


def worth_trying(job: HeadTask, multi_label: bool) -> list[str]:
    """Return the repairs that these rows can test, the gentlest first."""
    sizes = job.target.sizes
    second_largest = np.sort(sizes)[-2]
    if second_largest < 2:
        return []
    in_part = len(job.task.columns) < len(job.head.weight)
    too_many_absent = (sizes == 0).mean() > _MAX_ABSENT
    if multi_label or in_part or second_largest < LEAST_ROWS or too_many_absent:
        return ["shift"]
    if len(sizes) == 2 and job.task.shares is None:
        return ["shift", "expert", "refit"]
    return ["shift", "refit"]


def cross_validate(job: HeadTask, methods: Sequence[str]) -> dict[str, Result]:
    """Return the result of keeping the head, and then that of each method."""
    own = job.scores()
    # Copies of a row must share a fold, or a refit could pass by memorising them.
    rows = job.host_features if "refit" in methods else own
    splits = make_splits(FOLDS, rows, job.target.codes, None, job.random_state)
    trials = Trials(job.target, splits)

    def repaired(method: str, fold: Fold) -> Floats:
        return job.take(fold.test).scores(REPAIRS[method](job.take(fold.train)))

    results = {"keep": _result(trials.run(lambda fold: own[fold.test]))}
    for method in methods:
        results[method] = _result(trials.run(partial(repaired, method)))
    return results


def _result(trial: HeldOut) -> Result:
    assert trial.scores is not None
    target, logits = trial.target, trial.scores.values
    own_class = (np.arange(len(target)), target.codes)
    log_loss = -trial.weights @ log_softmax(logits, axis=1)[own_class]
    calibrated = softmax(calibrate(logits, target.codes, target.weights).logits(logits), axis=1)
    seen = np.flatnonzero(target.sizes)
    areas = [RocCurve(calibrated[:, code], target.codes == code).area for code in seen]
    auc = float(np.average(areas, weights=target.sizes[seen]))
    calibrated[own_class] -= 1
    brier = trial.weights * np.square(calibrated).sum(axis=1)
    confusion = trial.confusion()
    return Result(confusion.bias, confusion.accuracy, auc, log_loss, trial.predicted, brier)


def choose(trials: dict[str, Result], guard: bool) -> tuple[str, str]:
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


def _helps(method: str, trials: dict[str, Result], guard: bool) -> bool:
    trial, keep = trials[method], trials["keep"]
    if method in ("keep", "shift"):
        return trial.cost < keep.cost or (method == "shift" and not guard)
    # The others change the ranking, and must lose nothing that a shift would keep.
    shift = trials.get("shift", keep)
    standard_error = np.sqrt(np.mean(trial.predicted != shift.predicted) / len(trial.predicted))
    return bool(
        trial.cost < keep.cost
        and trial.cost <= shift.cost + standard_error
        and trial.auc >= keep.auc - MAX_AUC_LOSS
        # Pruning can leave a model unsure of a whole class; a refit is calibrated.
        and (method == "refit" or trial.log_loss <= shift.log_loss)
    )


def _ranks_clearly_worse(trial: Result, best: Result) -> bool:
    """Apply the one-standard-error rule, to the difference on the same rows."""
    excess = trial.brier - best.brier
    return bool(excess.mean() > excess.std() / np.sqrt(len(excess)))
