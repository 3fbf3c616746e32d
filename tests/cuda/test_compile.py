"""NVRTC, the compiler that CuPy calls, builds every kernel. It needs no GPU and no driver."""

import ctypes
import re
from importlib import metadata

import pytest

KINDS = ["float16", "bfloat16", "float32", "float64"]
VARIANTS = [("accumulate.cu", {"WIDTH": width}) for width in (1, 4)]
VARIANTS += [("search.cu", {})]


@pytest.fixture(scope="module")
def nvrtc():
    try:
        paths = [file.locate() for file in metadata.files("nvidia-cuda-nvrtc")]
    except metadata.PackageNotFoundError:
        pytest.skip("needs NVRTC: pip install nvidia-cuda-nvrtc")
    for name in ("libnvrtc-builtins.so", "libnvrtc.so"):
        library = ctypes.CDLL(str(next(path for path in paths if path.name.startswith(name))))
    return library


def compile_for(nvrtc, architecture, file, **macros):
    """Return the PTX and the log. Naming a real architecture runs the assembler too."""
    from fastbias.cuda._launch import OPTIONS, source

    program, code = ctypes.c_void_p(), source(file, **macros).encode()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), code, file.encode(), 0, None, None) == 0
    # CuPy adds -ftz=true to every compilation. A result from NVRTC's cache would have no log.
    options = [*OPTIONS, "-ftz=true", "--no-cache", f"-arch={architecture}", "--ptxas-options=-v"]
    encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    status = nvrtc.nvrtcCompileProgram(program, len(options), encoded)

    def fetch(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    log, ptx = fetch("ProgramLog"), fetch("PTX")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log
    return ptx, log


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("file", "macros"), VARIANTS)
def test_kernels_compile_to_exact_arithmetic(cupy, nvrtc, file, macros, kind, architecture):
    from fastbias._search.gpu_sums import SIZES

    ptx, log = compile_for(nvrtc, architecture, file, VALUE=kind, **SIZES, **macros)
    assert "warning" not in log
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}
    assert ".ftz" not in ptx
    assert not re.search(r"\b(atom|red)\.\S*f(32|64)", ptx)
    if file == "search.cu":
        assert len(re.findall(r"\.entry", ptx)) == 5
        # The assembler may still fuse an add and a multiply that name no rounding mode.
        assert not re.search(r"\b(fma\.rn|mad\.rn|add|mul)\.f64", ptx)


@pytest.mark.parametrize("kind", KINDS)
def test_the_accumulator_reads_four_values_in_one_or_two_loads(cupy, nvrtc, kind):
    ptx, _ = compile_for(nvrtc, "sm_90", "accumulate.cu", VALUE=kind, WIDTH=4)
    assert len(re.findall(r"ld\.global\.nc\.v[24]", ptx)) >= 8
