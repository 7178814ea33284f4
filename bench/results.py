"""What a run has measured, and the comparisons drawn from it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from bench.cases import Case
from bench.contenders import OURS, PEERS
from bench.race import Result


class Figure(NamedTuple):
    """One start-up or memory measurement."""

    title: str
    value: str
    goal: str = ""
    met: bool | None = None


class Table(NamedTuple):
    note: str
    header: list[str]
    rows: list[list[str]]
    goal: str = ""  # This and the columns "Goal" and "Met" are printed, but not published.


@dataclass
class Results:
    races: dict[Case, dict[str, Result]] = field(default_factory=lambda: defaultdict(dict))
    threads: dict[Case, dict[int, Result]] = field(default_factory=lambda: defaultdict(dict))
    growth: dict[str, dict[Case, Result]] = field(default_factory=lambda: defaultdict(dict))
    figures: list[Figure] = field(default_factory=list)
    tables: dict[str, dict[str, Table]] = field(default_factory=lambda: defaultdict(dict))  # by page, or page#part
    limits: tuple[float, float] | None = None  # multiply-adds a second, bytes a second


def fastest_peer(race: dict[str, Result]) -> str | None:
    timed = [name for name in race if name in PEERS and race[name].seconds is not None]
    return min(timed, key=lambda name: race[name].seconds, default=None)


def speedup(race: dict[str, Result], contender: str = OURS) -> float | None:
    """The fastest peer's time over the contender's: a lower bound if that peer timed out."""
    peer = fastest_peer(race)
    if peer is None or contender not in race or race[contender].problem:
        return None
    return race[peer].seconds / race[contender].seconds


def brute_force_seconds(case: Case, result: Result, limits: tuple[float, float]) -> dict[str, float]:
    """The time that skipping no work would take at each of the machine's limits."""
    n, d = result.shape
    passes = case.k if case.job == "seed" else result.n_iter or 1
    per_element = {
        "seed": case.trials,
        "full": case.k * (d + 3),  # a triangular product, a symmetric outer product and the mean
        "diag": case.k * 4,
        "spherical": case.k * 2,
        "tied": case.k * 2,
    }.get(case.covariance or case.job, case.k)
    words = passes * n * d * (2 if case.dtype == "float64" else 1)
    return {"arithmetic": words * per_element / limits[0], "memory": 4 * words / limits[1]}
