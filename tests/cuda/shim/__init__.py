"""Run the .cu sources and their host code on the CPU: stand-ins for CUDA, CuPy and CUDA tensors."""
