from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

PANEL_PITCH: int
ROW_MULTIPLE: int

def add_gram(X: _Array, panel: _Array, gram: _Array, isa: int) -> None: ...
def row_dots(X: _Array, w: _Array, out: _Array, isa: int) -> None: ...
def add_rows(X: _Array, shares: _Array, out: _Array) -> None: ...
