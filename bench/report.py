"""Turn results into Markdown."""

import itertools
import math
import platform
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

from pytest_benchmark.plugin import get_cpu_info

from bench import peers
from bench.cases import Case
from bench.contenders import CONTENDERS, OURS, OURS_AVX2
from bench.inputs import CREDITS
from bench.race import Result
from bench.results import Results, Table, brute_force_seconds, fastest_peer, speedup
from bench.worker import Missing

_OWN_PACKAGES = "fastcluster-jit", "numba", "numpy", "scikit-learn", "pyarrow", "dask"
_HEADLINE_JOBS = "kmeans", "manhattan", "em", "seed", "predict"
_RACE_NOTES = """\
Each time is a whole public call after a warm-up, from the same start, with 30 iterations for Euclidean
and cosine k-means, 15 for Manhattan and 10 for EM. Fast calls give the best of three.

- "(12 it.)" marks a contender that stopped early. mlpack and pyclustering do not report their count.
- ">" marks a lower bound, where a peer timed out.
- The objective is ours over the fastest peer's, recomputed in float64: below 1 is better. For EM it is
  the peer's likelihood over ours, per row and column. Seeding is random, so there it varies by chance.
- The built-in inputs for EM are standardised and carry 3% noise, without which peers fail.
- SuperKMeans is approximate and takes no start. For cosine, scikit-learn runs Euclidean k-means on unit
  rows, which is not quite the same job. For `assign`, scikit-learn and sklearnex return no distances."""


def duration(seconds: float) -> str:
    scale, unit = next((pair for pair in ((1, "s"), (1e3, "ms")) if seconds * pair[0] >= 0.9995), (1e6, "µs"))
    return f"{seconds * scale:.3g} {unit}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], published: bool = False) -> str:
    shown = [not (published and title in ("Goal", "Met", "Case")) for title in header]
    lines = [list(itertools.compress(line, shown)) for line in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def _time(case: Case, result: Result | None) -> str:
    if result is None:
        return ""
    if result.seconds is None:
        return "missing" if isinstance(result.problem, Missing) else "failed"
    early = f" ({result.n_iter} it.)" if result.n_iter is not None and result.n_iter < case.iterations else ""
    return ("> " if result.problem else "") + duration(result.seconds) + early


def shape_of(result: Result) -> str:
    return "{:,} x {}".format(*result.shape) if result.shape else ""


def verdict(met: bool | None) -> str:
    return {True: "yes", False: "**no**", None: ""}[met]


def _objective_ratio(case: Case, own: Result | None, peer: Result | None) -> str:
    if own is None or peer is None or own.objective is None or peer.objective is None:
        return ""
    if case.job == "em":  # a log density has no natural zero, so compare the densities themselves
        return f"{math.exp(min((own.objective - peer.objective) / own.shape[1], 10)):.4f}"
    return f"{own.objective / peer.objective:.4f}" if peer.objective else ""


def _race_row(case: Case, race: dict[str, Result]) -> list[str]:
    peer, ratio = fastest_peer(race), speedup(race)
    bound = "> " if peer and race[peer].problem else ""
    met = None if ratio is None or case.goal is None else ratio >= case.goal
    return [
        case.name,
        case.task,
        case.subject,
        shape_of(next(iter(race.values()))),
        str(case.k),
        _time(case, race.get(OURS)),
        CONTENDERS[peer].title if peer else "",
        _time(case, race.get(peer)),
        f"{bound}{ratio:.1f}x" if ratio else "",
        f"{case.goal:g}x" if case.goal else "",
        "unknown" if bound and met is False else verdict(met),
        _time(case, race.get("sklearn")),
        _objective_ratio(case, race.get(OURS), race.get(peer)),
        _time(case, race.get(OURS_AVX2)),
    ]


def _race(results: Results, published: bool) -> list[str]:
    header = ["Case", "Job", "Data", "Shape", "k", "Ours", "Fastest peer", "Its time", "Ratio", "Goal", "Met"]
    header += ["scikit-learn", "Objective", "Ours on AVX2"]
    rows = [_race_row(case, race) for case, race in results.races.items()]
    filled = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    header, *rows = zip(*filled, strict=True) if rows else [header]
    return [_table(header, rows, published), _RACE_NOTES] if rows else []


def headline(results: Results) -> str:
    """The least and the greatest lead in each kind of job."""
    by_job: dict[str, list[tuple[Case, dict[str, Result]]]] = {}
    for case, race in sorted(results.races.items(), key=lambda pair: speedup(pair[1]) or 0):
        if speedup(race):
            by_job.setdefault({"cosine": "kmeans", "assign": "predict"}.get(case.job, case.job), []).append(
                (case, race)
            )
    ends = [
        _race_row(*pair)[1:9] for job in _HEADLINE_JOBS if job in by_job for pair in (by_job[job][-1], by_job[job][0])
    ]
    return _table(["Job", "Data", "Shape", "k", "Ours", "Fastest other", "Its time", "Ratio"], ends)


def _problems(results: Results) -> list[str]:
    cases: dict[str, list[str]] = {}
    for case, race in results.races.items():
        for name, result in race.items():
            if result.problem:
                cases.setdefault(f"{CONTENDERS[name].title}: {result.problem}", []).append(case.name)
    return ["\n".join(f"- {what} in {', '.join(names)}" for what, names in cases.items())] if cases else []


def _limits(results: Results) -> list[str]:
    if results.limits is None:
        return []
    rows = []
    for case, race in results.races.items():
        if OURS in race and not race[OURS].problem:
            floors = brute_force_seconds(case, race[OURS], results.limits)
            limit = max(floors, key=floors.get)
            rows.append(
                [f"{case.task}: {case.subject}, k={case.k}", limit, f"{floors[limit] / race[OURS].seconds:.0%}"]
            )
    text = (
        f"Measured limits: {results.limits[0] / 1e9:.0f} G float32 multiply-adds a second in a matrix "
        f"product, and {results.limits[1] / 1e9:.0f} GB/s in a streaming read. The share is our rate, "
        "counted as if no work were skipped, over the tighter limit. Above 100%, work was skipped or the "
        "input stayed in cache."
    )
    return [text, _table(["Job", "Tighter limit", "Share"], rows)] if rows else [text]


def _threads(results: Results) -> list[str]:
    rows = []
    for case, runs in results.threads.items():
        one, two = runs.get(1), runs.get(2)
        both = one and two and not (one.problem or two.problem)
        gain = f"{one.seconds / two.seconds:.2f}x" if both else ""
        rows.append([f"{case.task}: {case.subject}, k={case.k}", _time(case, one), _time(case, two), gain])
    return [_table(["Job", "One thread", "Two threads", "Gain"], rows)] if rows else []


def _growth(results: Results) -> list[str]:
    rows = [
        [axis, shape_of(result), str(case.k), _time(case, result)]
        for axis, runs in results.growth.items()
        for case, result in runs.items()
    ]
    text = "Euclidean k-means on image patches. Each step multiplies one of n, d and k by four."
    return [text, _table(["Growing", "Shape", "k", "Time"], rows)] if rows else []


def _figures(results: Results, published: bool) -> list[str]:
    rows = [[figure.title, figure.value, figure.goal, verdict(figure.met)] for figure in results.figures]
    text = (
        "First calls include all imports. Memory is the peak that `tracemalloc` sees above the input, "
        "in a fit with k=16, the default start and 10 iterations."
    )
    return [text, _table(["Measurement", "Result", "Goal", "Met"], rows, published)] if rows else []


def _setting(threads: int) -> list[str]:
    own = [f"{name} {metadata.version(name)}" for name in _OWN_PACKAGES]
    versions = [f"fastcluster_jit and scikit-learn ran on Python {platform.python_version()}, with {', '.join(own)}."]
    if found := peers.record():
        python, installed = found.pop("Python"), [f"{name} {version}" for name, version in found.items() if version]
        versions.append(f"The other peers ran on Python {python}: {', '.join(installed)}.")
    if missing := [name for name in peers.PEERS if found and not found.get(name)]:
        versions.append(f"These could not be installed: {', '.join(missing)}.")
    cpu = get_cpu_info()
    vectors = next((flag for flag in ("avx512f", "avx2", "asimd") if flag in cpu.get("flags", ())), None)
    hardware = [cpu.get("brand_raw"), vectors, f"{platform.system()} {platform.machine()}"]
    return [f"{', '.join(filter(None, hardware))}, {threads} threads.", " ".join(versions)]


def markdown(results: Results, threads: int, *, published: bool = False) -> str:
    chart = ["![Our speed over the fastest peer's, for each case](performance.png)"] if published else []
    sections = {
        "Hardware and versions": _setting(threads),
        "The race": chart + _race(results, published),
        "Missing, failed and timed out": _problems(results),
        "Share of the machine's limits": _limits(results),
        "From one thread to two": _threads(results),
        "Growth in n, d and k": _growth(results),
        "Start-up and memory": _figures(results, published),
        "Data": ["\n".join(f"- {name}: {source}" for name, source in CREDITS.items())] if published else [],
    }
    return _page(sections)


def tables_markdown(tables: dict[str, Table], published: bool = False) -> str:
    return _page(
        {
            title: [note if published else f"{note} {goal}".strip(), _table(header, rows, published)]
            for title, (note, header, rows, goal) in tables.items()
        }
    )


def _page(sections: dict[str, list[str]]) -> str:
    return "\n\n".join("\n\n".join([f"## {title}", *parts]) for title, parts in sections.items() if parts)


def publish(text: str, page: Path, part: str = "bench") -> None:
    """Replace what lies between the page's markers, adding them if they are absent."""
    old = page.read_text("utf-8") if page.exists() else f"# {page.stem.title()}\n"
    begin, end = f"<!-- {part}:begin -->", f"<!-- {part}:end -->"
    before, found, rest = old.partition(begin)
    after = rest.partition(end)[2] or "\n"
    gap = "" if found else "\n"
    page.write_text(f"{before}{gap}{begin}\n\n{text}\n\n{end}{after}", "utf-8")
