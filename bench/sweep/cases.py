"""What the sweep times."""

from collections.abc import Iterator
from typing import NamedTuple

from bench.sweep.rows import FORMS


class Case(NamedTuple):
    call: str  # A function, or Estimator.method.
    n: int
    d: int
    k: int
    form: str = "float32"
    data: str = "photos"
    options: tuple[tuple[str, object], ...] = ()
    condition: str = ""  # "one thread", "AVX2" or "busy cores".

    @property
    def title(self) -> str:
        return f"`{self.call}`" + "".join(f" {name}={value}" for name, value in self.options)

    @property
    def input(self) -> str:
        shape = f"{self.n:,} rows" if self.data == "tfidf" else f"{self.n:,} x {self.d}, {self.form}"
        return f"{self.data}, {shape}, k={self.k}" + (f", {self.condition}" if self.condition else "")


def _kmeans_fits() -> Iterator[Case]:
    shapes = [(100, 1, 2), (100, 4, 3), (100, 64, 8), (100, 1536, 8), (1000, 10, 10), (10_000, 1, 8), (10_000, 3, 2)]
    shapes += [(10_000, 12, 16), (10_000, 100, 64), (10_000, 1536, 2), (10_000, 1536, 32), (10_000, 8, 4096)]
    shapes += [(200_000, 27, 8), (5_000_000, 1, 4), (5_000_000, 6, 16)]
    yield from (Case("KMeans.fit", *shape, data=data) for shape in shapes for data in ("photos", "blobs"))
    for form in list(FORMS)[1:]:
        for n, d, k in [(100, 4, 3), (100_000, 27, 20)]:
            yield from (Case(f"KMeans.{method}", n, d, k, form) for method in ("fit", "predict"))
    for n, d, k in [(100, 4, 3), (10_000, 27, 20)]:
        yield Case("KMeans.fit", n, d, k, options=(("n_init", 10),))
        yield Case("KMeans.fit", n, d, k, options=(("init", "random"),))


def _center_calls() -> Iterator[Case]:
    for n, d, k in [(100, 4, 3), (10_000, 27, 20), (10_000, 1536, 64), (10_000, 8, 4096), (5_000_000, 6, 16)]:
        calls = ["KMeans.predict", "KMeans.transform", "KMeans.score", "assign", "kmeans_plusplus"]
        calls += ["MiniBatchKMeans.fit", "BisectingKMeans.fit", "BisectingKMeans.predict"]
        slow_peer = {"MiniBatchKMeans.fit"} if n > 10**6 else set()
        yield from (Case(call, n, d, k) for call in calls if call not in slow_peer)
    for n, d, k in [(100, 4, 3), (1024, 27, 20), (4096, 300, 256)]:
        yield Case("MiniBatchKMeans.partial_fit", n, d, k)
    for metric in ("manhattan", "cosine"):
        yield from (Case("assign", n, 48, 20, options=(("metric", metric),)) for n in (100, 100_000))
    for call in ("KMeans.fit", "KMeans.predict", "KMeans.transform", "MiniBatchKMeans.fit", "BisectingKMeans.fit"):
        yield from (Case(call, n, 0, 12, data="tfidf") for n in (300, 19_000))
    for n, d in [(100, 4), (10_000, 27), (4000, 1536)]:
        for metric in ("euclidean", "manhattan", "cosine")[: 3 if d < 100 else 1]:
            yield Case("silhouette_score", n, d, 8, options=(("metric", metric),))
    yield from (Case("select_k", n, d, 12) for n, d in [(100, 4), (10_000, 27), (200_000, 6)])


def _mixture_calls() -> Iterator[Case]:
    for n, d, k in [(100, 1, 2), (100, 4, 3), (10_000, 3, 2), (10_000, 12, 8), (10_000, 100, 4), (10_000, 2, 128)]:
        for kind in ("full", "diag") if d != 12 else ("full", "tied", "diag", "spherical"):
            yield Case("GaussianMixture.fit", n, d, k, "float64", "blobs", (("covariance_type", kind),))
    yield Case("GaussianMixture.fit", 10_000, 1536, 8, "float64", "blobs", (("covariance_type", "diag"),))
    yield Case("GaussianMixture.fit", 3000, 400, 3, "float64", "blobs")
    yield Case("GaussianMixture.fit", 5_000_000, 2, 3, "float64", "blobs")
    yield Case("GaussianMixture.fit", 2000, 6, 5, "float64", "blobs", (("n_init", 10),))
    yield from (Case("GaussianMixture.fit", 10_000, 6, 5, form) for form in ("float32", "uint8", "pandas", "sorted"))
    yield from (Case("BayesianGaussianMixture.fit", n, 4, 6, "float64", "blobs") for n in (100, 10_000))
    for n, d, k, kind in [
        (100, 4, 3, "full"),
        (200_000, 12, 8, "full"),
        (10_000, 300, 8, "diag"),
        (5000, 300, 4, "full"),
    ]:
        methods = "predict", "predict_proba", "score_samples", "bic", "sample"
        for call in (*(f"GaussianMixture.{method}" for method in methods), "responsibilities"):
            yield Case(call, n, d, k, "float64", "blobs", (("covariance_type", kind),))
    yield Case("BayesianGaussianMixture.predict", 100, 4, 3, "float64", "blobs")


def _whole_jobs() -> Iterator[Case]:
    yield Case("10,000 fits", 30, 2, 3, "float64", "blobs")
    yield from (Case(call, n, 27, 20) for call in ("KMeans.save", "load") for n in (100, 1_000_000))
    yield from (Case("plot.clusters", n, 2, 12, data="blobs") for n in (10_000, 1_000_000))
    for command in ("kmeans", "gmm", "predict"):
        yield from (Case(f"fastcluster-jit {command}", n, 8, 8, data="blobs") for n in (100, 1_000_000))


def _conditions() -> Iterator[Case]:
    typical = [
        Case("KMeans.fit", 10_000, 12, 16),
        Case("KMeans.fit", 200_000, 27, 8),
        Case("KMeans.fit", 10_000, 300, 64),
    ]
    typical += [
        Case("KMeans.predict", 200_000, 100, 64),
        Case("GaussianMixture.fit", 10_000, 12, 8, "float64", "blobs"),
    ]
    for condition in ("one thread", "AVX2", "busy cores"):
        yield from (case._replace(condition=condition) for case in typical)


CASES = [*_kmeans_fits(), *_center_calls(), *_mixture_calls(), *_whole_jobs(), *_conditions()]
