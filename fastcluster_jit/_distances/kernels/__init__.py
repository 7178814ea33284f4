"""The compiled loops of `_distances`."""
