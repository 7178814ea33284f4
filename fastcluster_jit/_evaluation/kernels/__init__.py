"""The compiled loops of `_evaluation`."""
