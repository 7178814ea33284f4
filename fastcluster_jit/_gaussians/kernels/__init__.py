"""The compiled loops of `_gaussians`."""
