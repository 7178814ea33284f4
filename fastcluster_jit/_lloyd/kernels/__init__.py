"""The compiled loops of `_lloyd`."""
