"""Compiled from src_ext/. The kernels trust their input: callers validate it."""
