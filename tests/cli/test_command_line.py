import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from support import COVARIANCE_TYPES, METRICS, assert_same_partition, groups, run_python

import fastcluster_jit as fcj

X, TRUTH = groups(np.random.default_rng(0), [[5, 5], [30, 0], [0, 30]], 1, size=1500)
FRAME = pd.DataFrame(X, columns=["x", "y"]).assign(city="Oslo")


@pytest.fixture
def run(command_line):
    FRAME.to_csv("rows.csv", index=False)
    return command_line


def summary_of(outcome):
    assert outcome[0] == 0, outcome[2]
    return json.loads(outcome[1])


@pytest.mark.parametrize("metric", METRICS)
def test_kmeans_gives_what_the_library_gives(run, metric):
    outcome = run(f"kmeans rows.csv -k 3 --metric {metric} --seed 4 --json --labels labels.csv --save model.npz")
    summary, model = summary_of(outcome), fcj.KMeans(3, metric=metric, random_state=4).fit(X)
    assert (summary["n_samples"], summary["objective"], summary["columns"]) == (4500, model.inertia_, ["x", "y"])
    assert (summary["centers"], summary["sizes"]) == (model.cluster_centers_.tolist(), model.cluster_sizes_.tolist())
    assert "'city'" in outcome[2] and summary["columns_left_out"] == ["city"]
    assert_array_equal(pd.read_csv("labels.csv")["label"], model.labels_)
    assert_array_equal(fcj.load("model.npz").predict(FRAME[["x", "y"]]), model.labels_)


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
def test_gmm_gives_what_the_library_gives(run, kind):
    summary = summary_of(run(f"gmm rows.csv -k 3 --covariance {kind} --json"))
    model = fcj.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    assert_allclose([summary["objective"], summary["log_likelihood"] / len(X)], model.score(X))
    text = run(f"gmm rows.csv -k 3 --covariance {kind}")[1]
    for name in ("weights", "means", "covariances"):
        assert summary[name] == getattr(model, f"{name}_").tolist()
        assert all(f"{value:.7g}" in text for value in np.ravel(summary[name]))


def test_k_is_chosen_from_a_range_or_guessed(run):
    assert [summary_of(run(f"{line} --json"))["k"] for line in ("kmeans rows.csv -k 2..6", "gmm rows.csv")] == [3, 3]
    assert summary_of(run("kmeans rows.csv --json"))["k"] == fcj.guess_k(4500)
    assert "chosen" in run("kmeans rows.csv -k 2..6")[1]


READ_LABELS = {"l.npy": np.load, "l.txt": np.loadtxt, "l.parquet": lambda name: pd.read_parquet(name)["label"]}


@pytest.mark.parametrize("command", ["kmeans", "gmm"])
@pytest.mark.parametrize(("file", "labels"), [*zip(["rows.csv", "rows.parquet", "rows.npy"], READ_LABELS, strict=True)])
def test_a_file_too_large_to_hold_is_streamed(run, command, file, labels, monkeypatch):
    monkeypatch.setattr("fastcluster_jit._io.blocks.BLOCK_BYTES", 0)
    monkeypatch.setattr("fastcluster_jit.cli.rows.MOST_BYTES_HELD", 40_000)
    monkeypatch.setattr("fastcluster_jit.cli.rows._SAMPLE_BYTES", 10_000)
    FRAME.to_parquet("rows.parquet")
    np.save("rows.npy", X)
    summary = summary_of(run(f"{command} {file} -k 2..4 --json --labels {labels} --plot p.png --save m.npz"))
    assert summary["n_samples"] == 4500 > summary["selection"]["n_samples"]
    assert_same_partition(np.asarray(READ_LABELS[labels](labels)), TRUTH)
    assert imread("p.png").std() > 0.05
    assert summary_of(run(f"predict m.npz {file} --json"))["objective"] == pytest.approx(summary["objective"])


def test_predict_matches_columns_by_name_or_else_by_order(run):
    run("kmeans rows.csv -k 3 --save model.npz --labels labels.txt")
    FRAME.assign(gap=np.nan, z=1)[["z", "gap", "y", "city", "x"]].to_csv("shuffled.csv", index=False)
    FRAME.rename(columns={"x": "east"}).to_csv("renamed.csv", index=False)
    np.savetxt("bare.txt", X)
    for rest in ("shuffled.csv", "shuffled.csv --columns y,x", "renamed.csv --columns east,1", "bare.txt"):
        assert run(f"predict model.npz {rest}")[:2] == (0, Path("labels.txt").read_text())
    assert "column 'x'" in run("predict model.npz renamed.csv")[2]
    fcj.KMeans(3).fit(pd.DataFrame(X, columns=["1", "0"])).save("digits.npz")
    assert "no column '0'" in run("predict digits.npz rows.csv")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kmeans late.csv", "late.csv: line 4502 (row 4501 of the data), column 'y': '#REF!'"),
        ("predict model.npz late.csv", "late.csv: line 4502"),
        ("kmeans commas.csv", '--decimal ","'),
        ("kmeans missing.csv", "missing.csv: no such file"),
        ("kmeans rows.csv --columns x,w", "rows.csv: there is not exactly one column 'w'"),
        ("kmeans rows.csv -k 2..99999999999", "rows.csv: it has 4,500 rows"),
        ("kmeans rows.csv -k 5..2", "argument -k"),
        ("kmeans rows.csv --metric l7", "'euclidean', 'manhattan', 'cosine'"),
        ("gmm rows.csv --save nowhere/model.npz", "nowhere/model.npz: No such file"),
        ("gmm rows.csv --save ./rows.csv", "would write over an input"),
        ("gmm rows.csv --save labels.txt", "would write over the output of --labels"),
        ("kmeans rows.csv -k 3 --save /dev/full", "/dev/full: No space"),
        ("kmeans rows.csv -k 3 --save model.npz --plot /dev/full", "/dev/full: No space"),
        ("predict rows.csv rows.csv", "rows.csv: it is not a model"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, line, message):
    run("kmeans rows.csv -k 2 --save model.npz --labels labels.txt")
    Path("late.csv").write_text(Path("rows.csv").read_text() + "1,#REF!,Oslo\n")
    FRAME.to_csv("commas.csv", sep=";", decimal=",", index=False)
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    status, output, errors = run(f"{line} --labels labels.txt")
    assert (status > 0, output, errors.count("\n")) == (True, "", 1)
    assert message in errors
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_column_names_stay_text(run):
    pd.DataFrame(X, columns=["\x1b[2J", r"$\oops$"]).to_csv("names.csv", index=False)
    status, output, _ = run("kmeans names.csv -k 2 --plot p.svg")
    assert status == 0 and "\x1b" not in output and r"\x1b[2J" in output
    assert ElementTree.parse("p.svg").getroot().tag.endswith("svg")


IDENTIFIERS = {
    "row": np.arange(4500),
    "shuffled": np.random.default_rng(0).permutation(4500) + 1000,
    "filtered": np.flatnonzero(np.arange(6000) % 4),
    "customer_id": np.random.default_rng(0).choice(10**9, 4500, replace=False),
}


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_an_identifier_is_left_out_unless_it_is_asked_for(run, name):
    FRAME.assign(**{name: IDENTIFIERS[name]}).to_csv("ids.csv", index=False)
    outcome = run("kmeans ids.csv -k 3 --json --labels l.npy --save m.npz")
    assert summary_of(outcome)["columns"] == ["x", "y"] and repr(name) in outcome[2]
    assert_same_partition(np.load("l.npy"), TRUTH)
    assert summary_of(run("predict m.npz ids.csv --json"))["labels"] == np.load("l.npy").tolist()
    assert summary_of(run(f"kmeans ids.csv -k 3 --json --columns x,{name}"))["columns"] == ["x", name]


def test_distinct_whole_measurements_are_kept(run):
    FRAME.assign(paid=np.sort(IDENTIFIERS["customer_id"])).to_csv("paid.csv", index=False)
    assert summary_of(run("kmeans paid.csv -k 3 --json"))["columns"] == ["x", "y", "paid"]


def test_vectors_are_clustered_alone(run):
    pd.DataFrame({"source": np.arange(4500) % 7 * 1000, "v": list(X)}).to_parquet("v.parquet")
    summary = summary_of(run("kmeans v.parquet -k 3 --json --labels l.npy --save m.npz"))
    assert (summary["columns"], summary["columns_left_out"]) == (["v[0]", "v[1]"], ["source"])
    assert_same_partition(np.load("l.npy"), TRUTH)
    assert summary_of(run("predict m.npz v.parquet --json"))["labels"] == np.load("l.npy").tolist()


def test_labels_join_a_log_and_a_summary_that_fails_changes_no_file(run):
    Path("log").write_text("earlier\n")
    command = f"{shlex.quote(sys.executable)} -m fastcluster_jit kmeans rows.csv -k 1"
    subprocess.run(f"{command} --labels /dev/stdout >> log", shell=True, check=True)
    assert Path("log").read_text().startswith("earlier\n" + "0\n" * 4500 + "rows")
    assert subprocess.run(f"{command} --save m.npz > /dev/full", shell=True).returncode and not Path("m.npz").exists()


@pytest.mark.parametrize("k", ["3", "2..4"])
def test_progress_shows_only_on_a_terminal(run, k, monkeypatch):
    assert run(f"kmeans rows.csv -k {k} --columns x,y")[2] == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "100%" in run(f"kmeans rows.csv -k {k} --columns x,y --save model.npz")[2]
    assert fcj.load("model.npz").verbose == 0


def test_help_imports_nothing_slow():
    code = """
        import runpy, sys
        sys.argv[1:] = ["kmeans", "--help"]
        try:
            runpy.run_module("fastcluster_jit", run_name="__main__")
        except SystemExit:
            print("numpy" in sys.modules)
    """
    output = run_python(code)
    assert "--metric" in output and output.endswith("False")


def test_no_command_waits_for_scikit_learn_to_import(tmp_path):
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    code = """
        import sys
        from fastcluster_jit.cli import main
        for line in ("kmeans rows.csv -k 2..4 --save k.npz", "gmm rows.csv --plot p.png", "predict k.npz rows.csv"):
            assert main(line.split()) == 0
        print("sklearn" in sys.modules)
    """
    assert run_python(code, tmp_path).split()[-1] == "False"
