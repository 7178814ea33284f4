"""A whole k-means fit: its settings, starts and local searches."""
