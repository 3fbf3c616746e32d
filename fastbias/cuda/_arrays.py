"""View a CuPy array or a CUDA tensor in a form that the kernels can read, without a copy."""

import sys
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np

from .._utils.device import is_on_gpu


@dataclass(frozen=True)
class DeviceMatrix:
    """`kind` names the element type. `values` holds bfloat16, which CuPy 13 lacks, as int16."""

    values: Any
    kind: str

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def is_half(self) -> bool:
        return self.values.itemsize == 2

    def floats(self, rows: slice) -> Any:
        """Return some rows in a floating-point dtype that CuPy can compute with."""
        return _decoded(self.values[rows], self.kind)


def as_matrix(array: Any, name: str) -> DeviceMatrix:
    """Validate a matrix on a GPU. Integers and booleans become float64, as on the CPU."""
    if not is_on_gpu(array):
        raise TypeError(
            f"{name} must be a CuPy array or a CUDA tensor, got {type(array).__name__}."
        )
    if len(array.shape) != 2 or 0 in array.shape:
        raise ValueError(
            f"{name} must be 2-D, with at least 1 sample and 1 feature, got {tuple(array.shape)}."
        )
    kind, values = dtype_name(array), as_cupy(array)
    if kind in ("float16", "bfloat16", "float32", "float64"):
        return DeviceMatrix(values, kind)
    if values.dtype.kind not in "biu":
        raise ValueError(f"{name} must hold real numbers, got dtype {kind}.")
    with values.device:
        return DeviceMatrix(values.astype(np.float64), "float64")


def as_cupy(array: Any) -> Any:
    """Return a CuPy view. DLPack makes CuPy's stream wait for the one that filled the array."""
    if _is_tensor(array):
        torch, tensor = sys.modules["torch"], array.detach()
        # PyTorch exports only from its current device.
        with torch.cuda.device_of(tensor):
            return cupy.from_dlpack(
                tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor
            )
    values = array if isinstance(array, cupy.ndarray) else cupy.from_dlpack(array)
    return values.view(np.int16) if values.dtype.name == "bfloat16" else values


def to_numpy(array: Any) -> Any:
    values = as_cupy(array)
    with values.device:
        return _decoded(values, dtype_name(array)).get()


def hand_back(result: Any, *inputs: Any) -> None:
    """Make PyTorch's stream wait for `result`, so that it cannot reuse an input's memory early."""
    if any(map(_is_tensor, inputs)):
        sys.modules["torch"].from_dlpack(result)


def _is_tensor(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def dtype_name(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.")


def _decoded(values: Any, kind: str) -> Any:
    """A bfloat16 is the top half of a float32."""
    return (values.astype(np.int32) << 16).view(np.float32) if kind == "bfloat16" else values
