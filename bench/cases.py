"""What is raced: each case's input, shape, start, goal and likely rivals."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import inputs

ITERATIONS = {"kmeans": 30, "cosine": 30, "manhattan": 15, "em": 10}
_TASKS = {
    "kmeans": "k-means",
    "cosine": "Cosine k-means",
    "manhattan": "Manhattan k-means",
    "seed": "k-means++ seeding",
    "predict": "Labelling rows",
    "assign": "Labels and distances",
    "em": "Gaussian mixture",
}
_SUBJECTS = {
    "patches": "image patches",
    "embeddings": "text embeddings",
    "cities": "city positions",
    "cytometry": "cell measurements",
    "digits": "handwritten digits",
}


class Start(NamedTuple):
    """Where every contender begins. Covariances are in scikit-learn's layout for their type."""

    centers: np.ndarray
    weights: np.ndarray | None = None
    covariances: np.ndarray | None = None


@dataclass(frozen=True)
class Case:
    job: str  # kmeans, cosine, manhattan, seed, predict, assign or em
    data: str  # a name in inputs.BUILDERS, or the path of a .npy file
    n: int | None  # at most this many rows
    k: int
    goal: float | None = None  # the fastest peer's time over ours
    peers: tuple[str, ...] = ()  # empty for every peer that does the job
    covariance: str = ""
    dtype: str = "float32"
    quick: bool = False

    @property
    def name(self) -> str:
        precision = "f64" if self.dtype == "float64" else ""
        parts = (self.job, self.covariance, Path(self.data).stem, f"k{self.k}", precision)
        return "-".join(filter(None, parts))

    @property
    def task(self) -> str:
        """What is timed, in a user's words."""
        return _TASKS[self.job] + f" ({self.covariance})" * bool(self.covariance)

    @property
    def subject(self) -> str:
        data = _SUBJECTS.get(self.data.rstrip("0123456789"), Path(self.data).stem)
        return data + " in float64" * (self.dtype == "float64")

    @property
    def iterations(self) -> int:
        return ITERATIONS.get(self.job, 1)

    @property
    def trials(self) -> int:
        """Candidates in each round of greedy k-means++."""
        return 2 + round(math.log(self.k))

    def load(self) -> tuple[np.ndarray, Start]:
        X = inputs.load(self.data, self.n, self.dtype)
        if self.job == "em" and self.data in inputs.BUILDERS:
            # Peers stop with an error on clipped or rounded values, and on determinants far from 1.
            X = inputs.standardise(X.astype(float)).astype(X.dtype)
            X += 0.03 * np.random.default_rng(2).standard_normal(X.shape, np.float32)
        return X, self._start(X)

    def _start(self, X: np.ndarray) -> Start:
        # Distinct rows, as libraries differ in what they do with an empty cluster.
        sample = X[np.random.default_rng(1).permutation(len(X))[: max(20 * self.k, 2000)]]
        distinct = np.sort(np.unique(sample, axis=0, return_index=True)[1])
        if len(distinct) < self.k:
            raise ValueError(f"{self.data} has too few distinct rows for k={self.k}")
        centers = sample[distinct[: self.k]]
        return _mixture_start(X, centers, self.covariance) if self.job == "em" else Start(centers)


def _mixture_start(X: np.ndarray, centers: np.ndarray, covariance_type: str) -> Start:
    """Give each component the rows nearest its centre. From a blind start, some starve and oneDAL stops."""
    wide, points = X.astype(float), centers.astype(float)
    labels = np.argmin((points**2).sum(axis=1) - 2 * wide @ points.T, axis=1)
    groups = [np.vstack([wide[labels == j], point]) for j, point in enumerate(points)]  # never empty
    weights = np.array([len(group) for group in groups]) / (len(X) + len(centers))
    floor = np.diag(1e-3 * wide.var(axis=0) + 1e-6)
    full = np.array([np.cov(group.T, bias=True) + floor for group in groups])
    variances = np.diagonal(full, axis1=1, axis2=2)
    covariances = {
        "full": full,
        "tied": np.tensordot(weights, full, 1),
        "diag": variances,
        "spherical": variances.mean(axis=1),
    }[covariance_type]
    means = [group.mean(axis=0) for group in groups]
    return Start(*(np.array(part, X.dtype, order="C") for part in (means, weights, covariances)))


# Only peers that can be the fastest at a shape are raced by default, which keeps a run short.
NARROW = ("sklearn", "mlpack", "faiss")
MIDDLE = ("sklearn", "sklearnex", "faiss")
WIDE = ("sklearn", "superkmeans")
MEDIANS = ("pyfuel", "pyclustering")
ONEDAL = ("sklearn", "onedal")
SKLEARN = ("sklearn",)

_CASES = [
    Case("kmeans", "pixels", 1_000_000, 64, 40, NARROW, quick=True),
    Case("kmeans", "pixels", 1_000_000, 500, 40, NARROW),
    Case("kmeans", "cities", None, 500, 40, NARROW, quick=True),
    Case("kmeans", "flights", None, 100, 5, MIDDLE, quick=True),
    Case("kmeans", "patches48", 100_000, 128, 5, (*MIDDLE, "superkmeans")),
    Case("kmeans", "patches147", 100_000, 256, 5, WIDE, quick=True),
    Case("kmeans", "noise", None, 100, 4, (*WIDE, "sklearnex"), quick=True),
    Case("kmeans", "embeddings", None, 1000, 5, WIDE),
    Case("cosine", "embeddings", None, 200, 5, WIDE),
    Case("manhattan", "pixels", 200_000, 64, 100, MEDIANS, quick=True),
    Case("manhattan", "patches16", 50_000, 64, 100, MEDIANS),
    Case("manhattan", "patches147", 20_000, 64, 100, MEDIANS, quick=True),
    Case("seed", "pixels", 500_000, 256, 5, ONEDAL),
    Case("seed", "patches48", 100_000, 256, 5, ONEDAL, quick=True),
    Case("seed", "noise", None, 50, 5, ONEDAL),
    Case("seed", "patches48", 100_000, 8, 2, ONEDAL),
    Case("seed", "embeddings", 20_000, 1000, 5, ONEDAL),
    Case("predict", "pixels", 1_000_000, 64, 6, MIDDLE, quick=True),
    Case("predict", "patches48", 200_000, 256, 4, MIDDLE, quick=True),
    Case("predict", "embeddings", None, 1000, 4, MIDDLE),
    Case("assign", "cities", None, 500, 6, MIDDLE),
    Case("assign", "flights", None, 100, 6, MIDDLE),
    Case("em", "cities", None, 32, 6, ONEDAL, "full"),
    Case("em", "cytometry", None, 16, 6, ONEDAL, "full", quick=True),
    Case("em", "patches64", 30_000, 16, 6, ("sklearn", "onedal64"), "full"),  # it fails in float32
    Case("em", "embeddings64", 30_000, 16, 6, ONEDAL, "full"),
    Case("em", "cytometry", None, 32, 6, ONEDAL, "diag", quick=True),
    Case("em", "patches147", 50_000, 32, 3, SKLEARN, "diag"),  # oneDAL fails here in either precision
    Case("em", "flights", 100_000, 32, 6, SKLEARN, "spherical"),
    Case("em", "cytometry", None, 16, 6, SKLEARN, "tied"),
    Case("kmeans", "patches16", None, 2, 3, MIDDLE),
    Case("kmeans", "patches16", 100_000, 4096, 3, MIDDLE),
    Case("kmeans", "patches48", 10_000, 8, 3, MIDDLE),
    Case("em", "cities", None, 2, 3, ONEDAL, "full"),
    Case("kmeans", "digits", None, 50, 4, (*WIDE, "sklearnex")),
    Case("kmeans", "flights", None, 100, 5, ("sklearn", "sklearnex"), dtype="float64"),
    Case("em", "cytometry", None, 16, 6, ONEDAL, "full", dtype="float64"),
]
CASES = {case.name: case for case in _CASES}


def quick_cases() -> list[Case]:
    """A third of the cases, on a quarter of their rows."""
    return [replace(case, n=(case.n or 200_000) // 4) for case in _CASES if case.quick]


def user_cases(path: Path, k: int) -> list[Case]:
    """Every job on a user's own file, against every peer that does it."""
    X = np.load(path, mmap_mode="r")
    if X.ndim != 2 or not 1 <= k <= len(X):
        raise ValueError(f"{path} has shape {X.shape}: it must be 2-D, with at least k={k} rows")
    dtype = "float64" if X.dtype == np.float64 else "float32"
    base = Case("kmeans", str(path.resolve()), None, k, dtype=dtype)
    jobs = [replace(base, job=job) for job in ("kmeans", "manhattan", "seed", "predict")]
    return jobs + [replace(base, job="em", covariance=covariance) for covariance in ("diag", "full")]
