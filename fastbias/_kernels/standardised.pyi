from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

PANEL_WIDTH: int
PANEL_PITCH: int
LARGEST_VALUE: int
ROW_MULTIPLE: int

def tally_dense(X: _Array, origin: _Array, cells: _Array, sums: _Array, isa: int) -> None: ...
def tally_sparse(
    data: _Array, indices: _Array, indptr: _Array, origin: _Array, cells: _Array, sums: _Array
) -> None: ...
def add_gram(
    X: _Array, centre: _Array, scale: _Array, panel: _Array, gram: _Array, isa: int
) -> None: ...
def add_rows(
    X: _Array, centre: _Array, scale: _Array, shares: _Array, out: _Array, isa: int
) -> None: ...
