"""One adapter for each library. An adapter sets up, untimed, and returns the call to time."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench.cases import Case, Start

OURS = "ours"
OURS_AVX2 = "ours_avx2"


class Answer(NamedTuple):
    centers: np.ndarray
    n_iter: int | None = None  # None where the library does not say
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    covariances: np.ndarray | None = None


Call = Callable[[], Answer]


def _kmeans_call(estimator: Callable[..., Any], case: Case, X: np.ndarray, start: Start) -> Call:
    """Fit or predict with a KMeans that has scikit-learn's interface."""
    make = partial(estimator, case.k, init=start.centers, n_init=1, max_iter=case.iterations, tol=0)
    if case.job in ("predict", "assign"):
        # Each centre is its own cluster, so they stay put. Two copies: sklearnex wants more rows than k.
        fitted = make().fit(np.tile(start.centers, (2, 1)))
        return lambda: Answer(fitted.cluster_centers_, labels=fitted.predict(X))

    def call() -> Answer:
        model = make().fit(X)
        return Answer(model.cluster_centers_, model.n_iter_)

    return call


def _mixture_call(estimator: Callable[..., Any], case: Case, X: np.ndarray, start: Start) -> Call:
    """Fit a GaussianMixture that has scikit-learn's interface."""
    matrices = case.covariance in ("full", "tied")
    precisions = np.linalg.inv(start.covariances) if matrices else 1 / start.covariances

    def call() -> Answer:
        model = estimator(
            case.k,
            covariance_type=case.covariance,
            weights_init=start.weights,
            means_init=start.centers,
            precisions_init=precisions,
            reg_covar=1e-6,
            max_iter=case.iterations,
            tol=0,
        ).fit(X)
        return Answer(model.means_, model.n_iter_, weights=model.weights_, covariances=model.covariances_)

    return call


def ours(case: Case, X: np.ndarray, start: Start, threads: int | None = None) -> Call:
    # Each name is imported where it is used, as the functions do not load scikit-learn.
    if case.job == "seed":
        from fastcluster_jit import kmeans_plusplus

        options = {"n_local_trials": case.trials, "random_state": 0, "n_threads": threads}
        return lambda: Answer(kmeans_plusplus(X, case.k, **options)[0])
    if case.job == "assign":
        from fastcluster_jit import assign

        return lambda: Answer(start.centers, labels=assign(X, start.centers, n_threads=threads)[0])
    if case.job == "em":
        from fastcluster_jit import GaussianMixture

        return _mixture_call(partial(GaussianMixture, n_threads=threads), case, X, start)
    from fastcluster_jit import KMeans

    metric = case.job if case.job in ("cosine", "manhattan") else "euclidean"
    return _kmeans_call(partial(KMeans, metric=metric, n_threads=threads), case, X, start)


def _sklearn(case: Case, X: np.ndarray, start: Start, threads: int) -> Call:
    from sklearn.cluster import KMeans, kmeans_plusplus
    from sklearn.mixture import GaussianMixture

    if case.job == "seed":
        return lambda: Answer(kmeans_plusplus(X, case.k, n_local_trials=case.trials, random_state=0)[0])
    if case.job == "em":
        return _mixture_call(GaussianMixture, case, X, start)
    return _kmeans_call(KMeans, case, X, start)  # for cosine too: those inputs have unit rows


def _sklearnex(case: Case, X: np.ndarray, start: Start, threads: int) -> Call:
    import daal4py
    from sklearnex.cluster import KMeans

    daal4py.daalinit(threads)
    return _kmeans_call(KMeans, case, X, start)


def _onedal(case: Case, X: np.ndarray, start: Start, threads: int, *, double: bool = False) -> Call:
    import daal4py

    daal4py.daalinit(threads)
    fptype = "double" if double or X.dtype == np.float64 else "float"
    if case.job == "seed":
        seeder = partial(daal4py.kmeans_init, case.k, fptype, "plusPlusDense", nTrials=case.trials)
        return lambda: Answer(seeder().compute(X).centroids)
    storage = "full" if case.covariance == "full" else "diagonal"

    def call() -> Answer:
        result = daal4py.em_gmm(
            case.k, fptype, maxIterations=case.iterations, accuracyThreshold=0, covarianceStorage=storage
        ).compute(X, start.weights[None], start.centers, [np.atleast_2d(c) for c in start.covariances])
        covariances = np.reshape(result.covariances, start.covariances.shape)
        return Answer(result.means, result.nIterations.item(), None, result.weights[0], covariances)

    return call


def _faiss(case: Case, X: np.ndarray, start: Start, threads: int) -> Call:
    import faiss

    if case.job in ("predict", "assign"):
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(start.centers)
        return lambda: Answer(start.centers, labels=index.search(X, 1)[1][:, 0])

    def call() -> Answer:
        model = faiss.Kmeans(
            X.shape[1],
            case.k,
            niter=case.iterations,
            spherical=case.job == "cosine",
            min_points_per_centroid=1,
            max_points_per_centroid=len(X) // case.k + 1,  # by default it subsamples
        )
        model.train(X, init_centroids=start.centers)
        return Answer(model.centroids, len(model.obj))

    return call


def _superkmeans(case: Case, X: np.ndarray, start: Start, threads: int) -> Call:
    from superkmeans import SuperKMeans

    make = partial(
        SuperKMeans,
        case.k,
        X.shape[1],
        iters=case.iterations,
        hierarchical=False,
        sampling_fraction=1.0,
        early_termination=False,
        max_points_per_cluster=len(X),
        angular=case.job == "cosine",
        n_threads=threads,
    )
    return lambda: Answer(make().train(X), case.iterations)  # it takes no start


def _mlpack(case: Case, X: np.ndarray, start: Start, threads: int) -> Call:
    from mlpack import kmeans

    run = partial(
        kmeans,
        input_=X,
        clusters=case.k,
        initial_centroids=start.centers,
        max_iterations=case.iterations,
        algorithm="pelleg-moore",
        allow_empty_clusters=True,
        copy_all_inputs=True,  # without it, a second call gives wrong centres
    )
    return lambda: Answer(run()["centroid"])


def _pyfuel(case: Case, X: np.ndarray, start: Start, threads: int) -> Call:
    from fuel.cluster import kmedians

    def call() -> Answer:
        # It counts the first assignment as an iteration.
        result = kmedians(X, k=case.k, init=start.centers, max_iter=case.iterations + 1)
        return Answer(result.centers, result.n_iter - 1)

    return call


def _pyclustering(case: Case, X: np.ndarray, start: Start, threads: int) -> Call:
    from pyclustering.cluster.kmedians import kmedians
    from pyclustering.utils.metric import distance_metric, type_metric

    options = {"tolerance": 0, "itermax": case.iterations, "metric": distance_metric(type_metric.MANHATTAN)}
    return lambda: Answer(np.array(kmedians(X, start.centers, **options).process().get_medians()))


class Contender(NamedTuple):
    title: str
    distribution: str
    adapter: Callable[[Case, np.ndarray, Start, int], Call]
    jobs: tuple[str, ...]
    float64: bool = True

    def does(self, case: Case) -> bool:
        return (case.covariance or case.job) in self.jobs and (self.float64 or case.dtype == "float32")


_LLOYD = ("kmeans", "cosine", "predict", "assign")
_COMMON = (*_LLOYD, "seed", "full", "diag", "spherical", "tied")
CONTENDERS = {
    OURS: Contender("fastcluster_jit", "fastcluster-jit", ours, (*_COMMON, "manhattan")),
    OURS_AVX2: Contender("fastcluster_jit on AVX2", "fastcluster-jit", ours, (*_COMMON, "manhattan")),
    "sklearn": Contender("scikit-learn", "scikit-learn", _sklearn, _COMMON),
    "sklearnex": Contender("sklearnex", "scikit-learn-intelex", _sklearnex, _LLOYD),
    "onedal": Contender("oneDAL", "daal", _onedal, ("seed", "full", "diag")),
    "onedal64": Contender("oneDAL in float64", "daal", partial(_onedal, double=True), ("full", "diag")),
    "faiss": Contender("FAISS", "faiss-cpu", _faiss, _LLOYD, float64=False),
    "superkmeans": Contender("SuperKMeans", "superkmeans", _superkmeans, ("kmeans", "cosine"), float64=False),
    "mlpack": Contender("mlpack", "mlpack", _mlpack, ("kmeans",)),
    "pyfuel": Contender("pyfuel", "pyfuel", _pyfuel, ("manhattan",)),
    "pyclustering": Contender("pyclustering", "pyclustering", _pyclustering, ("manhattan",)),
}
PEERS = tuple(name for name in CONTENDERS if name not in (OURS, OURS_AVX2))
