"""The compiled loops of `_kmeans`."""
