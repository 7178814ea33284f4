import gc
import os
import tempfile

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

import fastcluster_jit as fcj

X = blobs(np.random.default_rng(0), 5000, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr("fastcluster_jit._sources.blocks.BLOCK_BYTES", 0)
    monkeypatch.chdir(tmp_path)


def rows_of(*args, **options):
    return np.concatenate(list(fcj.scan(*args, **options)))


def write_parts(name):
    os.mkdir("parts")
    for number, part in enumerate((FRAME[:7], FRAME[7:7], FRAME[7:])):
        part.to_parquet(f"parts/{number}.parquet")
    open("parts/_SUCCESS", "w").close()


WRITERS = {
    "c.npy": lambda name: np.save(name, X),
    "f.npy": lambda name: np.save(name, np.asfortranarray(X.astype(">f8"))),
    "x.parquet": lambda name: FRAME.set_index(np.arange(5000) ** 2).to_parquet(name, row_group_size=900),
    "parts": write_parts,
    "parts/*.parquet": write_parts,
    "x.csv": lambda name: FRAME.to_csv(name, index=False),
    "x.csv.gz": lambda name: FRAME.to_csv(name, index=False),
    "bare.csv": lambda name: FRAME.to_csv(name, index=False, header=False),
    "excel.csv": lambda name: FRAME.to_csv(name, index=False, sep=";", lineterminator="\r\n\r\n", encoding="utf-8-sig"),
    "x.tsv": lambda name: FRAME.to_csv(name, index=False, sep="\t"),
    "x.txt": lambda name: np.savetxt(name, X),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_fit_in_memory(name):
    WRITERS[name](name)
    assert_array_equal(rows_of(name), X)
    assert_array_equal(rows_of(name, [2, 0]), X[:, [2, 0]])
    found, expected = (fcj.KMeans(4, init=X[:4]).fit(rows) for rows in (fcj.scan(name), X))
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert_array_equal(np.concatenate(list(found.predict_chunks(fcj.scan(name)))), expected.labels_)


@pytest.mark.parametrize("name", ["x.parquet", "x.csv"])
def test_columns_by_name(name):
    frame = FRAME.assign(city="Oslo")
    frame.to_parquet(name) if name.endswith("t") else frame.to_csv(name, index=False)
    model = fcj.KMeans(2).fit(fcj.scan(name, ["c", "a"]))
    assert list(model.feature_names_in_) == ["c", "a"]
    for columns, message in [(None, f"{name}.*column 'city'"), (["d"], "column 'd'"), (["a", "c"], "in that order")]:
        with pytest.raises(ValueError, match=message):
            model.predict(fcj.scan(name, columns))
    assert fcj.scan(name, skip_text=True).heading() == (3, ["a", "b", "c"], ("city",), 0)
    assert_array_equal(rows_of(name, skip_text=True), X)


def test_a_csv_is_parsed_once_and_leaves_nothing_behind(monkeypatch, tmp_path):
    FRAME.to_csv("x.csv", index=False)
    os.mkdir("spool")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spool"))
    calls, parse = [], pyarrow.csv.read_csv
    monkeypatch.setattr(pyarrow.csv, "read_csv", lambda *args: calls.append(1) or parse(*args))
    stream = fcj.scan("x.csv")
    fcj.KMeans(4).fit(stream).predict(stream)
    assert (len(calls), len(os.listdir("spool"))) == (1, 1)
    del stream
    gc.collect()
    assert os.listdir("spool") == []


@pytest.mark.parametrize("name", ["c.npy", "f.npy", "x.parquet", "x.csv.gz"])
def test_a_truncated_or_missing_file_is_named(name):
    with pytest.raises(FileNotFoundError, match=name):
        fcj.scan(name)
    WRITERS[name](name)
    os.truncate(name, os.path.getsize(name) // 2)
    with pytest.raises(ValueError, match=name):
        fcj.KMeans(2).fit(fcj.scan(name))


def test_a_file_that_changes_during_a_fit_is_named():
    np.save("x.npy", X)
    steps = fcj.KMeans(9, init=X[:9], tol=0).iterate(fcj.scan("x.npy"))
    next(steps)
    np.save("x.npy", X[:100])
    with pytest.raises(ValueError, match=r"x\.npy: the file changed"):
        next(steps)
