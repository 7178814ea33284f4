"""Draws the picture in the README."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import fastcluster_jit as fcj

FILE, COLUMNS = Path(__file__).with_name("penguins.csv"), ["bill_length_mm", "bill_depth_mm", "body_mass_g"]


def main() -> None:
    penguins = pd.read_csv(FILE)[COLUMNS]
    model = fcj.KMeans(3, scale="standard", missing="ignore", random_state=0).fit(fcj.scan(FILE, COLUMNS))
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    fcj.plot.clusters(model, penguins, ax=left)
    fcj.plot.profiles(model, penguins, ax=right)
    figure.savefig(FILE.parents[1] / "docs" / "penguins.png", dpi=90)


if __name__ == "__main__":
    main()
