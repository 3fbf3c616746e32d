"""A Dask array: products with it, a pass each, and no scheduling of our own.

Each block is a local matrix, so the kernels are the same. Tasks keep their recipes, so Dask
rebuilds whatever a dead worker held. Dask is imported only by whoever has such an array.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from operator import add, attrgetter, methodcaller
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._runtime.aliases import Float32Array, Floats, Integers
from .._runtime.memory import aligned_zeros, require_memory, size_in_words
from .design import Design, LocalDesign
from .interface import COMPARED_COLUMNS, FLOATS, SMALL_BYTES, LocalMatrix, Matrix, local_matrix
from .moments import Moments, Weighed, joined
from .sparse import SparseMatrix, as_dense

# Given a block's rows and columns, return what to do with it, or None if nothing.
Work: TypeAlias = Callable[[slice, slice], Callable[[LocalMatrix], Any] | None]

_BLOCK_BYTES = 64 << 20  # of the blocks that we cut
_GRAM_TILE = 2048  # rows; a product of two tiles then fits a block
_FAN_IN = 4


def task(function: Callable[..., Any], *inputs: Any) -> Any:
    """Delay a call. What is bound into `function` could not draw a chunk to another worker."""
    import dask

    return dask.delayed(function, pure=False)(*inputs)


def one_pass(results: Sequence[Any]) -> Any:
    import dask

    with _large_graphs():
        return dask.compute(*results)


def folded(parts: list[Any], combine: Callable[[Any, Any], Any] = add) -> Any:
    """Combine delayed results in a tree, so that few are held at a time."""
    while len(parts) > 1:
        runs = (parts[first : first + _FAN_IN] for first in range(0, len(parts), _FAN_IN))
        parts = [task(partial(reduce, combine), run) for run in runs]
    return parts[0]


class DaskMatrix(Matrix):
    """The chunks of `array` have known sizes, and give their rows in the same order every time."""

    def __init__(self, array: Any, header: Any = None, progress: Any = None) -> None:
        self.array = array
        self.shape = array.shape
        self.dtype = array.dtype if array.dtype in FLOATS else FLOATS[0]
        self.is_sparse = SparseMatrix.takes(array._meta)
        self._header = header
        self._progress = progress

    @property
    def header(self) -> Any:
        return super().header if self._header is None else self._header

    @cached_property
    def n_stored(self) -> int:
        if not self.is_sparse:
            return super().n_stored
        return sum(self.down(lambda *_: attrgetter("n_stored")))

    def compute(self, results: Sequence[Any]) -> Any:
        """Make one pass, and count it."""
        from .._runtime.progress import progress_bar

        if self._progress is None:
            self._progress = progress_bar("passes over X", "pass")
        found = one_pass(results)
        self._progress.update()
        return found

    def local(
        self, job: str = "This call", advice: str = "Give it a sample of the rows."
    ) -> LocalMatrix:
        refuse_large(self.nbytes, job, advice)
        return super().local()

    def gather(self, rows: Integers | None, columns: Integers | None = None) -> LocalMatrix:
        ordered, back = (None, None) if rows is None else np.unique(rows, return_inverse=True)
        blocks = self._each_block(partial(_picking, ordered, columns))
        grid = [[part for part in line if part is not None] for line in blocks]
        lines = list(self.compute([line for line in grid if line]))
        joined = sparse.block_array(lines, format="csr") if self.is_sparse else np.block(lines)
        is_ordered = rows is None or np.array_equal(rows, ordered)  # type: ignore[arg-type]
        return local_matrix(joined).gather(None if is_ordered else back).by_rows()

    def take(self, rows: Integers | None, columns: Integers | None = None) -> Self:
        chosen = [
            np.arange(n) if c is None else c
            for c, n in zip((rows, columns), self.shape, strict=True)
        ]
        chunks = tuple(
            tuple(len(places_within(places, span)) for span in chunk_spans(sizes))
            for places, sizes in zip(chosen, self.array.chunks, strict=True)
        )
        return self.mapped(partial(_picking, rows, columns), chunks)

    def summarise(
        self, rows: Integers, columns: Integers, summary: Callable[[NDArray[Any]], Floats]
    ) -> Floats:
        sample = self.take(rows, columns).array
        width = min(_other_side(len(rows), self.dtype), sample.chunksize[1])
        strips = self._like(_rechunked(sample, (-1, width)))
        return np.concatenate(strips.down(lambda *_: partial(_summarised, summary)))

    def comparable(self) -> LocalMatrix | None:
        n_rows, n_columns = self.shape
        if n_rows > n_columns:  # even a few columns of so many rows would be much of X
            return None
        if not self.is_sparse:
            return super().comparable()
        step = 1 + self.n_stored // (COMPARED_COLUMNS[1] * n_rows)
        return self.gather(None, np.arange(0, n_columns, step))

    def matmul(self, weights: Any) -> NDArray[Any]:
        weights = as_dense(weights)
        return self.across(lambda _, columns: methodcaller("matmul", weights[columns]))

    def combine_rows(self, factors: Floats, n_jobs: int | None = None) -> Floats:
        return np.hstack(
            self.down(lambda rows, _: methodcaller("combine_rows", factors[:, rows], 1))
        )

    def gram(self, n_jobs: int | None = None) -> Floats:
        return self._gram

    @cached_property
    def _gram(self) -> Floats:
        """Every fit on these rows shares it."""
        return self.gram_of(None)

    def moments(self, weights: Floats | None = None, n_jobs: int | None = None) -> Moments:
        by_row = np.ones(self.shape[0]) if weights is None else weights

        def work(rows: slice, columns: slice) -> Any:
            own = by_row[rows]
            return partial(_block_moments, own, columns.start) if own.any() else None

        strips = [moments for _, moments in self.down(work, joined)]
        return Moments(*map(np.concatenate, zip(*strips, strict=True)))

    def standardised(self, rows: Integers, moments: Moments, n_jobs: int | None) -> Design:
        X = self if len(rows) == self.shape[0] else self.take(rows)
        return DaskDesign(X, np.arange(len(rows)), moments, n_jobs)

    def min(self) -> float:
        return float(min(self.down(lambda *_: methodcaller("min"), min)))

    def compressed(self, n_values: int) -> Self:
        return self if self.is_sparse else self.mapped(lambda *_: _compressed, is_sparse=True)

    def divided(self, lengths: Floats) -> Self:
        def work(rows: slice, columns: slice) -> Any:
            return partial(_divided, lengths[rows], columns.stop == self.shape[1])

        heights, widths = self.array.chunks
        return self.mapped(work, (heights, (*widths[:-1], widths[-1] + 1)), is_sparse=True)

    def check_finite(self, first_column: int = 0) -> None:
        self.down(lambda _, columns: methodcaller("check_finite", columns.start), _first)

    def across(self, work: Work) -> NDArray[Any]:
        """Add up the blocks' results for each run of rows, and stack those."""
        lines = [[part for part in line if part is not None] for line in self._each_block(work)]
        return np.concatenate(self.compute([folded(line) for line in lines if line]))

    def down(self, work: Work, combine: Callable[[Any, Any], Any] = add) -> Sequence[Any]:
        """Combine the blocks' results for each run of columns."""
        lines = [[part for part in line if part is not None] for line in self._each_block(work).T]
        return self.compute([folded(line, combine) for line in lines if line])

    def gram_of(self, work: Work | None) -> Floats:
        """Return Z Zᵀ, where `work` makes each dense block of Z from that of X."""
        n_rows = self.shape[0]
        require_memory(16 * n_rows**2, "The Gram matrix")
        height = -(-n_rows // -(-n_rows // _GRAM_TILE))
        width = _other_side(height, self.dtype)
        widths = self.array.chunks[1]
        # Strips of about the right size are left as they are, which spares a shuffle.
        is_right = width / 4 <= max(widths) <= 2 * width or (self.is_sparse and work is None)
        strips = self._like(_rechunked(self.array, (height, widths if is_right else width)))
        blocks = strips._each_block(work or (lambda *_: methodcaller("floats")))
        spans = [span for span in chunk_spans(strips.array.chunks[0]) if span.stop > span.start]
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

    def mapped(self, work: Work, chunks: Any = None, *, is_sparse: bool = False) -> Self:
        """Return the matrix that `work` makes of the blocks. Nothing is computed."""
        import dask.array as da
        from dask.base import tokenize
        from dask.highlevelgraph import HighLevelGraph

        chunks = chunks or self.array.chunks
        is_sparse = is_sparse or self.is_sparse
        meta = (sparse.csr_array if is_sparse else np.asarray)(np.empty((0, 0), self.dtype))
        blocks = self._each_block(work, shapes=chunks)
        kept = [[place for place, size in enumerate(sizes) if size] for sizes in chunks]
        parts: Any = blocks[np.ix_(*kept)]
        name = f"fastbias-{tokenize([part.key for part in parts.flat])}"
        layer: Any = {(name, *place): parts[place].key for place in np.ndindex(parts.shape)}
        graph = HighLevelGraph.from_collections(name, layer, list(parts.flat))
        sizes = tuple(tuple(size for size in sizes if size) for sizes in chunks)
        return self._like(da.Array(graph, name, sizes, meta=meta))

    def _like(self, array: Any) -> Self:
        return type(self)(array, progress=self._progress)

    def _each_block(self, work: Work, shapes: Any = None) -> NDArray[np.object_]:
        """Return a task for each block, unless it or its result, of `shapes`, is empty."""
        blocks = chunks_of(self.array)
        spans = [chunk_spans(sizes) for sizes in self.array.chunks]
        shapes = shapes or self.array.chunks
        for i, j in np.ndindex(blocks.shape):
            function = work(spans[0][i], spans[1][j]) if shapes[0][i] and shapes[1][j] else None
            blocks[i, j] = function and task(partial(_on_checked, function), blocks[i, j])
        return blocks


class DaskDesign(Design):
    """The solvers' products, a pass each. X has only the design's rows."""

    def multiply(self, by_row: Float32Array, by_column: Float32Array, transposed: bool) -> None:
        if transposed:
            by_column += self._down(_transposed_product, by_row)
        else:
            by_row[:] = self._across(_design_product, by_column)

    def correlate(self, vectors: NDArray[Any]) -> Float32Array:
        return self._down(_correlations, vectors.T).T

    def row_squares(self, variances: Floats) -> Floats:
        return self._across(LocalDesign.row_squares, variances)

    def gram(self, factors: Floats) -> Floats:
        def work(_: slice, columns: slice) -> Any:
            scale = (self.scale[columns] * factors[columns]).astype(np.float32)
            return partial(_standardised, mean=self.moments.mean[columns], scale=scale)

        return self.X.gram_of(work)

    def _across(self, function: Callable[..., Any], by_column: NDArray[Any]) -> NDArray[Any]:
        return self.X.across(lambda _, columns: self._task(function, columns, by_column[columns]))

    def _down(self, function: Callable[..., Any], by_row: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate(
            self.X.down(lambda rows, columns: self._task(function, columns, by_row[rows]))
        )

    def _task(self, function: Callable[..., Any], columns: slice, argument: Any) -> Any:
        return partial(_on_design, function, self.moments.take(columns), argument)


def refuse_large(n_bytes: int, job: str, advice: str) -> None:
    """Refuse to gather so much for a job that cannot be done chunk by chunk."""
    if n_bytes > SMALL_BYTES:
        raise ValueError(
            f"{job} cannot run on Dask chunk by chunk, and X is too large to gather unasked: "
            f"{size_in_words(n_bytes)}. {advice} If X fits in memory, pass X.compute()."
        )


def whole_rows(array: Any) -> Any:
    """Return the array in chunks of whole rows, which are cut smaller if they must be joined."""
    if array.numblocks[1] == 1:
        return array
    height = _other_side(array.shape[1], array.dtype)
    is_short = SparseMatrix.takes(array._meta) or not max(array.chunks[0]) > height
    return _rechunked(array, (array.chunks[0] if is_short else height, -1))


def kept_parts(X: DaskMatrix, labels: Callable[[slice], Any]) -> list[tuple[Any, Any]]:
    """Return each run of whole rows with its `labels`, which stay on the workers."""
    import dask

    array = whole_rows(X.array)
    runs = [
        (part, s)
        for part, s in zip(chunks_of(array)[:, 0], chunk_spans(array.chunks[0]), strict=True)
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


def _other_side(side: int, dtype: np.dtype[Any]) -> int:
    """Return the width of a block that we cut, given its height, or the reverse."""
    return max(_BLOCK_BYTES // (side * dtype.itemsize), 1)


def _rechunked(array: Any, chunks: Any) -> Any:
    # Dask's other way takes only dense blocks, and holds more than small workers can spill.
    return array.rechunk(chunks, method="tasks")


def chunks_of(array: Any) -> NDArray[np.object_]:
    # Unoptimised, the graph keeps the names of chunks that are already on the workers.
    return array.to_delayed(optimize_graph=False)


def chunk_spans(sizes: Sequence[int]) -> list[slice]:
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]


def places_within(places: Integers, span: slice) -> Integers:
    """Return those of some sorted places that lie in a span, counted from its start."""
    first, last = places.searchsorted([span.start, span.stop])
    return places[first:last] - span.start


def _picking(rows: Integers | None, columns: Integers | None, down: slice, across: slice) -> Any:
    """Return what takes some sorted rows and columns from a block, or None if it has none."""
    own = None if rows is None else places_within(rows, down)
    places = None if columns is None else places_within(columns, across)
    is_needed = all(each is None or len(each) for each in (own, places))
    return partial(_part_of, rows=own, columns=places) if is_needed else None


# The rest runs on the workers.


def _on_checked(function: Callable[[LocalMatrix], Any], block: Any) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):
        return function(local_matrix(block).by_rows())


def _part_of(block: LocalMatrix, rows: Integers | None, columns: Integers | None) -> Any:
    return block.gather(
        None if rows is None or len(rows) == block.shape[0] else rows, columns
    ).values


def _summarised(summary: Callable[[NDArray[Any]], Floats], block: LocalMatrix) -> Floats:
    return summary(block.toarray())


def _product(one: Any, other: Any) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return as_dense(one @ other.T).astype(np.float64)


def _block_moments(weights: Floats, first_column: int, block: LocalMatrix) -> Weighed:
    try:
        return float(weights.sum()), block.moments(weights, 1)
    except ValueError:
        block.check_finite(first_column)
        raise


def _compressed(block: LocalMatrix) -> Any:
    return block.compressed(0).local().values


def _divided(lengths: Floats, is_last: bool, block: LocalMatrix) -> Any:
    values = block.divided(lengths).local().values
    return values if is_last else values[:, :-1]


def _on_design(
    function: Callable[..., Any], moments: Moments, argument: Any, block: LocalMatrix
) -> Any:
    return function(block.standardised(np.arange(block.shape[0]), moments, 1), argument)


def _design_product(design: Design, by_column: Float32Array) -> Float32Array:
    by_row = aligned_zeros((design.shape[0], by_column.shape[1]), np.float32)
    design.multiply(by_row, _aligned(by_column), False)
    return by_row


def _transposed_product(design: Design, by_row: Float32Array) -> Float32Array:
    by_column = aligned_zeros((design.shape[1], by_row.shape[1]), np.float32)
    design.multiply(_aligned(by_row), by_column, True)
    return by_column


def _correlations(design: Design, by_row: NDArray[Any]) -> Float32Array:
    return design.correlate(by_row.T).T


def _aligned(table: Float32Array) -> Float32Array:
    copy = aligned_zeros(table.shape, np.float32)
    copy[:] = table
    return copy


def _standardised(block: LocalMatrix, mean: Floats, scale: Float32Array) -> Float32Array:
    centred = np.subtract(block.toarray(), mean, out=np.empty(block.shape, np.float32))
    centred *= scale
    return centred


def _same(value: Any) -> Any:
    return value


def _first(one: Any, _: Any) -> Any:
    return one
