"""Fast, exact k-means, k-means++ and Gaussian mixtures on the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._estimators.bayesian import BayesianGaussianMixture as BayesianGaussianMixture
    from ._estimators.bisecting import BisectingKMeans as BisectingKMeans
    from ._estimators.gaussians import MixtureStep as MixtureStep
    from ._estimators.kmeans import KMeans as KMeans
    from ._estimators.kmeans import KMeansStep as KMeansStep
    from ._estimators.kmeans import k_means as k_means
    from ._estimators.loading import load as load
    from ._estimators.minibatch import MiniBatchKMeans as MiniBatchKMeans
    from ._estimators.mixture import GaussianMixture as GaussianMixture
    from ._estimators.selection import Selection as Selection
    from ._estimators.selection import select_k as select_k
    from ._functions import assign as assign
    from ._functions import guess_k as guess_k
    from ._functions import kmeans_plusplus as kmeans_plusplus
    from ._functions import responsibilities as responsibilities
    from ._functions import silhouette_samples as silhouette_samples
    from ._functions import silhouette_score as silhouette_score
    from ._sources.files import scan as scan
    from ._sources.streams import Stream as Stream
    from ._sources.streams import from_chunks as from_chunks
    from ._warmup import warmup as warmup

__version__ = "0.1.0"

# Numba and scikit-learn are slow to import, so each name is loaded when it is first used.
_HOMES = {
    "._estimators.bayesian": ("BayesianGaussianMixture",),
    "._estimators.bisecting": ("BisectingKMeans",),
    "._estimators.gaussians": ("MixtureStep",),
    "._estimators.kmeans": ("KMeans", "KMeansStep", "k_means"),
    "._estimators.loading": ("load",),
    "._estimators.minibatch": ("MiniBatchKMeans",),
    "._estimators.mixture": ("GaussianMixture",),
    "._estimators.selection": ("Selection", "select_k"),
    "._functions": (
        "assign",
        "guess_k",
        "kmeans_plusplus",
        "responsibilities",
        "silhouette_samples",
        "silhouette_score",
    ),
    "._sources.files": ("scan",),
    "._sources.streams": ("Stream", "from_chunks"),
    "._warmup": ("warmup",),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    if name in ("plot", "reference"):
        return import_module(f".{name}", __name__)
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(module, __name__), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
