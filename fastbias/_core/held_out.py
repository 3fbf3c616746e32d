"""Predictions for rows that the model behind them was not trained on, however they were made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, get_tags

from .._utils.aliases import Floats, Integers, Mask
from .._utils.folds import Split, held_out_units, split_units
from .._utils.labels import distinct_labels, refuse_ignored_label
from .._utils.lazy import is_spread
from .._utils.memory import require_memory
from .._utils.target import Target, encode
from .._utils.text import listed
from .._utils.threads import map_fits
from .confusion import Confusion
from .predictions import Predictions, predict_rows
from .rows import Rows, naming_weightless
from .scores import ClassScores, Kind

Predict: TypeAlias = Callable[[Any, Rows], Predictions]

_SPLITS_AT_ONCE = 64  # each holds the numbers of nearly all the rows
_FIT_WORK = 1e9  # a fit of a user's model is always worth a thread
_TELLING_ROWS = 30  # a fold with fewer cannot show that its scores are not its classes'


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One entry for each prediction. Repeated folds predict a row more than once.

    `predicted` and the columns of `scores` go by `target.classes`. `rows` and `folds` number each
    entry's row and model, and entries with one value in `units` may err together. `learnt` says
    whether the entry's model was trained on its class. The rest is as in `Predictions`.
    """

    target: Target
    predicted: Integers
    scores: ClassScores | None
    rows: Integers
    folds: Integers
    units: Integers
    learnt: Mask
    method: str | None = None
    is_linear: bool = False
    unconstrained: Integers | None = None

    @classmethod
    def of(
        cls,
        target: Target,
        scores: ClassScores | None = None,
        predicted: Integers | None = None,
        units: Integers | None = None,
    ) -> Self:
        """Take one model's scores or predictions, or both, with an entry for each row."""
        learnt = np.ones(len(target), dtype=bool)
        if scores is not None:
            if len(scores.classes) < len(target.classes):
                learnt = np.isin(target.classes, scores.classes)[target.codes]
            scores = scores.in_order(target.classes)
        if predicted is None:
            assert scores is not None
            predicted = scores.decide()
        rows = np.arange(len(target))
        folds = np.zeros(len(target), dtype=np.intp)
        return cls(target, predicted, scores, rows, folds, rows if units is None else units, learnt)

    def __len__(self) -> int:
        return len(self.predicted)

    @property
    def classes(self) -> NDArray[Any]:
        return self.target.classes

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.target.weights is None else self.target.weights

    @property
    def is_right(self) -> Mask:
        return self.predicted == self.target.codes

    def confusion(self, by: Integers | None = None) -> Confusion:
        return Confusion.of(self.target, self.predicted, by)

    def take(self, entries: Integers | Mask) -> Self:
        rows = self.rows[entries]
        return replace(
            self,
            target=self.target.take(entries),
            predicted=self.predicted[entries],
            scores=None if self.scores is None else self.scores.take(entries),
            rows=rows,
            folds=self.folds[entries],
            units=rows if self.units is self.rows else self.units[entries],
            learnt=self.learnt[entries],
            unconstrained=None if self.unconstrained is None else self.unconstrained[entries],
        )

    def informative(self) -> Self:
        """Leave out the entries whose model never saw their class, and so had to miss it."""
        return self if self.learnt.all() else self.take(self.learnt)

    def repeats(self) -> Integers | None:
        """Return how many entries each one's row has, or None if no row has several."""
        if not self.folds.any():
            return None
        counts = np.bincount(self.rows)
        return None if counts.max() == 1 else counts[self.rows]

    def units_by_row(self, n_rows: int) -> Integers | None:
        """Return each row's unit, or None if all stand alone. A row with no entry does."""
        if self.units is self.rows:
            return None
        units = n_rows + np.arange(n_rows)
        units[self.rows] = self.units
        return units

    def once(self) -> Self:
        """Keep one entry for each row."""
        if self.repeats() is None:
            return self
        return self.take(np.unique(self.rows, return_index=True)[1])

    def in_order(self, classes: NDArray[Any]) -> Self:
        """Return the same entries, with the classes in another order."""
        if np.array_equal(classes, self.classes):
            return self
        places = encode(self.classes, classes, "The model")
        return replace(
            self,
            target=self.target.in_order(classes),
            predicted=places[self.predicted],
            scores=None if self.scores is None else self.scores.in_order(classes),
            unconstrained=None if self.unconstrained is None else places[self.unconstrained],
        )


def held_out(
    model: Any,
    rows: Rows,
    cv: Any = None,
    *,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> HeldOut:
    """Predict the rows by `model` as it stands, or with `cv`, by copies refitted without them.

    Groups, and copies of a row, are held out together. The classes are those of the target, or
    if a model knows others, all of them, sorted.
    """
    require_scores(rows.target)
    codes = rows.target.codes
    groups = rows.group_codes()
    # Of an X on Dask, only the scores come back.
    units = groups if is_spread(rows.X) else held_out_units(rows.X, codes, groups)
    if cv is None:
        return pooled(rows.target, units, [(np.arange(len(codes)), predict_rows(model, rows))])
    splits = split_units(cv, rows.X, codes, groups, units, random_state)
    folds = predict_in_folds(model, rows, splits, n_jobs, "threads", predict_rows)
    return pooled(rows.target, units, folds)


def require_scores(target: Target) -> None:
    """Refuse more rows and classes than there is room to score."""
    n_rows, n_classes = len(target), len(target.classes)
    require_memory(8 * n_rows * n_classes, f"Scoring {n_rows:,} rows in {n_classes:,} classes")


def predict_in_folds(
    model: Any,
    rows: Rows,
    splits: Iterator[Split],
    n_jobs: int | None,
    prefer: str,
    predict: Predict,
) -> list[tuple[Integers, Predictions]]:
    """Fit a copy of `model` in each split. Return its test rows, and its predictions."""

    def run(split: Split) -> tuple[Integers, Predictions]:
        return split[1], _predict_fold(model, rows, split, predict)

    folds = []
    while some := list(islice(splits, _SPLITS_AT_ONCE)):
        # Another library's model may not be safe on threads, so they are used only on request.
        jobs = 1 if n_jobs is None and prefer == "threads" else n_jobs
        folds += map_fits(run, some, jobs, _FIT_WORK, prefer)
    return folds


def all_classes(true: NDArray[Any], predictable: NDArray[Any]) -> NDArray[Any]:
    """Return the classes that occur or can be predicted, unless the two are coded differently."""
    refuse_ignored_label(true, predictable)
    ours, theirs = set(true.tolist()), set(predictable.tolist())
    if theirs <= ours:
        return true
    if ours - theirs and len(ours & theirs) < 2:
        raise ValueError(
            f"The labels are [{listed(true)}], but the model predicts [{listed(predictable)}]."
        )
    return distinct_labels(true, predictable)


def _predict_fold(model: Any, rows: Rows, split: Split, predict: Predict) -> Predictions:
    train, test = split
    seen, unseen = rows.take(train), rows.take(test)
    if hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.pairwise:
        seen = replace(seen, X=_safe_indexing(seen.X, train, axis=1))
        unseen = replace(unseen, X=_safe_indexing(unseen.X, train, axis=1))
    sizes = seen.target.sizes
    try:
        fitted = seen.fit_copy(model)
    except ValueError as error:
        # XGBoost takes only the labels 0, 1, 2 and so on. Any other model gets the user's labels,
        # since its settings may name them.
        if sizes.all() or "Invalid classes inferred" not in str(error):
            raise ValueError(
                f"The model could not be fitted within a training fold of cv, which has "
                f"{len(train):,} rows, {sizes[sizes > 0].min():,} of them in its rarest class: "
                f"{error}"
            ) from error
    else:
        with naming_weightless(seen.target):
            return predict(fitted, unseen)
    present, codes = np.unique(seen.target.codes, return_inverse=True)
    renumbered = replace(seen, target=Target(np.arange(len(present)), codes, seen.target.weights))
    return predict(renumbered.fit_copy(model), unseen).renamed(rows.target.classes[present])


def pooled(
    target: Target, units: Integers | None, folds: list[tuple[Integers, Predictions]]
) -> HeldOut:
    """Join some models' predictions, each for some of the target's rows."""
    tests = [test for test, _ in folds]
    runs = [run for _, run in folds]
    labels = np.concatenate([run.labels for run in runs])
    classes = all_classes(target.classes, distinct_labels(labels, *(run.classes for run in runs)))
    target = target.in_order(classes)
    rows = np.concatenate(tests)
    predicted = encode(labels, classes, "The model's prediction")
    learnt = [np.isin(classes, run.classes)[target.codes[test]] for test, run in folds]

    scores = _joined_scores(runs, classes)
    if scores is not None and max(map(len, tests)) < _TELLING_ROWS:
        scores = scores if scores.reproduce(predicted) else None
    unconstrained = None
    if free := [run.unconstrained for run in runs if run.unconstrained is not None]:
        unconstrained = encode(np.concatenate(free), classes, "The model's prediction")
    return HeldOut(
        target.take(rows),
        predicted,
        scores,
        rows,
        folds=np.repeat(np.arange(len(folds)), [len(test) for test in tests]),
        units=rows if units is None else units[rows],
        learnt=np.concatenate(learnt),
        method=runs[0].method,
        is_linear=runs[0].is_linear,
        unconstrained=unconstrained,
    )


def _joined_scores(runs: list[Predictions], classes: NDArray[Any]) -> ClassScores | None:
    """Return all the folds' scores, if each has some and they are of one kind."""
    parts = [run.scores.in_order(classes) for run in runs if run.scores is not None]
    if len(parts) < len(runs) or len({run.method for run in runs}) > 1:
        return None
    if len(parts) == 1:
        return parts[0]
    # Margins may lie from 0 to 1 in one fold by chance.
    kind: Kind = "probabilities" if all(part.are_probabilities for part in parts) else "logits"
    return ClassScores(np.concatenate([part.values for part in parts]), classes, kind)
