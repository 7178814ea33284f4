"""Bisecting k-means, and the tree that it leaves."""
