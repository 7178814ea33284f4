"""Users' input, checked and turned into the rows that kernels read."""
