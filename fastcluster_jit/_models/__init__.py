"""Metrics, covariance types and the statistics that passes gather."""
