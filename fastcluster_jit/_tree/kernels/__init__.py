"""The compiled loops of `_tree`."""
