"""Fast, exact k-means, k-means++ and Gaussian mixtures on the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._estimators.gaussians import MixtureStep as MixtureStep
    from ._estimators.kmeans import KMeansStep as KMeansStep
    from ._estimators.selection import Selection as Selection
    from ._estimators.selection import select_k as select_k
    from ._functions import assign as assign
    from ._functions import guess_k as guess_k
    from ._functions import kmeans_plusplus as kmeans_plusplus
    from ._functions import responsibilities as responsibilities
    from ._functions import silhouette_samples as silhouette_samples
    from ._functions import silhouette_score as silhouette_score
    from ._scikit_learn import BayesianGaussianMixture as BayesianGaussianMixture
    from ._scikit_learn import BisectingKMeans as BisectingKMeans
    from ._scikit_learn import GaussianMixture as GaussianMixture
    from ._scikit_learn import KMeans as KMeans
    from ._scikit_learn import MiniBatchKMeans as MiniBatchKMeans
    from ._scikit_learn import k_means as k_means
    from ._scikit_learn import load as load
    from ._sources.files import scan as scan
    from ._sources.streams import Stream as Stream
    from ._sources.streams import from_chunks as from_chunks
    from ._warmup import warmup as warmup

__version__ = "0.1.0"

# Numba and scikit-learn are slow to import, so each name is loaded when it is first used.
_HOMES = {
    "._estimators.gaussians": ("MixtureStep",),
    "._estimators.kmeans": ("KMeansStep",),
    "._estimators.selection": ("Selection", "select_k"),
    "._functions": (
        "assign",
        "guess_k",
        "kmeans_plusplus",
        "responsibilities",
        "silhouette_samples",
        "silhouette_score",
    ),
    "._scikit_learn": (
        "BayesianGaussianMixture",
        "BisectingKMeans",
        "GaussianMixture",
        "KMeans",
        "MiniBatchKMeans",
        "k_means",
        "load",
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
