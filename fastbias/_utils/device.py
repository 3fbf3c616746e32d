"""Recognise arrays that live on a GPU, without importing CuPy or PyTorch."""

from typing import Any

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13


def is_on_gpu(array: Any) -> bool:
    locate = getattr(array, "__dlpack_device__", None)
    return locate is not None and locate()[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)
