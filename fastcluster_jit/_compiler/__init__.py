"""The Numba pipeline for kernel code: from a function and its argument types to machine code."""
