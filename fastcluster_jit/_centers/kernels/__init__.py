"""The compiled loops of `_centers`."""
