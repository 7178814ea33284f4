"""The compiled loops of `_batch`."""
