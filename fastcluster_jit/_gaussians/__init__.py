"""Gaussian components: their covariances, densities, moments and priors."""
