"""Compile the .cu sources with NVRTC, through CuPy, and launch their kernels."""

from functools import cache
from importlib.resources import files
from typing import Any

import cupy
import numpy as np

WARP = 32
BLOCK = 128
# A fused multiply-add rounds once where the CPU rounds twice.
OPTIONS = ("--std=c++17", "--fmad=false")


def source(file: str, **macros: Any) -> str:
    """Return a file's code, whole: CuPy's cache would not notice a change in an included file."""
    lines = [f"#define {name} {value}" for name, value in {"BLOCK": BLOCK, **macros}.items()]
    texts = [(files(__package__) / name).read_text("ascii") for name in ("values.cuh", file)]
    return "\n".join(lines + texts)


@cache
def kernel(file: str, name: str, **macros: Any) -> Any:
    return cupy.RawKernel(source(file, **macros), name, options=OPTIONS)


def launch(function: Any, grid: tuple[int, ...], *arguments: Any) -> None:
    """Run a kernel in blocks of BLOCK threads. An int goes as an int64, a float as a double."""
    typed = (
        np.int64(item)
        if isinstance(item, int)
        else np.float64(item)
        if isinstance(item, float)
        else item
        for item in arguments
    )
    function(grid, (BLOCK,), tuple(typed))


def ceil_div(total: int, size: int) -> int:
    return -(-total // size)
