"""Compile the kernels. The rest of the build is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCES = Path("src_ext")
FOLDERS = [str(path) for path in sorted(SOURCES.iterdir()) if path.is_dir()]
SHARED = [str(path) for path in sorted(SOURCES.glob("*/*")) if path.suffix in (".h", ".pxd")]
# Without contraction every instruction set rounds alike, so results do not depend on the CPU.
FLAGS = ["-O3", "-g0", "-ffp-contract=off"]
SANITIZE = (
    ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-wrapv"]
    if os.environ.get("FASTBIAS_SANITIZE")
    else []
)

# Cython's memoryview code is most of a module. Compiling it once halves the build.
UTILITY = SOURCES / "_cyutility.c"

extensions = [
    Extension(
        f"fastbias._kernels.{source.stem}",
        [str(source)],
        include_dirs=FOLDERS,
        depends=[*SHARED, "setup.py"],
        extra_compile_args=FLAGS + SANITIZE,
        extra_link_args=SANITIZE,
    )
    for source in [UTILITY, *sorted(SOURCES.glob("*/*.pyx"))]
]

setup(
    ext_modules=cythonize(
        extensions,
        include_path=FOLDERS,
        shared_utility_qualified_name=f"fastbias._kernels.{UTILITY.stem}",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
