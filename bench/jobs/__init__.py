"""Whole jobs that have specialist rivals."""
