"""Run many fits on one X: on threads, in vector lanes, and on one shared Gram matrix."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import sgd
from .._matrix.dense import GRAM_SPEEDUP, DenseMatrix
from .._matrix.interface import MOST_WIDE_ROWS, SMALL_BYTES, Matrix
from .._models.base import finite_scores
from .._runtime.aliases import Floats
from .._runtime.cpu import instruction_set
from .._runtime.memory import UNCACHED_BYTES, fits_in_memory, require_memory
from .._runtime.threads import map_threads
from .batches import Batch, deal_by_gram, deal_by_rows
from .jobs import Job, Weights
from .packs import Pack, advance, kernel_rows, raise_overflow
from .settings import Settings

_MAX_GRAM_ROWS = 3000  # 72 MB
_WIDE_ENOUGH = 16  # columns a row, at which a larger Gram matrix is half of an X of bytes
_SPARSE_GRAM_SPEEDUP = 0.25  # as GRAM_SPEEDUP, for SciPy's product of sparse matrices
_CACHED_BYTES = 2 << 20
_MIN_GRAM_VALUES = 1 << 15  # for all the fits; below this their cost is not in reading X
_MOST_ROUNDING = 1e-3  # of the scores' spread; ten times as much did not yet move an AUC
_ORDER_BYTES = 12  # for each row of a pack in progress


def train(X: Matrix, jobs: Sequence[Job], n_jobs: int | None) -> list[Weights]:
    """Return each job's weights."""
    engine = Engine(X, [job.settings for job in jobs], len(jobs), n_jobs)
    return engine.expanded(engine.train(jobs))


class Engine:
    """What `n_fits` binary fits on X share. Each has one of these `settings`."""

    def __init__(
        self, X: Matrix, settings: Sequence[Settings], n_fits: int, n_jobs: int | None
    ) -> None:
        if not X.is_local and (obstacle := _obstacle(X, settings)) is not None:
            X = X.local(*obstacle)
        self.X = X.by_rows()
        self._n_fits = n_fits
        self._n_jobs = n_jobs

    def train(
        self, jobs: Sequence[Job], on_done: Callable[[int], Any] | None = None
    ) -> list[Weights]:
        """Run the jobs, and tell `on_done` how many have ended. Some may need to be `expanded`."""
        distinct = {id(job.settings): job.settings for job in jobs}
        switch_of = {key: self.gram_epoch(settings) for key, settings in distinct.items()}
        by_switch = defaultdict(list)
        for place, job in enumerate(jobs):
            by_switch[switch_of[id(job.settings)]].append(place)
        waiting = by_switch.pop(0, [])
        ends: list[Any] = [None] * len(jobs)
        begun: dict[int, Pack] = {}

        def run(last_epoch: float, gram: sgd.Rows | None, batch: Batch) -> None:
            packs = []
            for places in batch.packs:
                pack = begun.pop(places[0], None) or Pack(self.X, [jobs[k] for k in places])
                if gram is not None:
                    pack.use_gram(gram)
                elif not pack.kernel.epoch:
                    pack.use_rows(self._rows)
                packs.append(pack)
            advance(packs, last_epoch, batch.in_teams)
            for places, pack in zip(batch.packs, packs, strict=True):
                if not pack.kernel.is_done:
                    begun[places[0]] = pack
                    continue
                for place, end in zip(places, pack.ends(), strict=True):
                    ends[place] = end
                if on_done is not None:
                    on_done(len(places))

        for switch, places in by_switch.items():
            batches, n_threads = deal_by_rows(
                self.X, self._rows, jobs, places, switch, self._n_jobs
            )
            _require_room(self.X, [jobs[place] for place in places], batches, n_threads, switch)
            map_threads(partial(run, switch, None), batches, n_threads)
        if waiting := waiting + sorted(begun):
            gram = None if self.gram is None else sgd.Rows(instruction_set(), self.gram)
            batches, n_threads = deal_by_gram(self.X, jobs, waiting, self._n_jobs)
            map_threads(partial(run, math.inf, gram), batches, n_threads)
        return ends

    def expanded(self, ends: list[Weights]) -> list[Weights]:
        """Turn any factors of the rows into weights, all in one pass."""
        factors = [end.factors for end in ends if end.factors is not None]
        if not factors:
            return ends
        stacked = np.concatenate(factors)
        require_memory(8 * len(stacked) * self.X.shape[1], "The weights")
        with np.errstate(over="ignore", invalid="ignore"):
            sums = iter(self.X.combine_rows(stacked, self._n_jobs))

            def vector(part: NDArray[Any] | None, epochs: int) -> NDArray[Any]:
                total = next(sums) if part is None else next(sums) + part
                total = total.astype(self.X.dtype, copy=False)
                if not np.isfinite(total).all():
                    raise_overflow(self.X, epochs)
                return total

            def expand(end: Weights) -> Weights:
                if end.factors is None:
                    return end
                coef = vector(end.coef, end.epochs)
                average = vector(end.average_coef, end.epochs) if end.is_averaged else None
                return end._replace(coef=coef, average_coef=average, factors=None)

            return [expand(end) for end in ends]

    def scores(self, ends: list[Weights], X: Matrix | None = None) -> NDArray[Any]:
        """Return each fit's scores for the rows of X, or for its own, as (fits, rows).

        Fits in the Gram form score their own X with no weights, if that is precise enough.
        """
        intercepts = np.array([end.shown()[1] for end in ends])
        if X is None and all(end.coef is None for end in ends):
            factors = np.array([end.factors[-1] for end in ends if end.factors is not None])
            products = factors @ self.gram
            if self._are_precise(factors, products):
                return (products + intercepts[:, None]).astype(self.X.dtype, copy=False)
        coef = np.array([end.shown()[0] for end in self.expanded(ends)])
        scores = finite_scores(self.X if X is None else X, coef, intercepts)
        return scores.reshape(len(scores), -1).T

    def _are_precise(self, factors: Floats, products: Floats) -> bool:
        """Say whether the Gram matrix kept enough digits, which a huge column may take up."""
        assert self.gram is not None
        squares = self.gram.diagonal()
        with np.errstate(over="ignore", invalid="ignore"):
            sizes = np.sqrt(np.square(factors) @ squares * squares.max())
            rounding = np.finfo(self.X.dtype).eps * sizes
            return bool((rounding <= _MOST_ROUNDING * products.std(axis=1)).all())

    @cached_property
    def gram(self) -> Floats | None:
        """X Xᵀ, or None if that overflows, which the ordinary form need not."""
        if self.X.known_gram is None:
            with np.errstate(over="ignore", invalid="ignore"):
                gram = np.ascontiguousarray(self.X.gram(self._n_jobs))
            if not np.isfinite(gram.diagonal()).all():
                return None if self.X.is_local else self.X.raise_not_finite()
            self.X.known_gram = gram
        return self.X.known_gram

    def gram_epoch(self, settings: Settings) -> float:
        """Return the epoch after which to switch to the Gram form."""
        X, (n, d) = self.X, self.X.shape
        if not X.is_local:
            return 0
        # On sparse rows the objective has another penalty, which the Gram form cannot follow.
        if settings.l1_fraction or (X.is_sparse and settings.tol is not None):
            return math.inf
        if X.known_gram is not None:
            return 0
        length = X.n_stored / n
        if n > length / (4 if self._n_fits == 1 else 1) or not self._has_room_for_gram:
            return math.inf
        # In ordinary epochs: this fit's part of the matrix, and the passes in and out of the form.
        speedup = _SPARSE_GRAM_SPEEDUP * d / length if X.is_sparse else GRAM_SPEEDUP
        cost = (n / (2 * speedup) + 1.5) / self._n_fits + 0.5
        # An ordinary epoch is several times slower once the weights no longer stay in the cache.
        cost = math.ceil(cost / 4 if d * X.dtype.itemsize > _CACHED_BYTES else cost)
        longest = settings.max_iter
        shortest = longest if settings.tol is None else min(settings.n_iter_no_change + 1, longest)
        # Epochs are quicker where all of X stays in the cache.
        if shortest > cost * (1 if X.nbytes > UNCACHED_BYTES else 2):
            return 0
        # The fit may stop at any time, so wait until it has spent what the switch costs.
        return cost if settings.tol is not None and longest > 2 * cost else math.inf

    @cached_property
    def _has_room_for_gram(self) -> bool:
        X, (n, d) = self.X, self.X.shape
        if X.n_stored * self._n_fits < _MIN_GRAM_VALUES or X.n_stored < sgd.SHORT * n:
            return False
        if n > max(_MAX_GRAM_ROWS, min(d / _WIDE_ENOUGH, MOST_WIDE_ROWS)):
            return False
        n_bytes = X.gram_bytes(self._n_jobs) if isinstance(X, DenseMatrix) else 24 * n**2
        return fits_in_memory(n_bytes)

    @cached_property
    def _rows(self) -> sgd.Rows:
        return kernel_rows(self.X.local())


def _require_room(
    X: Matrix, jobs: list[Job], batches: list[Batch], n_threads: int, last_epoch: float
) -> None:
    n_vectors = sum(job.settings.n_vectors for job in jobs)
    n_open = len(jobs) if last_epoch < math.inf else n_threads * max(len(b.packs) for b in batches)
    for_orders = _ORDER_BYTES * X.shape[0] * n_open
    require_memory(n_vectors * X.shape[1] * X.dtype.itemsize + for_orders, "Training")


def _obstacle(X: Matrix, settings: Sequence[Settings]) -> tuple[str, str] | None:
    """Say what keeps the fits from needing only the Gram matrix, if anything, and what to do."""
    n, d = X.shape
    if any(each.l1_fraction for each in settings):
        return "An L1 penalty", "Use the L2 penalty, or for fewer features, ExpertClassifier."
    # The Gram matrix of a small sparse X is far larger than X, and it stops by another rule.
    if n > min(d, MOST_WIDE_ROWS) or (X.is_sparse and X.nbytes <= SMALL_BYTES):
        job = f"SGD on more rows than columns, or than {MOST_WIDE_ROWS:,},"
        return job, "Use DebiasedClassifier, or call partial_fit on each chunk in turn."
    return None
