"""Scores that compare clusterings."""
