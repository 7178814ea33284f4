"""Draw the race: one bar for each case, against its goal."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.contenders import CONTENDERS
from bench.results import Results, fastest_peer, speedup


def draw(results: Results, path: Path) -> None:
    races = {case: race for case, race in results.races.items() if speedup(race)}
    figure = Figure(figsize=(9, 1.6 + 0.26 * len(races)), layout="constrained")
    axes = figure.subplots()
    for row, (case, race) in enumerate(races.items()):
        ratio, goal = speedup(race), case.goal or 1
        axes.barh(row, ratio - 1, left=1, height=0.7, color="#2a78b5" if ratio >= goal else "#e08a2e")
        axes.plot(goal, row, "k|", markersize=12)
        label = f"{ratio:.1f}x {CONTENDERS[fastest_peer(race)].title}"
        axes.text(1.06 * max(ratio, goal), row, label, va="center", fontsize=8)
    ratios = [1, *map(speedup, races.values()), *(case.goal or 1 for case in races)]
    axes.set_xscale("log")
    axes.set_xlim(0.9 * min(ratios), 3 * max(ratios))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    axes.set_yticks(range(len(races)), [case.name for case in races], fontsize=8)
    axes.set_ylim(len(races), -1)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_title("Speed over the fastest peer (tick: the goal; orange: below it)", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
