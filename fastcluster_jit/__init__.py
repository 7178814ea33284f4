"""Fast, exact k-means, k-means++ and Gaussian mixtures on the CPU."""

# threadpoolctl must know of this library before a limit is set, so that import is not put off.
from . import _thread_limit as _thread_limit

# Numba and scikit-learn are slow to import, so each name is loaded when it is first used.
lazy from . import plot as plot
lazy from . import reference as reference
lazy from ._estimators.gaussians import MixtureStep
lazy from ._estimators.kmeans import KMeansStep
lazy from ._evaluation.description import Description
lazy from ._functions import (
    assign,
    guess_k,
    k_means_batch,
    kmeans_plusplus,
    responsibilities,
    silhouette_samples,
    silhouette_score,
)
lazy from ._io.files import scan
lazy from ._io.streams import Stream, from_chunks
lazy from ._scikit_learn import (
    BayesianGaussianMixture,
    BisectingKMeans,
    GaussianMixture,
    KMeans,
    KMedoids,
    KModes,
    KPrototypes,
    MiniBatchKMeans,
    k_means,
    load,
)
lazy from ._selection import Selection, select_k
lazy from ._warmup import warmup

__version__ = "0.2.0"

__all__ = [
    "BayesianGaussianMixture",
    "BisectingKMeans",
    "Description",
    "GaussianMixture",
    "KMeans",
    "KMeansStep",
    "KMedoids",
    "KModes",
    "KPrototypes",
    "MiniBatchKMeans",
    "MixtureStep",
    "Selection",
    "Stream",
    "assign",
    "from_chunks",
    "guess_k",
    "k_means",
    "k_means_batch",
    "kmeans_plusplus",
    "load",
    "responsibilities",
    "scan",
    "select_k",
    "silhouette_samples",
    "silhouette_score",
    "warmup",
]
