"""k-medoids: centres that are rows of the data."""
