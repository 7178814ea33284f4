"""The compiled loops of `_medoids`."""
