"""Vector registers as small matrices, from which kernels are written."""
