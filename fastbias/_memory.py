"""Allocate for the kernels, and refuse work that cannot fit in memory before it starts."""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Asking the system takes longer than a job this small.
_ALWAYS_FITS = 32 << 20
_CGROUP = Path("/sys/fs/cgroup")


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return an array that starts on a cache line, so that no vector straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, dtype=np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


def available_bytes() -> int:
    """Return what this process may still allocate, under its own and its container's limits."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            limit = process.rlimit(kind)[0]
            if limit != psutil.RLIM_INFINITY:
                room.append(limit - taken)
        for path in (_CGROUP / "memory.max", _CGROUP / "memory/memory.limit_in_bytes"):
            if path.exists() and (text := path.read_text().strip()).isdigit():
                # Pages of mapped files can be dropped, so they do not count.
                room.append(int(text) - (used.rss - used.shared))
    return max(min(room), 0)


def fits_in_memory(n_bytes: int) -> bool:
    return n_bytes <= _ALWAYS_FITS or n_bytes <= available_bytes()


def require_memory(n_bytes: int, purpose: str) -> None:
    """Raise a MemoryError that gives the size, unless `n_bytes` are available."""
    if not fits_in_memory(n_bytes):
        raise MemoryError(
            f"{purpose} needs {_size(n_bytes)} of memory, "
            f"but only {_size(available_bytes())} is available."
        )


def _size(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
