"""A CPU tensor that says it is on a GPU, as does everything computed from it."""

import torch

from .cupy import traffic


class CudaTensor(torch.Tensor):
    is_cuda = True

    def __dlpack_device__(self):
        return 2, 0

    def cpu(self):
        traffic.to_host += self.nbytes
        return self.as_subclass(torch.Tensor).clone()

    def numpy(self):
        raise TypeError("can't convert cuda:0 device type tensor to numpy.")


class RocmTensor(CudaTensor):
    """On an AMD GPU `is_cuda` is true too, and only DLPack tells the difference."""

    def __dlpack_device__(self):
        return 10, 0
