"""These tests run on the CPU shim, or with FASTBIAS_TEST_GPU=1 on real CuPy and a real GPU."""

import os
import shutil
import sys

import pytest

import fastbias._search

REAL_GPU = os.environ.get("FASTBIAS_TEST_GPU") == "1"


@pytest.fixture(scope="module")
def cupy():
    if REAL_GPU:
        import cupy

        yield cupy
        return
    torch = pytest.importorskip("torch")
    if not shutil.which("g++"):
        pytest.skip("the CUDA shim needs g++")
    from .shim import cupy

    with pytest.MonkeyPatch.context() as patch:
        forget_cuda()
        patch.setitem(sys.modules, "cupy", cupy)
        patch.setattr(torch, "from_dlpack", lambda array: None)  # the shim has no streams to order
        yield cupy
        forget_cuda()


def forget_cuda():
    vars(fastbias).pop("cuda", None)
    vars(fastbias._search).pop("gpu", None)
    for name in list(sys.modules):
        if name.startswith(("fastbias.cuda", "fastbias._search.gpu")):
            del sys.modules[name]


@pytest.fixture
def shim(cupy):
    """The stand-in for CuPy, with its traffic counters at zero."""
    if REAL_GPU:
        pytest.skip("looks inside the shim")
    cupy.traffic.to_host = cupy.traffic.largest_allocation = 0
    return cupy


@pytest.fixture(params=["forwards", "backwards"])
def either_order(request, cupy, monkeypatch):
    """Have the shim run blocks, warps and threads in each order, to expose races."""
    if not REAL_GPU:
        monkeypatch.setattr(cupy.RawKernel, "backwards", request.param == "backwards")


@pytest.fixture
def to_cuda(cupy):
    """Return a function that moves a tensor or a model to the GPU."""
    if REAL_GPU:
        return lambda item: item.cuda()
    import torch

    from .shim.tensor import CudaTensor

    return lambda item: item.as_subclass(CudaTensor) if isinstance(item, torch.Tensor) else item
