"""Costs from rows to centres, with no pruning."""
