"""The scikit-learn classes. Nothing outside this package imports scikit-learn."""
