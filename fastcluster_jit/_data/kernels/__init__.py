"""The compiled loops of `_data`."""
