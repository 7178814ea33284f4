"""Runs the tests that ship inside scikit-learn, with fastcluster_jit in place of its k-means and mixtures."""
