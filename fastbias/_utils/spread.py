"""X as a Dask array or DataFrame: products with it, a pass each, and no scheduling of our own.

Only code that has been given such an X imports this, through `lazy.as_spread`. Tasks keep their
recipes, so Dask rebuilds whatever a dead worker held.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from operator import add, attrgetter, matmul, methodcaller
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from . import lazy
from .aliases import Floats, Integers, Matrix
from .extras import needs_extra
from .floats import FLOATS
from .folds import take_rows
from .frames import frame_rows
from .matrix import check_finite, check_matrix, check_shape, stored_values
from .memory import require_memory, size_in_words
from .progress import progress_bar

with needs_extra("dask"):
    import dask
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

# Given a block's rows and columns, return what to do with it, or None if nothing.
Work: TypeAlias = Callable[[slice, slice], Callable[[Matrix], Any] | None]

_BLOCK_BYTES = 64 << 20  # of the blocks that we cut
_GRAM_TILE = 2048  # rows; a product of two tiles then fits a block
_FAN_IN = 4


def task(function: Callable[..., Any], *inputs: Any) -> Any:
    """Delay a call. What is bound into `function` could not draw a chunk to another worker."""
    return dask.delayed(function, pure=False)(*inputs)


def folded(parts: list[Any], combine: Callable[[Any, Any], Any] = add) -> Any:
    """Combine delayed results in a tree, so that few are held at a time."""
    while len(parts) > 1:
        runs = (parts[first : first + _FAN_IN] for first in range(0, len(parts), _FAN_IN))
        parts = [task(partial(reduce, combine), run) for run in runs]
    return parts[0]


class Spread(lazy.Remote):
    """A Dask array or DataFrame, which acts as a matrix whose products come back as NumPy's."""

    def __init__(self, source: Any, progress: Any = None, *, is_ours: bool = False) -> None:
        self.is_frame = not isinstance(source, da.Array)
        if not is_ours:
            check_order(source)
        if not self.is_frame and source.ndim == 2 and np.isnan(source.shape).any():
            source = source.copy().compute_chunk_sizes()
        self.source = source
        if self.is_frame and source.ndim == 2:
            # Dask cuts a frame anew for each question, so the partitions are fixed here.
            self._parts = source.to_delayed()
            self._indexes = dask.compute(*(task(attrgetter("index"), p) for p in self._parts))
            self._lengths = tuple(map(len, self._indexes))
            self.shape = sum(self._lengths), len(source.columns)
        else:
            self.shape = source.shape
        check_shape(self.shape)
        self._progress = progress

    @cached_property
    def array(self) -> Any:
        if not self.is_frame:
            return self.source
        dtype = check_matrix(self.source._meta_nonempty).dtype  # which names any bad column
        blocks = [
            da.from_delayed(task(partial(_values, dtype), part), (length, self.shape[1]), dtype)
            for part, length in zip(self._parts, self._lengths, strict=True)
        ]
        return da.concatenate(blocks)

    @cached_property
    def index(self) -> Any:
        """The labels of a frame's rows."""
        return self._indexes[0].append(list(self._indexes[1:]))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype if self.array.dtype in FLOATS else FLOATS[0]

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.array._meta)

    @property
    def header(self) -> Any:
        """A table with this one's columns, and no values."""
        return self.source._meta if self.is_frame else np.empty((0, self.shape[1]))

    @cached_property
    def nnz(self) -> int:
        """How many values one pass reads."""
        if not self.is_sparse:
            return self.shape[0] * self.shape[1]
        return int(
            self.compute([folded(self._each_block(lambda *_: stored_values).ravel().tolist())])[0]
        )

    @property
    def nbytes(self) -> int:
        if self.is_frame:  # which may hold anything
            return 8 * self.shape[0] * self.shape[1]
        return self.nnz * (self.dtype.itemsize + 4 * self.is_sparse)

    def compute(self, results: Sequence[Any]) -> Any:
        """Make one pass."""
        if self._progress is None:
            self._progress = progress_bar("passes over X", "pass")
        with _large_graphs():
            found = dask.compute(*results)
        self._progress.update()
        return found

    def gathered(self, job: str, advice: str) -> Any:
        """Return all of X for a job that cannot be spread, if X is small."""
        if self.nbytes > lazy.SMALL_BYTES:
            raise ValueError(
                f"{job} cannot be spread over Dask's chunks, and X is too large to gather unasked: "
                f"{size_in_words(self.nbytes)}. {advice} If X fits in memory, pass X.compute()."
            )
        return self._whole

    @cached_property
    def _whole(self) -> Any:
        return self.source.compute() if self.is_frame else self[np.arange(self.shape[0])]

    def __getitem__(self, rows: Integers) -> Any:
        """Gather some rows, as a frame if X is one."""
        if not self.is_frame:
            return self.take(rows)
        import pandas as pd

        ordered, back = np.unique(rows, return_inverse=True)
        parts = self.each_part(lambda span: partial(frame_rows, rows=_within(ordered, span)))
        return frame_rows(pd.concat(parts), back)

    def take(self, rows: Integers, columns: Integers | None = None) -> Matrix:
        """Gather some rows of the matrix, and of them perhaps only some sorted columns."""
        ordered, back = np.unique(rows, return_inverse=True)
        blocks = self._each_block(partial(_picking, ordered, columns))
        grid = [[part for part in line if part is not None] for line in blocks]
        lines = list(self.compute([line for line in grid if line]))
        matrix = sparse.block_array(lines, format="csr") if self.is_sparse else np.block(lines)
        return check_matrix(matrix if np.array_equal(ordered, rows) else matrix[back], by_rows=True)

    def each_part(self, work: Callable[[slice], Callable[[Any], Any]]) -> list[Any]:
        """Return what `work` makes of each run of whole rows, in the form that X has."""
        parts = self._parts if self.is_frame else _blocks(by_rows(self.source))[:, 0]
        sizes = self._lengths if self.is_frame else by_rows(self.source).chunks[0]
        spans = zip(parts, _spans(sizes), strict=True)
        return list(self.compute([task(work(s), part) for part, s in spans if s.stop > s.start]))

    def across(self, work: Work) -> NDArray[Any]:
        """Add up the blocks' results for each run of rows, and stack those."""
        lines = [[part for part in line if part is not None] for line in self._each_block(work)]
        return np.concatenate(self.compute([folded(line) for line in lines if line]))

    def down(self, work: Work, combine: Callable[[Any, Any], Any] = add) -> Sequence[Any]:
        """Combine the blocks' results for each run of columns."""
        lines = [[part for part in line if part is not None] for line in self._each_block(work).T]
        return self.compute([folded(line, combine) for line in lines if line])

    def __matmul__(self, weights: NDArray[Any]) -> NDArray[Any]:
        return self.across(lambda _, columns: partial(_times, weights=weights[columns]))

    def combine_rows(self, factors: Floats) -> Floats:
        """Return `factors` X."""
        return np.hstack(self.down(lambda rows, _: partial(matmul, factors[:, rows])))

    def check_finite(self) -> None:
        self.down(lambda _, columns: partial(check_finite, first_column=columns.start), _first)

    def min(self) -> float:
        return float(min(self.down(lambda *_: methodcaller("min"), min)))

    @cached_property
    def gram(self) -> Floats:
        """X Xᵀ, which every fit on these rows shares."""
        return self.gram_of(None)

    def gram_of(self, work: Work | None) -> Floats:
        """Return Z Zᵀ, where `work` makes each dense block of Z from that of X."""
        n_rows = self.shape[0]
        require_memory(16 * n_rows**2, "The Gram matrix")
        height = -(-n_rows // -(-n_rows // _GRAM_TILE))
        width = max(_BLOCK_BYTES // (height * self.dtype.itemsize), 1)
        widths = self.array.chunks[1]
        # Strips of about the right size are left as they are, which spares a shuffle.
        is_right = width / 4 <= max(widths) <= 2 * width or (self.is_sparse and work is None)
        strips = self._like(_rechunked(self.array, (height, widths if is_right else width)))
        blocks = strips._each_block(work or (lambda *_: _same))
        spans = [span for span in _spans(strips.array.chunks[0]) if span.stop > span.start]
        pairs = [(i, k) for i in range(len(spans)) for k in range(i + 1)]
        sums = [
            folded([task(_product, *line) for line in blocks[[i, k]].T if line[0] is not None])
            for i, k in pairs
        ]
        gram = np.empty((n_rows, n_rows))
        for (i, k), tile in zip(pairs, self.compute(sums), strict=True):
            gram[spans[i], spans[k]] = tile
            gram[spans[k], spans[i]] = tile.T
        return gram

    def mapped(self, work: Work, chunks: Any = None, *, is_sparse: bool | None = None) -> Self:
        """Return the matrix that `work` makes of the blocks. Nothing is computed."""
        chunks = chunks or self.array.chunks
        is_sparse = self.is_sparse if is_sparse is None else is_sparse
        meta = (sparse.csr_array if is_sparse else np.asarray)(np.empty((0, 0), self.dtype))
        blocks = self._each_block(work, shapes=chunks)
        kept = [[place for place, size in enumerate(sizes) if size] for sizes in chunks]
        parts: Any = blocks[np.ix_(*kept)]
        name = f"fastbias-{dask.base.tokenize([part.key for part in parts.flat])}"
        layer: Any = {(name, *place): parts[place].key for place in np.ndindex(parts.shape)}
        graph = HighLevelGraph.from_collections(name, layer, list(parts.flat))
        sizes = tuple(tuple(size for size in sizes if size) for sizes in chunks)
        return self._like(da.Array(graph, name, sizes, meta=meta))

    def only(self, rows: Integers | None = None, columns: Integers | None = None) -> Self:
        """Return some sorted rows or columns. Nothing is computed."""
        chosen = [
            np.arange(n) if c is None else c
            for c, n in zip((rows, columns), self.shape, strict=True)
        ]
        chunks = tuple(
            tuple(len(_within(places, span)) for span in _spans(sizes))
            for places, sizes in zip(chosen, self.array.chunks, strict=True)
        )
        return self.mapped(partial(_picking, rows, columns), chunks)

    def _like(self, array: Any) -> Self:
        return type(self)(array, self._progress, is_ours=True)

    def _each_block(self, work: Work, shapes: Any = None) -> NDArray[np.object_]:
        """Return a task for each block, unless it or its result, of `shapes`, is empty."""
        blocks = _blocks(self.array)
        spans = [_spans(sizes) for sizes in self.array.chunks]
        shapes = shapes or self.array.chunks
        for i, j in np.ndindex(blocks.shape):
            function = work(spans[0][i], spans[1][j]) if shapes[0][i] and shapes[1][j] else None
            blocks[i, j] = function and task(partial(_on_checked, function), blocks[i, j])
        return blocks


def check_order(collection: Any) -> None:
    """Refuse rows that Dask has yet to shuffle, since it may do so otherwise for each pass."""
    if isinstance(collection, da.Array):
        steps = {dask.utils.key_split(key) for key in collection.__dask_graph__()}
        is_shuffled = "zpartd" in steps  # the store of a frame's shuffle through disk
    else:
        steps = {type(step).__name__ for step in collection.optimize(fuse=False).expr.walk()}
        is_shuffled = any("Shuffle" in step or "P2P" in step for step in steps)
    if is_shuffled:
        raise ValueError(
            "These rows come from a merge, sort or shuffle, which Dask may order differently each "
            "time, so they could not be matched with their labels. Call frame = frame.persist() "
            "on the whole frame, before choosing its columns, or save it to Parquet and read that."
        )


def by_rows(array: Any) -> Any:
    """Return the array in chunks of whole rows, which are cut smaller if they must be joined."""
    if array.numblocks[1] == 1:
        return array
    height = max(_BLOCK_BYTES // (array.shape[1] * array.dtype.itemsize), 1)
    is_short = sparse.issparse(array._meta) or not max(array.chunks[0]) > height
    return _rechunked(array, (array.chunks[0] if is_short else height, -1))


def kept_parts(X: Spread, labels: Callable[[slice], Any]) -> list[tuple[Any, Any]]:
    """Return each run of whole rows with its `labels`, which stay on the workers."""
    array = by_rows(X.array)
    runs = [
        (part, s)
        for part, s in zip(_blocks(array)[:, 0], _spans(array.chunks[0]), strict=True)
        if s.stop > s.start
    ]
    with _large_graphs():
        kept = dask.persist(*(task(partial(_same, labels(span))) for _, span in runs))
    return [(part, own) for (part, _), own in zip(runs, kept, strict=True)]


@contextmanager
def _large_graphs() -> Iterator[None]:
    """The weights of a million columns make a graph that is large, but a small part of X."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def lazily(
    function: Callable[..., Any], X: Any, width: int | None, dtype: Any, beside: dict[str, Any]
) -> Any:
    """Return a lazy array of what `function` makes of each run of rows: a value, or `width`.

    `beside` holds keywords for `function` with an entry for each row of X.
    """
    check_order(X)
    tail = () if width is None else (width,)
    parts: Any
    if isinstance(X, da.Array):
        if X.ndim != 2:
            check_shape(X.shape)
        X = by_rows(Spread(X).source if beside or np.isnan(X.shape[1]) else X)
        parts, sizes = _blocks(X)[:, 0], X.chunks[0]
    elif beside:
        spread = Spread(X)
        parts, sizes = spread._parts, spread._lengths
    else:
        parts = X.to_delayed()
        sizes = [np.nan] * len(parts)
    keywords = _cut_like(beside, sizes) if beside else [{}] * len(sizes)
    # The model goes into the graph once, and not with every task.
    shared = dask.delayed(partial(_rows_of, function, tail, dtype), pure=False, traverse=False)
    pieces = [
        da.from_delayed(shared(part, own), (size, *tail), dtype)
        for part, own, size in zip(parts, keywords, sizes, strict=True)
    ]
    return da.concatenate(pieces, allow_unknown_chunksizes=True)


def _cut_like(beside: dict[str, Any], sizes: Sequence[int]) -> list[Any]:
    for name, value in beside.items():
        for column in value.values() if isinstance(value, dict) else [value]:
            if len(column) != sum(sizes):
                raise ValueError(f"X has {sum(sizes)} rows, but {name} has {len(column)}.")
    cuts = (take_rows(beside, np.arange(span.start, span.stop)) for span in _spans(sizes))
    return [dask.delayed(cut, pure=False, traverse=False) for cut in cuts]


def _rechunked(array: Any, chunks: Any) -> Any:
    # Dask's other way takes only dense blocks, and holds more than small workers can spill.
    return array.rechunk(chunks, method="tasks")


def _blocks(array: Any) -> NDArray[np.object_]:
    # Unoptimised, the graph keeps the names of chunks that are already on the workers.
    return array.to_delayed(optimize_graph=False)


def _spans(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]


def _within(places: Integers, span: slice) -> Integers:
    """Return those of some sorted places that lie in a span, counted from its start."""
    first, last = places.searchsorted([span.start, span.stop])
    return places[first:last] - span.start


def _picking(rows: Integers | None, columns: Integers | None, down: slice, across: slice) -> Any:
    """Return what takes some sorted rows and columns from a block, or None if it has none."""
    own = None if rows is None else _within(rows, down)
    places = None if columns is None else _within(columns, across)
    is_needed = all(each is None or len(each) for each in (own, places))
    return partial(_part_of, rows=own, columns=places) if is_needed else None


# The rest runs on the workers.


def _on_checked(function: Callable[[Matrix], Any], block: Any) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):
        return function(check_matrix(block, by_rows=True))


def _rows_of(
    function: Callable[..., Any],
    tail: tuple[int, ...],
    dtype: Any,
    part: Any,
    keywords: dict[str, Any],
) -> Any:
    if part.shape[0] == 0:
        return np.empty((0, *tail), dtype)
    return np.asarray(function(part, **keywords), dtype)


def _values(dtype: Any, frame: Any) -> Matrix:
    return check_matrix(frame).astype(dtype, copy=False) if len(frame) else np.empty(frame.shape)


def _part_of(block: Matrix, rows: Integers | None, columns: Integers | None) -> Matrix:
    if rows is not None and len(rows) < block.shape[0]:
        block = block[rows]
    return block if columns is None else block[:, columns]


def _times(block: Matrix, weights: Any) -> NDArray[Any]:
    return block @ (weights.toarray() if sparse.issparse(weights) else weights)


def _product(one: Matrix, other: Matrix) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        product = one @ other.T
    return (product.toarray() if sparse.issparse(product) else product).astype(np.float64)


def _same(value: Any) -> Any:
    return value


def _first(one: Any, _: Any) -> Any:
    return one
