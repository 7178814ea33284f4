"""Draw the race: one bar for each case, with both times."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bench.contenders import CONTENDERS, OURS
from bench.report import duration, shape_of
from bench.results import Results, fastest_peer, speedup


def draw(results: Results, path: Path) -> None:
    races = sorted(
        ((case, race) for case, race in results.races.items() if speedup(race)), key=lambda pair: pair[0].task
    )
    figure = Figure(figsize=(11, 1.4 + 0.25 * len(races)), layout="constrained")
    axes, ratios = figure.subplots(), [speedup(race) for _, race in races]
    for row, ((_, race), ratio) in enumerate(zip(races, ratios, strict=True)):
        peer = fastest_peer(race)
        axes.barh(row, ratio - 1, left=1, height=0.7, color="#2a78b5" if ratio >= 1 else "#e08a2e")
        times = f"{duration(race[OURS].seconds)} against {duration(race[peer].seconds)} for {CONTENDERS[peer].title}"
        axes.text(1.06 * max(ratio, 1), row, f"{ratio:.1f}x: {times}", va="center", fontsize=8)
    axes.set_xscale("log")
    axes.set_xlim(0.9 * min(1, *ratios), 30 * max(1, *ratios))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    titles = [f"{case.task}: {case.subject}, {shape_of(race[OURS])}, k={case.k}" for case, race in races]
    axes.set_yticks(range(len(races)), titles, fontsize=8)
    axes.set_ylim(len(races), -1)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_title("How many times as fast as the fastest other library", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def draw_costs(panels: dict[str, tuple[list[Any], list[Any]]], path: Path) -> None:
    """Cost against time, for our settings and for the peers."""
    figure = Figure(figsize=(4.2 * len(panels), 3.8), layout="constrained")
    for axes, (title, sides) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for outcomes, colour, label in zip(sides, ("#2a78b5", "#e08a2e"), ("fastcluster_jit", "others"), strict=True):
            axes.scatter(
                [each.seconds for each in outcomes], [each.cost for each in outcomes], color=colour, label=label
            )
            for name, seconds, cost in outcomes:
                axes.annotate(name, (seconds, cost), (4, 4), textcoords="offset points", fontsize=8, color=colour)
        axes.set(xscale="log", xlabel="seconds", ylabel="mean squared distance", title=title)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.margins(0.3, 0.12)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, fontsize=8)
    figure.savefig(path, dpi=100)
