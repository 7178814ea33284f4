"""Indexes, quantisers, gaps, limits, functions, medoids and categories, beside the specialists."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest

from bench import chart, inputs
from bench.jobs import calls, costs
from bench.jobs.calls import our_call, our_fit
from bench.report import duration, verdict
from bench.results import Results, Table
from bench.test_quality import public, real
from bench.worker import ROOT, NoResult, Worker

pytestmark = pytest.mark.study
PAGE = "performance#jobs"
HEADER = ["Job", "Ours", "Beside", "Its time", "Ratio", "Our cost", "Its cost", "Goal", "Met"]
NOTE = "Each time is the best of half a second of calls. Ratio is its time over ours, and costs are means for a row."


class Side(NamedTuple):
    title: str
    call: Callable[[Any], Any]
    library: str = "peer"


class Outcome(NamedTuple):
    title: str
    seconds: float
    cost: float | None


class Duels:
    """Collects the rows of one table."""

    def __init__(self, threads: int) -> None:
        self._threads, self._workers, self.rows = threads, dict[str, Worker](), list[list[str]]()

    def measure(self, side: Side, X: Any, cost: Callable[[Any, Any], float] | None, few: int | None = None) -> Outcome:
        """Ours warms up on all rows, unless `few` says otherwise, since the shape decides what it compiles."""
        if side.library not in self._workers or not self._workers[side.library].alive:
            self._workers[side.library] = Worker(self._threads, side.library)
        few = few or (None if side.library == "ours" or isinstance(X, Path) else 300)
        seconds, answer = self._workers[side.library].call(calls.timed, side.call, X, X[:few] if few else X)
        return Outcome(side.title, seconds, cost(X, answer) if cost else None)

    def rivals(self, sides: list[Side], X: Any, cost: Any, few: int | None = None) -> Iterator[Outcome]:
        for side in sides:
            try:
                yield self.measure(side, X, cost, few)
            except NoResult as reason:
                self.rows.append(["", "", f"{side.title}: {reason}", *[""] * 6])

    def record(self, job: str, own: Outcome, other: Outcome, goal: float) -> None:
        ratio, shown = (
            other.seconds / own.seconds,
            ["" if each.cost is None else f"{each.cost:.5g}" for each in (own, other)],
        )
        no_worse = own.cost is None or other.cost is None or own.cost <= other.cost + 1e-6 * abs(other.cost)
        times = [
            duration(own.seconds),
            other.title,
            duration(other.seconds),
            f"{ratio:.2g}x" if ratio < 1 else f"{ratio:.1f}x",
        ]
        self.rows.append([job, *times, *shown, f"{goal:.3g}x", verdict(ratio >= goal and no_worse)])
        print(" | ".join(self.rows[-1]), flush=True)

    def duel(self, job: str, ours: Callable[[Any], Any], side: Side, X: Any, cost: Any, goal: float) -> Outcome:
        own = self.measure(Side("", ours, "ours"), X, cost)
        for other in self.rivals([side], X, None if side.library == "ours" else cost):
            self.record(job, own, other, goal)
        return own

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()


@pytest.fixture
def duels(threads: int) -> Iterator[Duels]:
    found = Duels(threads)
    yield found
    found.close()


def _shape(X: np.ndarray) -> str:
    return "{:,} x {}".format(*X.shape)


def _centers(k: int, name: str = "KMeans", **options: Any) -> Callable[[Any], Any]:
    return partial(our_fit, name, "cluster_centers_", k, **options)


def test_indexes(duels: Duels, results: Results, pytestconfig: pytest.Config) -> None:
    panels = {}
    for data, k in (("embeddings", 1000), ("tokens", 8192), ("blocks128", 16_384)):
        X, few = real(data), 3 * k
        flat = [Side("QGKMeans", partial(calls.rabitq, "QGKMeans", k))]
        if k <= 1000:
            flat += (
                Side("RaBitQKMeans", partial(calls.rabitq, "RaBitQKMeans", k)),
                Side("SuperKMeans", partial(calls.superkmeans, k)),
            )
        trees = [
            Side(f"SuperKMeans' tree{title}", partial(calls.superkmeans, k, hierarchical=True, **options))
            for title, options in (("", {}), (", sq8", {"quantizer": "sq8"}))
        ]
        flats, others = (
            list(duels.rivals(sides, X, costs.squared, few if k <= 1000 else 300)) for sides in (flat, trees)
        )
        ours = [
            (Side("default", _centers(k), "ours"), flats, 0.5 if k <= 1000 else 1),
            (Side("max_iter=3", _centers(k, max_iter=3), "ours"), flats, 4),
            (Side('n_branches="auto"', _centers(k, "BisectingKMeans", n_branches="auto"), "ours"), others, 2),
        ]
        owns = [duels.measure(side, X, costs.squared, None if k <= 1000 else few) for side, _, _ in ours]
        for own, (_, rivals, goal) in zip(owns, ours, strict=True):
            if rivals:
                duels.record(
                    f"{_shape(X)}, k={k:,}, {own.title}", own, min(rivals, key=lambda rival: rival.seconds), goal
                )
        panels[f"{_shape(X)}, k={k:,}"] = owns, flats + others
    X = real("embeddings")
    ours_near, theirs = (
        partial(our_call, "assign", 1, X[-1000:], n_nearest=10),
        partial(calls.faiss_search, X[-1000:], 10),
    )
    duels.duel(
        f"10 nearest of 1,000, {_shape(X[:-1000])}", ours_near, Side("FAISS, flat", theirs), X[:-1000], costs.mean, 2
    )
    for dtype in (np.float16, np.int8):
        narrow = (X * (127 / np.abs(X).max())).astype(dtype)
        wide = Side("ours in float32", partial(calls.on_other_rows, _centers(1000), narrow.astype(np.float32)), "ours")
        duels.duel(f"{_shape(X)}, k=1,000, {narrow.dtype}", _centers(1000), wide, narrow, None, 1)
    note = f"{NOTE} The flat trainers run ten iterations.\n\n![Cost against time for each trainer](indexes.png)"
    results.tables[PAGE]["Vector indexes"] = Table(note, HEADER, duels.rows)
    if pytestconfig.option.publish:
        chart.draw_costs(panels, ROOT / "docs" / "indexes.png")


def test_ivf(results: Results, threads: int) -> None:
    rows, by_density = [], {"init": "random", "n_init": 1, "refine": None, "max_iter": 10, "tol": 0}
    for data, title in (("embeddings", "text embeddings"), ("blocks128", "raw image patches")):
        X, queries = np.split(np.random.default_rng(0).permutation(real(data, 60_000)), [58_000])
        fits = {"FAISS": None, "ours": _centers(1024), "ours, from random rows": _centers(1024, **by_density)}
        with Worker(threads) as ours, Worker(threads, "peer") as peer:
            for name, fit in fits.items():
                rows.append([title, name, *peer.call(calls.ivf_figures, X, queries, 1024, fit and ours.call(fit, X))])
    note = (
        "58,000 rows in 1,024 lists of FAISS's `IndexIVFFlat`. A probe cell gives the recall of the ten nearest "
        "rows, and the mean number of rows scanned for it. The imbalance is 1 for lists of equal sizes."
    )
    header = ["Data", "Centres", "1 probe", "4 probes", "16 probes", "Imbalance", "Longest list"]
    results.tables[PAGE]["An IVF index"] = Table(note, header, rows)


def test_batches(duels: Duels, results: Results) -> None:
    rng, X = np.random.default_rng(0), real("tokens", 65_536)[:, :128].reshape(-1, 16, 8)

    def of_codebooks(rows: np.ndarray, codebooks: np.ndarray) -> float:
        return costs.of_each(rows.transpose(1, 0, 2), codebooks)

    job = "A product quantiser, 65,536 x 128, 16 x 256 centres"
    duels.duel(job, calls.our_codebooks, Side("FAISS", calls.faiss_codebooks), X, of_codebooks, 3)
    codebooks = np.ascontiguousarray(X[:256].transpose(1, 0, 2))
    encoder = Side("FAISS", partial(calls.faiss_codes, codebooks))
    duels.duel(
        "Encoding with it", partial(calls.our_codes, codebooks), encoder, X, partial(costs.of_codes, codebooks), 2
    )
    weights = (0.02 * rng.standard_t(4, (2000, 3072, 1))).astype(np.float32)
    batch = partial(our_call, "k_means_batch", 0, random_state=0)
    job, rival = "2,000 rows of 3,072 weights, 16 levels", Side("flash1dkmeans", partial(calls.flash, 16))
    duels.duel(job, partial(batch, 16), rival, weights, costs.of_each, 3)
    sizes = rng.integers(50, 500, 10_000)
    problems = [rng.standard_normal((n, 5)) + 3 * rng.standard_normal((4, 5))[rng.integers(4, size=n)] for n in sizes]
    loop = Side("our loop over `k_means`", partial(calls.our_loop, 5), "ours")
    duels.duel("10,000 problems of 50 to 500 x 5, k=5", partial(batch, 5), loop, problems, None, 10)
    results.tables[PAGE]["Many small fits"] = Table(NOTE, HEADER, duels.rows)


def _with_gaps(X: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


def test_gaps(duels: Duels, results: Results) -> None:
    X = inputs.standardise(real("embeddings64")[:, :16].astype(float))
    X = np.concatenate([X, inputs.standardise(real("tokens", 20_000)[:, :16].astype(float))])
    options = {"max_iter": 10, "tol": 0, "missing": "ignore"}
    for kind in ("diag", "full"):
        fit = partial(our_fit, "GaussianMixture", "weights_ means_ covariances_", 16, covariance_type=kind, **options)
        job = f"A mixture ({kind}), {_shape(X)}, k=16"
        if kind == "diag":
            duels.duel(job, fit, Side("StepMix", partial(calls.stepmix, 16)), _with_gaps(X), costs.of_mixture, 30)
        duels.duel(
            job, fit, Side("ours, no gaps", partial(calls.on_other_rows, fit, X), "ours"), _with_gaps(X), None, 1 / 3
        )
    X, fit = real("flights"), _centers(16, missing="ignore")
    complete = Side("ours, no gaps", partial(calls.on_other_rows, fit, X), "ours")
    duels.duel(f"k-means, {_shape(X)}, k=16", fit, complete, _with_gaps(X), None, 1 / 3)
    note = f"{NOTE} A tenth of the values are missing, and mixtures run ten iterations from their own start."
    results.tables[PAGE]["Gaps"] = Table(note, HEADER, duels.rows)


def test_tables(duels: Duels, results: Results, tmp_path: Path) -> None:
    for n_rows in (500, 300_000):
        scaled = _with_gaps(real("flights", n_rows).astype(float))
        frame = pd.DataFrame((scaled * 3.0 ** np.arange(10)).round(2)).add_prefix("c")
        frame.to_csv(csv := tmp_path / "rows.csv", index=False)
        frame.to_parquet(parquet := tmp_path / "rows.parquet")

        def cost(X: Any, labels: Any, scaled: np.ndarray = scaled) -> float:
            return costs.of_labels(
                scaled, pd.read_csv(labels)["label"].to_numpy() if isinstance(labels, Path) else labels
            )

        for form, place in {
            "array": frame,
            "frame": frame,
            "Dask": frame,
            "Parquet": parquet,
            "CSV": csv,
            "command": csv,
        }.items():
            ours, theirs = (
                partial(calls.command, side, 8) if form == "command" else partial(calls.segments, side, form, 8)
                for side in ("ours", "sklearn")
            )
            duels.duel(
                f"{_shape(scaled)}, {form}", ours, Side("pandas and scikit-learn", theirs, "sklearn"), place, cost, 2
            )
    note = (
        f"{NOTE} The job is to scale a table of flights with a tenth missing, find 8 clusters, label the rows and "
        "describe the clusters. The script fills gaps with means, and has the Dask frame in memory. The command also "
        "writes the labelled rows, in a new process."
    )
    results.tables[PAGE]["Segmenting a table"] = Table(note, HEADER, duels.rows)


def test_limits(duels: Duels, results: Results) -> None:
    X, equal = real("patches16", 20_000).astype(float), partial(our_fit, "KMeans", "labels_", 20, size_max=1000)
    rival = Side("k-means-constrained", partial(calls.constrained, 20))
    duels.duel(f"Equal sizes, {_shape(X)}, k=20", equal, rival, X, costs.of_labels, 100)
    blobs = np.random.default_rng(0).standard_normal((1_000_100, 16), np.float32)
    for X in (real("pixels", 10**6), blobs[100:] + 2 * blobs[np.random.default_rng(1).integers(100, size=10**6)]):
        free = Side("ours, no limits", _centers(100), "ours")
        duels.duel(f"Equal sizes, {_shape(X)}, k=100", _centers(100, size_max=10**4), free, X, None, 1 / 5)
    places = real("cities")[:, ::-1].astype(float)
    latitudes, longitudes = np.radians(places).T
    vectors = np.column_stack(
        [np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)]
    )
    flat = Side("ours, three columns", partial(calls.on_other_rows, _centers(100), vectors), "ours")
    duels.duel(f"Geographic, {_shape(places)}, k=100", _centers(100, metric="geographic"), flat, places, None, 1 / 1.5)
    results.tables[PAGE]["Limits and places"] = Table(NOTE, HEADER, duels.rows)


def test_best_known_equal_sizes(duels: Duels, results: Results) -> None:
    known = {"iris": (3, 81.2778), "s1": (15, 1.08875e13), "s3": (15, 1.73398e13), "a1": (20, 1.22063e10)}
    known |= {"a3": (50, 2.90466e10), "unbalance": (8, 1.70014e13), "letter": (26, 641_478)}
    rows = []
    for name, (k, best) in known.items():
        X = public(name)[0]
        sizes = {"size_min": len(X) // k, "size_max": -(-len(X) // k)}
        fits = [
            partial(calls.fitted, "fastcluster_jit", "KMeans", "labels_", n_clusters=k, random_state=seed, **sizes)
            for seed in range(5)
        ]
        found = [duels.measure(Side("", fit, "ours"), X, costs.of_labels) for fit in fits]
        excess = np.array([each.cost * len(X) / best - 1 for each in found])
        cells = f"{np.median(excess):z.3%}", f"{excess.max():z.3%}", duration(np.mean([each.seconds for each in found]))
        rows.append([name, str(k), f"{best:.6g}", *cells, verdict(excess.max() <= 5e-4)])
        print(rows[-1])
    note = "Default fits from five seeds, above the best sums of squares that zhu-he/regularized-k-means lists."
    header = ["Data", "k", "Best known", "Median excess", "Worst", "Time", "Met"]
    results.tables["quality#limits"]["Equal sizes"] = Table(note, header, rows, "The goal is 0.05%.")


def test_distances(duels: Duels, results: Results) -> None:
    X = real("noise", 20_000)
    own, built_in = (
        partial(our_call, "assign", 1, X[:32], metric=metric) for metric in (calls.largest_gap, "manhattan")
    )
    job = f"`np.abs(a - b).max()`, {_shape(X)}, k=32"
    duels.duel(job, own, Side("SciPy's `cdist`", partial(calls.scipy_nearest, X[:32]), "sklearn"), X, costs.mean, 100)
    duels.duel(job, own, Side("our Manhattan", built_in, "ours"), X, None, 1 / 5)
    for data, n_rows, k, metric in [
        ("flights", 500, 5, "euclidean"),
        ("cytometry", 2000, 3, "euclidean"),
        ("flights", 5000, 20, "euclidean"),
        ("patches48", 12_000, 50, "manhattan"),
        ("blocks128", 50_000, 50, "manhattan"),
    ]:
        X, rival = real(data, n_rows), Side("FasterPAM and its table", partial(calls.fasterpam, k, metric))
        if n_rows > 20_000:
            options = {"n_medoids": k, "distance": metric, "random_state": 0}
            rival = Side("OneBatchPAM", partial(calls.fitted, "onebatch", "OneBatchPAM", "medoid_indices_", **options))
        fit = partial(our_fit, "KMedoids", "medoid_indices_", k, metric=metric)
        duels.duel(f"k-medoids, {metric}, {_shape(X)}, k={k}", fit, rival, X, partial(costs.of_medoids, metric), 2)
    flights = real("flights", 100_000)
    codes = [np.unique(np.floor(column * 2), return_inverse=True)[1] for column in flights.T[:4]]
    X, categorical = np.column_stack([flights[:, 4:], *codes]).astype(np.float32), [6, 7, 8, 9]
    rival = Side("FasterKPrototypes", partial(calls.faster_prototypes, 12, 0.5, categorical))
    fit = _centers(12, "KPrototypes", gamma=0.5, categorical=categorical)
    duels.duel("k-prototypes, 100,000 x (6 + 4), k=12", fit, rival, X, partial(costs.of_prototypes, 0.5, 6), 10)
    results.tables[PAGE]["Functions, medoids and categories"] = Table(NOTE, HEADER, duels.rows)


def test_growth(duels: Duels, results: Results) -> None:
    X, rows = real("patches16", 250_000)[:, ::2], []
    X = np.concatenate([X + np.float32(0.002 * copy) for copy in range(4)])[np.random.default_rng(0).permutation(10**6)]
    gaps, coded, steps = _with_gaps(X), np.column_stack([X, (X[:, :2] * 8).round()]), {"max_iter": 10, "tol": 0}
    jobs: dict[str, tuple[np.ndarray, Callable[[int], Callable[[Any], Any]]]] = {
        "`scale`": (X, lambda n: _centers(16, scale="robust", **steps)),
        "`missing`": (gaps, lambda n: _centers(16, missing="ignore", **steps)),
        "`missing`, a mixture": (
            gaps,
            lambda n: partial(our_fit, "GaussianMixture", "means_", 8, missing="ignore", **steps),
        ),
        "`size_max`": (X, lambda n: _centers(16, size_max=n // 16, **steps)),
        "`fixed_centers`": (X, lambda n: _centers(16, fixed_centers=X[:4], **steps)),
        "geographic": (X[:, :2] * 80, lambda n: _centers(16, metric="geographic", **steps)),
        "a function": (X, lambda n: _centers(16, metric=calls.largest_gap, **steps)),
        "`KMedoids`": (X, lambda n: _centers(16, "KMedoids")),
        "`KPrototypes`": (coded, lambda n: _centers(16, "KPrototypes", categorical=[8, 9], **steps)),
    }
    for title, (table, make) in jobs.items():
        times = [duels.measure(Side("", make(n), "ours"), table[:n], None).seconds for n in (10**4, 10**5, 10**6)]
        rows.append([title, *map(duration, times), f"{times[2] / times[1]:.1f}x", verdict(times[2] < 14 * times[1])])
        print(rows[-1])
    note = "Eight columns of image patches, and ten iterations. `KMedoids` runs to its end."
    header = ["Fit with", "10,000 rows", "100,000", "1,000,000", "Last step", "Met"]
    results.tables[PAGE]["Ten times the rows"] = Table(note, header, rows)
