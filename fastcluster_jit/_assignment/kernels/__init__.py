"""The compiled loops of `_assignment`."""
