"""cupy.RawKernel, with g++ for NVRTC and cuda.hpp for the GPU."""

import ctypes
import os
import re
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

HEADER = Path(__file__).with_name("cuda.hpp")
# Fortified builds refuse to jump between stacks. A GPU faults on a misaligned load; x86 does not.
FLAGS = "-std=c++20 -O1 -shared -fPIC -ffp-contract=off -U_FORTIFY_SOURCE"
CHECKS = "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error"


@cache
def build(code):
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__ void (\w+)", code))
    flags = shlex.split(f"{FLAGS} {CHECKS} {os.environ.get('CXXFLAGS', '')}")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "kernels.so"
        command = ["g++", *flags, "-include", HEADER, "-x", "c++", "-", "-o", library]
        subprocess.run(command, input=code + exports, text=True, check=True)
        return ctypes.CDLL(str(library))


class RawKernel:
    backwards = False

    def __init__(self, code, name, options=()):
        self.function = getattr(build(code), f"launch_{name}")
        self.function.restype = ctypes.c_char_p

    def __call__(self, grid, block, args):
        (size,), (x, y) = block, (*grid, 1)[:2]
        assert 0 < x < 2**31 and 0 < y < 2**16 and 0 < size <= 1024 and size % 32 == 0
        kinds, values = zip(*map(_by_value, args), strict=True)
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        failure = self.function(x, y, size, pointers, "".join(kinds).encode(), self.backwards)
        if failure:
            raise RuntimeError(failure.decode())


def _by_value(argument):
    if isinstance(argument, np.int64):
        return "i", ctypes.c_int64(argument)
    if isinstance(argument, np.float64):
        return "f", ctypes.c_double(argument)
    # None is refused: CuPy 13 would give the driver a null argument, not a null pointer.
    return "p", ctypes.c_void_p(argument.data.ptr)
