"""Fast, exact k-means, k-means++ and Gaussian mixtures on the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._estimators.kmeans import KMeans, KMeansStep
    from ._estimators.minibatch import MiniBatchKMeans
    from ._estimators.mixture import GaussianMixture, MixtureStep
    from ._estimators.selection import Selection, select_k
    from ._functions import assign, guess_k, kmeans_plusplus, responsibilities, silhouette_samples, silhouette_score
    from ._sources.files import scan
    from ._sources.streams import Stream, from_chunks
    from ._warmup import warmup

__version__ = "0.1.0"

__all__ = [
    "GaussianMixture",
    "KMeans",
    "KMeansStep",
    "MiniBatchKMeans",
    "MixtureStep",
    "Selection",
    "Stream",
    "assign",
    "from_chunks",
    "guess_k",
    "kmeans_plusplus",
    "responsibilities",
    "scan",
    "select_k",
    "silhouette_samples",
    "silhouette_score",
    "warmup",
]

# Numba and scikit-learn are slow to import, so each name is loaded when it is first used.
_HOMES = {
    "._estimators.kmeans": ("KMeans", "KMeansStep"),
    "._estimators.mixture": ("GaussianMixture", "MixtureStep"),
    "._functions": (
        "assign",
        "guess_k",
        "kmeans_plusplus",
        "responsibilities",
        "silhouette_samples",
        "silhouette_score",
    ),
    "._estimators.selection": ("Selection", "select_k"),
    "._estimators.minibatch": ("MiniBatchKMeans",),
    "._sources.files": ("scan",),
    "._sources.streams": ("Stream", "from_chunks"),
    "._warmup": ("warmup",),
}


def __getattr__(name: str) -> Any:
    if name == "reference":
        return import_module(".reference", __name__)
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(module, __name__), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
