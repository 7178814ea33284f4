"""How good the answers are, beside scikit-learn's and bkmeans's. A missed goal is reported, and fails nothing."""

import csv
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from bench import inputs, labelled, trials
from bench.report import duration, verdict
from bench.results import Results, Table
from bench.worker import ROOT

pytestmark = pytest.mark.study
PUBLIC_DATA = Path(os.environ.get("FCJ_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
Run = Callable[..., Any]


def public(name: str) -> tuple[np.ndarray, np.ndarray | None]:
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data sets are absent; set FCJ_PUBLIC_DATA to their folder")
    with np.load(PUBLIC_DATA / f"{name}.npz") as arrays:
        return arrays["X"].astype(float).reshape(len(arrays["X"]), -1), arrays.get("centres")


def real(name: str, n: int | None = None) -> np.ndarray:
    try:
        return inputs.load(name, n)
    except inputs.MissingInput as reason:
        pytest.skip(str(reason))


def mean_time(fits: list[trials.Fit]) -> float:
    return float(np.mean([fit.seconds for fit in fits]))


def finds_all(found: np.ndarray, true: np.ndarray) -> bool:
    table = np.square(found[:, None] - true).sum(axis=2)
    return len(set(table.argmin(axis=0))) == len(set(table.argmin(axis=1))) == len(true)


def test_true_clusters(run: Run, results: Results) -> None:
    sizes = {"s1": 15, "s2": 15, "s3": 15, "s4": 15, "a1": 20, "a2": 35, "a3": 50, "birch1": 100, "birch2": 100}
    rows = []
    for name, k in (sizes | {"unbalance": 8}).items():
        X, true = public(name)
        seeds = {"ours": 20, "sklearn": 20, "bkmeans": 20 if len(X) < 10_000 else 3}
        fits = {library: run(trials.kmeans, library, X, k, n_seeds, {}) for library, n_seeds in seeds.items()}
        true = min(fits["bkmeans"], key=lambda fit: fit.cost).centers if true is None else true
        found = {library: sum(finds_all(fit.centers, true) for fit in runs) for library, runs in fits.items()}
        cells = [f"{found[library]} of {len(runs)}, {duration(mean_time(runs))}" for library, runs in fits.items()]
        rows.append([name, str(k), *cells, verdict(found["ours"] >= 19)])
    note = (
        "Seeds in which a default fit finds every true cluster, and its mean time. The sets are "
        "those of Fränti and Sieranoja (2018). For s2, s4, a2 and birch2, bkmeans's best fit stands in for the truth."
    )
    results.tables["quality"]["True clusters"] = Table(
        note, ["Data", "k", "Ours", "scikit-learn", "bkmeans", "Met"], rows, "The goal is 19 of 20."
    )


DEFAULT_FITS = [
    ("pixels", 1_000_000, 64),
    ("cities", None, 256),
    ("flights", None, 64),
    ("cytometry", None, 64),
    ("cytometry", None, 256),
    ("patches48", 100_000, 128),
    ("patches147", 50_000, 64),
    ("digits", None, 64),
    ("embeddings", None, 128),
]


def test_default_fits(run: Run, results: Results) -> None:
    rows = []
    for name, n, k in DEFAULT_FITS:
        X, goal = real(name, n), 10 if name == "embeddings" else 15
        ours, *peers = (run(trials.kmeans, library, X, k, 3, {}) for library in ("ours", "sklearn", "sklearnex"))
        own_cost, *costs = (np.mean([fit.cost for fit in fits]) for fits in (ours, *peers))
        ratio, times = (
            min(map(mean_time, peers)) / mean_time(ours),
            [duration(mean_time(fits)) for fits in (ours, *peers)],
        )
        figures = [
            f"{ratio:.1f}x",
            f"{goal}x",
            f"{own_cost / min(costs):.4f}",
            verdict(ratio >= goal and own_cost <= min(costs)),
        ]
        rows.append([name, "{:,} x {}".format(*X.shape), str(k), *times, *figures])
    note = (
        "`KMeans(k).fit(X)`, as means of three seeds. The objective is ours over the better peer's: below 1 is better."
    )
    header = ["Data", "Shape", "k", "Ours", "scikit-learn", "sklearnex", "Ratio", "Goal", "Objective", "Met"]
    results.tables["quality"]["Default fits"] = Table(note, header, rows)


def test_published_optima(run: Run, results: Results) -> None:
    entrants = {"ours": {"refine": "thorough"}, "sklearn": {"n_init": 100}, "bkmeans": {}}
    public("iris")
    with open(PUBLIC_DATA / "kmeans_published.csv") as table:
        values = list(csv.DictReader(table))
    rows = []
    for name in dict.fromkeys(value["data"] for value in values):
        X, cells = public(name)[0], []
        published = {int(value["k"]): float(value["sum_of_squares"]) for value in values if value["data"] == name}
        for library, options in entrants.items():
            fits = [run(trials.kmeans, library, X, k, 1, options)[0] for k in published]
            gaps = np.array([fit.cost for fit in fits]) / list(published.values()) - 1
            seconds = duration(sum(fit.seconds for fit in fits))
            cells.append(f"{np.count_nonzero(gaps < 1e-3)} of {len(gaps)}, {abs(gaps.max()):.2%}, {seconds}")
        rows.append([name, *cells])
    note = (
        "Values of k at which a fit comes within 0.1% of the published sum of squares, the worst gap, and the total "
        "time. The values for iris, ruspini and gr202 "
        "are proven optima, and those for d15112 and skin the best known."
    )
    header = ["Data", 'Ours, `refine="thorough"`', "scikit-learn, `n_init=100`", "bkmeans"]
    results.tables["quality"]["Published sums of squares"] = Table(
        note, header, rows, "The goal is 90% of them, in less time than scikit-learn's."
    )


def test_published_likelihoods(run: Run, results: Results) -> None:
    published = [
        ("faithful", "tied", 3, -1126.326),
        ("diabetes", "full", 3, -2295.118),
        ("galaxies", "full", 3, -203.179),
        ("faithful", "full", 2, -1130.264),
        ("banknote", "full", 2, -718.396),
    ]
    rows = []
    for name, kind, k, value in published:
        entrants = [("ours", {"refine": "thorough"}), ("ours", {}), ("sklearn", {})]
        fits = [
            run(trials.mixture, library, public(name)[0], k, {"covariance_type": kind} | options)
            for library, options in entrants
        ]
        cells = [f"{likelihood:.3f}, {duration(seconds)}" for seconds, likelihood, _ in fits]
        rows.append([f"{name}, {kind}, k={k}", str(value), *cells, verdict(fits[0][1] > value - 1e-3)])
    note = "Total log-likelihoods. The first three are from mclust's vignette, the others scikit-learn's best."
    header = ["Mixture", "Known", '`refine="thorough"`', "Our default", "scikit-learn's default", "Met"]
    results.tables["quality"]["Known likelihoods"] = Table(note, header, rows)


def test_labelled_tables(run: Run, results: Results) -> None:
    rows, losses = [], []
    for title, tables, allowed in (("Planted groups", labelled.planted(), 0), ("Real", labelled.real(), 1 / 30)):
        scores = {
            f"{name}, {kind}": [run(trials.agreement, library, X, truth, kind) for library in ("ours", "sklearn")]
            for name, X, truth in tables
            for kind in ("full", "tied", "diag", "spherical")
        }
        ours, peer = np.transpose(list(scores.values()))
        behind, ahead = np.count_nonzero(ours < peer - 0.05), np.count_nonzero(ours > peer + 0.05)
        met = behind <= allowed * len(scores) and ours.mean() > peer.mean()
        figures = str(len(scores)), f"{ours.mean():.3f}", f"{peer.mean():.3f}", str(ahead), str(behind)
        rows.append([title, *figures, verdict(met)])
        losses += [f"{name} ({a:.2f} against {b:.2f})" for name, (a, b) in scores.items() if a < b - 0.05]
    note = (
        "Default mixtures on tables whose groups are known, under each covariance type. The score is the adjusted "
        "Rand index, which is 1 for the true groups and 0 for chance, as a mean of five seeds. Planted groups stand "
        "beside flags, ratings, counts, mostly-zero amounts, or skewed, faint, loud or rounded columns. The real "
        "tables are scikit-learn's iris, wine, breast cancer and digits, and the Palmer penguins (Horst, Hill and "
        "Gorman), each as it comes, standardised, and beside a flag. Ahead and behind mean by more than 0.05. "
        f"We are behind on: {'; '.join(losses) or 'none'}."
    )
    goal = "The goal is to be ahead on average, and behind on no planted table and on one real table in 30 at most."
    header = ["Tables", "Cases", "Ours", "scikit-learn", "Ahead", "Behind", "Met"]
    results.tables["quality"]["Mixtures of labelled tables"] = Table(note, header, rows, goal)


def test_acceleration(run: Run, results: Results) -> None:
    rows = []
    for d, k in [(2, 3), (5, 4), (10, 8)]:
        for tol in (1e-4, 1e-6, 1e-8):
            fits = []
            for rng in map(np.random.default_rng, range(5)):
                X = rng.normal(0, 2 / d**0.5, (k, d))[rng.integers(k, size=5000)] + rng.standard_normal((5000, d))
                options = {"means_init": X[:k], "tol": tol, "max_iter": 10_000}
                fits.append(
                    [run(trials.mixture, "ours", X, k, options | {"refine": refine}) for refine in (None, "auto")]
                )
            (_, plain_likelihood, plain), (_, likelihood, fast) = np.mean(fits, axis=0)
            figures = f"{plain:.0f}", f"{fast:.0f}", f"{plain / fast:.1f}x", f"{likelihood - plain_likelihood:+.2f}"
            rows.append([f"d={d}, k={k}", f"{tol:g}", *figures, verdict(plain >= 2 * fast)])
    note = "Passes to convergence on 5,000 rows from overlapping normal components, as means of five."
    header = ["Mixture", "`tol`", "Plain", "Accelerated", "Ratio", "Gain in log-likelihood", "Met"]
    results.tables["quality"]["Accelerated EM"] = Table(note, header, rows, "The goal is 2x.")


def test_choosing_k(run: Run, results: Results) -> None:
    sets = [(name, public(name)[0], range(2, 26), str(len(public(name)[1]))) for name in ("s1", "a1", "unbalance")]
    sets.append(("cytometry", real("cytometry"), range(2, 17), ""))
    rows = []
    for name, X, ks, true in sets:
        for criterion in ("calinski_harabasz", "silhouette", "bic")[:: 1 if true else 2]:
            (own, k), (peer, peer_k) = (
                run(trials.choose_k, library, X, ks, criterion) for library in ("ours", "sklearn")
            )
            cells = (
                f"{k}, {duration(own)}",
                f"{peer_k}, {duration(peer)}",
                f"{peer / own:.1f}x",
                verdict(peer >= 10 * own),
            )
            rows.append([name, f"{ks[0]} to {ks[-1]}", criterion, true, *cells])
    note = "The k chosen and the time, for `select_k` and the same loop in scikit-learn."
    header = ["Data", "ks", "Criterion", "True k", "Ours", "scikit-learn", "Ratio", "Met"]
    results.tables["quality"]["Choosing k"] = Table(note, header, rows, "The goal is 10x.")


def test_silhouettes(run: Run, results: Results) -> None:
    rows = []
    for name in ("cities", "patches48", "embeddings"):
        X, labels = real(name, 10_000), np.arange(10_000) % 20
        for metric in ("euclidean", "manhattan", "cosine"):
            (own, score), (peer, peer_score) = (
                run(trials.silhouette, library, X, labels, metric) for library in ("ours", "sklearn")
            )
            assert score == pytest.approx(peer_score, abs=1e-4)
            cells = duration(own), duration(peer), f"{peer / own:.1f}x", verdict(peer >= 5 * own)
            rows.append([name, "{:,} x {}".format(*X.shape), metric, *cells])
    header = ["Data", "Shape", "Metric", "Ours", "scikit-learn", "Ratio", "Met"]
    results.tables["quality"]["Silhouettes"] = Table(
        "`silhouette_score` with 20 clusters.", header, rows, "The goal is 5x."
    )
