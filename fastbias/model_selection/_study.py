"""Run a study's fits together, and show each to whoever scores it."""

import copy
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import indexable

from .._input.frames import as_array
from .._input.labels import as_weights, check_aligned, factorize, if_indexed, shape_of
from .._input.matrix import is_anndata, on_host, opened
from .._input.target import Target
from .._runtime.aliases import Integers
from .._runtime.blas import one_blas_thread
from .._runtime.progress import progress_bar
from .._runtime.threads import check_n_jobs, map_configured, thread_count
from .._sgd.jobs import Plan, plan_fit
from ._candidates import Candidate, UnsupportedError, is_ours_alone
from ._features import FOLD_WORK, Features, FoldFeatures, Options, Visit
from ._fitted import Labels, Task

Item = TypeVar("Item")

_BATCH_ROWS = 1 << 21  # in the lists of rows that are held at once
_LEAST_BATCH = 16


class Study:
    """Fits of some candidates on X. It `keeps` their models only if they are asked for."""

    def __init__(
        self,
        X: Any,
        candidates: Sequence[Candidate],
        *,
        keeps: bool,
        n_jobs: int | None,
        verbose: int = 0,
    ) -> None:
        check_n_jobs(n_jobs)
        self._has_steps = candidates[0].steps is not None
        self._has_repairs = any(candidate.is_repair for candidate in candidates)
        self._is_ours_alone = is_ours_alone(X)
        if (self._has_steps and self._is_ours_alone) or (self._has_repairs and is_anndata(X)):
            raise UnsupportedError
        X = X if self._has_steps else opened(X)[0]
        self.X = X if self._is_ours_alone else indexable(X)[0]
        self.n_rows = shape_of(self.X)[0]
        self._candidates = candidates
        self._keeps = keeps
        self._n_jobs = n_jobs
        self._verbose = verbose
        self._all_rows = np.arange(self.n_rows)
        self._row_lists: dict[bytes, Integers] = {}

    def labels(self, y: Any, sample_weight: Any = None) -> Labels:
        _, y, weights = opened(self.X, y, sample_weight)
        classes, codes = factorize(y)
        rows = self._all_rows if self._has_steps else if_indexed(self.X, self._all_rows)
        check_aligned(X=rows, y=if_indexed(y, codes), sample_weight=if_indexed(weights))
        if weights is not None:
            if self._has_repairs:
                raise UnsupportedError
            weights = as_weights(weights, len(codes), allow_all_zero=True)
        y = as_array(y) if isinstance(y, np.ndarray) else y  # splitters refuse StringDType
        return Labels(y, Target(classes, np.asarray(codes, np.intp), weights))

    @property
    def table(self) -> Any:
        """X as a splitter takes it."""
        return np.zeros((self.n_rows, 1)) if self._is_ours_alone else self.X

    def rows(self, chosen: Any) -> Integers:
        """Return checked row numbers. Equal lists become one, so that their fits can share."""
        rows = self._all_rows[np.asarray(chosen)]
        if rows.ndim != 1:
            raise ValueError(f"The rows of a fit must be a vector, but have shape {rows.shape}.")
        key = rows.tobytes()
        return self._row_lists.setdefault(key, np.frombuffer(key, np.intp))

    def splits(self, cv: Any, y: Any, groups: Any) -> Iterator[tuple[Integers, Integers]]:
        for train, test in cv.split(self.table, y, groups=on_host(groups)):
            yield self.rows(train), self.rows(test)

    def batches(self, items: Iterable[Item], n_splits: int = 1) -> Iterator[list[Item]]:
        """Yield as many items at a time, of `n_splits` each, as are cheap to hold the rows of."""
        rest = iter(items)
        size = max(_BATCH_ROWS // self.n_rows, _LEAST_BATCH) // n_splits
        while batch := list(islice(rest, max(size, 1))):
            yield batch
            self._row_lists.clear()

    @contextmanager
    def running(self, n_tasks: int, n_classes: int) -> Iterator[None]:
        """Prepare for so many tasks, over any number of calls of `run`, and show their progress."""
        n_binary_fits = 1 if n_classes == 2 else n_classes
        n_jobs = self._n_jobs or self._candidates[0].head.get_params(deep=False).get("n_jobs")
        at_once = {"delay": 0} if self._verbose else {}
        # BLAS's threads spin between its calls, and would take the cores from ours.
        is_threaded = not self._has_steps or self._n_jobs not in (None, 1)
        with (
            progress_bar("fitting", "fit", total=n_tasks * n_binary_fits, **at_once) as bar,
            one_blas_thread() if is_threaded else nullcontext(),
        ):
            self._options = Options(self.X, self._keeps, n_jobs, n_binary_fits, bar.update)
            self._n_tasks = n_tasks
            yield

    def run(self, tasks: Sequence[Task], visit: Visit) -> list[Any]:
        """Return what `visit` makes of each task's fit."""
        # Seeds are drawn here, in the order in which scikit-learn would fit.
        plans = [None if task.candidate.is_repair else _plan(task) for task in tasks]
        folds: dict[Hashable, list[int]] = defaultdict(list)
        for place, task in enumerate(tasks):
            folds[_fold_key(task)].append(place)
        results: list[Any] = [None] * len(tasks)

        def run_fold(places: list[int]) -> None:
            own = [tasks[place] for place in places]
            features = FoldFeatures(self._options, own) if self._has_steps else self._whole
            found = features.run(own, [plans[place] for place in places], visit)
            for place, result in zip(places, found, strict=True):
                results[place] = result

        if self._has_steps:
            # Another library's transformer may not be safe on threads, so they are used on request.
            map_configured(
                run_fold, list(folds.values()), thread_count(self._n_jobs or 1, FOLD_WORK)
            )
        else:  # fits on the same rows stay together, to share lanes
            run_fold([place for places in folds.values() for place in places])
        return results

    @cached_property
    def _whole(self) -> Features:
        return Features(self._options, self.X, self._candidates, self._n_tasks)


def _plan(task: Task) -> Plan:
    head, settings, _ = task.candidate
    random_state = head.random_state if task.random_state is None else task.random_state
    if task.random_state is None and isinstance(random_state, np.random.RandomState):
        random_state = copy.deepcopy(random_state)
    return plan_fit(head, settings, task.labels.target, task.train, random_state)


def _fold_key(task: Task) -> Hashable:
    steps = task.candidate.steps
    if steps is None:
        return id(task.train)
    return steps.key, id(task.train), id(task.labels) if steps.reads_labels else None
