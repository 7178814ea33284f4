"""Rows beyond memory, from files, streams and Dask, and the files of saved models."""
