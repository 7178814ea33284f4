"""The library's algorithms in plain float64 NumPy: slow, short, and sharing no code with the engine.

The tests hold every kernel to these. They do not check their input.
"""

from .kmeans import KMeansResult, assign, costs, distances, kmeans, kmeans_plusplus, silhouette_samples, weighted_median
from .mixture import MixtureResult, gaussian_mixture, responsibilities
from .variants import assign_within_limits, kmedoids, kprototypes

__all__ = [
    "KMeansResult",
    "MixtureResult",
    "assign",
    "assign_within_limits",
    "costs",
    "distances",
    "gaussian_mixture",
    "kmeans",
    "kmeans_plusplus",
    "kmedoids",
    "kprototypes",
    "responsibilities",
    "silhouette_samples",
    "weighted_median",
]
