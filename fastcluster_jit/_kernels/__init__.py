"""Numba kernels. Nothing outside this package imports Numba."""
