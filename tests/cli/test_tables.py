"""From a messy table to labelled rows, in one command."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_partition, groups, with_gaps

import fastcluster_jit as fcj

X, TRUTH = groups(np.random.default_rng(0), [[20, 20, 2], [45, 60, 9], [70, 30, 20]], 1, size=100)
NUMBERS = ["age", "pay", "visits"]
FIT = "--scale standard --missing ignore --exclude zip,load"


@pytest.fixture
def table(command_line, rng):
    frame = pd.DataFrame((X * [1, 1000, 1]).round(2), columns=NUMBERS)
    frame["age"] = with_gaps(rng, frame[["age"]].to_numpy())
    frame.insert(0, "customer_id", rng.permutation(300) + 1000)
    frame["note"] = np.resize(["=1+1", 'say "hi", twice', "two\nlines", "", "NA", " padded ", "é"], 300)
    frame["zip"], frame["plan"] = np.resize(["007", "10115", ""], 300), np.array(["basic", "None", "pro"])[TRUTH]
    frame["load"] = rng.integers(1, 5, 300)
    frame.to_csv("rows.csv", index=False)
    frame.to_parquet("rows.parquet")
    return frame


@pytest.fixture(params=["held", "streamed"])
def either_size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("fastcluster_jit.cli.rows.MOST_BYTES_HELD", 0)
        monkeypatch.setattr("fastcluster_jit._io.csv_files._PIECE", 500)
        monkeypatch.setattr("fastcluster_jit._io.streams.rows_per_block", lambda n_columns: 64)


def cells(path, delimiter=","):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


def summary_of(outcome):
    assert outcome[0] == 0, outcome[2]
    return json.loads(outcome[1])


def test_the_whole_job(command_line, table, either_size):
    status, text, notes = command_line(f"kmeans rows.csv -k 2..6 {FIT} --output out.parquet --save m.npz --plot p.png")
    assert status == 0 and "high visits" in text and "33.3%" in text
    assert all(name in notes for name in ("'customer_id'", "'note'", "'plan'"))
    found = pd.read_parquet("out.parquet")
    assert_same_partition(found["label"].to_numpy(), TRUTH)
    pd.testing.assert_frame_equal(found.drop(columns="label"), table)
    assert command_line("predict m.npz rows.parquet --output again.parquet --labels labels.npy")[0] == 0
    pd.testing.assert_frame_equal(pd.read_parquet("again.parquet"), found)
    assert_array_equal(np.load("labels.npy"), found["label"])


@pytest.mark.parametrize(("suffix", "delimiter"), [("csv", ","), ("tsv", "\t")])
@pytest.mark.parametrize(
    "line", [f"kmeans rows.csv -k 3 {FIT}", "gmm rows.csv -k 3 --missing ignore --columns age,pay"]
)
def test_cells_stay_the_text_that_they_were(command_line, table, either_size, line, suffix, delimiter):
    assert command_line(f"{line} --output out.{suffix}")[0] == 0
    found = cells(f"out.{suffix}", delimiter)
    assert [row[:-1] for row in found] == cells("rows.csv") and found[0][-1] == "label"
    assert_same_partition(np.array([row[-1] for row in found[1:]]), TRUTH)


def test_parquet_becomes_text_and_codes_stay_text(command_line, table):
    assert command_line(f"kmeans rows.parquet -k 3 {FIT} --output out.csv.gz")[0] == 0
    assert_array_equal(pd.read_csv("out.csv.gz", dtype=str, na_filter=False)[["note", "zip"]], table[["note", "zip"]])
    Path("codes.csv").write_text(
        "a;card;phone;part;flag\n1,5;12345678901234567890;+4930;12E3;true\n2,5;1;+4940;7;False\n"
    )
    assert command_line("kmeans codes.csv -k 1 --columns a --decimal , --output out.parquet")[0] == 0
    first = {"a": 1.5, "card": "12345678901234567890", "phone": "+4930", "part": "12E3", "flag": True, "label": 0}
    assert pyarrow.parquet.read_table("out.parquet").to_pylist()[0] == first


def test_a_taken_name_and_other_mistakes_leave_the_old_output(command_line, table):
    table.assign(label="x").to_csv("taken.csv", index=False)
    Path("out.csv").write_text("old")
    for line, message in [
        (f"kmeans taken.csv -k 3 {FIT} --output out.csv", "--label-column"),
        ("kmeans rows.csv -k 3 --exclude zip --output out.csv", "--missing ignore"),
        ("kmeans rows.parquet -k 3 --output out.csv", "--missing ignore"),
        ("kmeans rows.csv -k 3 --exclude salary --output out.csv", "'salary'"),
        (f"kmeans rows.csv -k 3 {FIT} --weights age --output out.csv", "'age' is missing at row"),
        (f"kmeans rows.csv -k 3 {FIT} --size-max 99 --output out.csv", "--size-max 3 x 99 = 297"),
        (f"kmeans rows.csv -k 3 {FIT} --output out.xlsx", "writes .csv, .tsv or .parquet"),
        (f"kmeans rows.csv -k 3 {FIT} --output rows.csv", "write over"),
    ]:
        status, _, error = command_line(line)
        assert status == 1 and message in error and Path("out.csv").read_text() == "old"
    assert command_line(f"kmeans taken.csv -k 3 {FIT} --output out.csv --label-column segment")[0] == 0
    assert cells("out.csv")[0][-2:] == ["label", "segment"]


def test_a_loud_column_is_named(command_line, table):
    notes = command_line("kmeans rows.csv -k 3 --columns pay,visits")[2]
    assert "'pay'" in notes and "--scale" in notes
    assert "--scale" not in command_line("kmeans rows.csv -k 3 --columns pay,visits --scale robust")[2]


@pytest.mark.parametrize("file", ["rows.csv", "rows.parquet"])
def test_weights(command_line, table, either_size, file):
    line = f"{file} -k 3 --missing ignore --exclude zip --weights load --json"
    summary = summary_of(command_line(f"kmeans {line}"))
    assert summary["columns"] == NUMBERS
    assert sorted(summary["sizes"]) == sorted(table.groupby(TRUTH)["load"].sum())
    summary = summary_of(command_line(f"gmm {line}"))
    assert_allclose(sorted(summary["weights"]), sorted(table.groupby(TRUTH)["load"].sum() / table["load"].sum()))


def test_territories(command_line, rng, either_size):
    stops = pd.DataFrame({"name": "stop", "lat": rng.uniform(50, 52, 400), "lon": rng.uniform(4, 7, 400)})
    stops.assign(load=rng.integers(1, 9, 400)).to_csv("stops.csv", index=False)
    Path("depots.csv").write_text("depot,lon,lat\nDelft,4.36,52.01\n")
    line = "kmeans stops.csv -k 4 --metric geographic --weights load --size-max 480 --fixed-centers depots.csv --json"
    summary, found = summary_of(command_line(f"{line} --output out.csv --plot map.svg")), pd.read_csv("out.csv")
    assert summary["centers"][0] == [52.01, 4.36]
    assert found.groupby("label")["load"].sum().tolist() == summary["sizes"] == summary["description"]["sizes"]
    assert max(summary["sizes"]) <= 480
    assert "swapped" in command_line(f"{line} --columns lon,lat")[2]


@pytest.mark.parametrize("file", ["rows.csv", "rows.parquet"])
def test_categories(command_line, table, file):
    line = f"kmeans {file} -k 2..4 --categorical plan --scale standard --exclude zip,load,age --save m.npz --json"
    summary = summary_of(command_line(f"{line} --output out.csv --plot p.png"))
    assert summary["columns"] == ["pay", "visits", "plan"]
    assert {center[2] for center in summary["centers"]} == {"basic", "None", "pro"}
    labels = pd.read_csv("out.csv")["label"]
    assert_array_equal(fcj.load("m.npz").predict(table[summary["columns"]]), labels)
    table[["plan", "visits", "note", "pay"]].to_csv("new.csv", index=False)
    assert command_line("predict m.npz new.csv")[1].split() == list(map(str, labels))


def test_a_table_of_categories_alone(command_line):
    Path("votes.csv").write_text("who,first,second\n" + "ann,yes,yes\nbob,no,no\n" * 3)
    summary = summary_of(command_line("kmeans votes.csv -k 2 --categorical first,second --json --output out.csv"))
    assert sorted(summary["centers"]) == [["no", "no"], ["yes", "yes"]] and summary["columns_left_out"] == ["who"]
    assert len(cells("out.csv")) == 7
