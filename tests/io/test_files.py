import gc
import io
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

import fastcluster_jit as fcj

X = blobs(np.random.default_rng(0), 5000, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr("fastcluster_jit._io.blocks.BLOCK_BYTES", 0)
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


def write_part(name, frame):
    os.makedirs(os.path.dirname(name), exist_ok=True)
    frame.to_parquet(name, index=False)


def test_a_folder_gives_every_row_in_number_order():
    write_part("parts/part.2.parq", FRAME[:10])
    write_part("parts/part.10.c000", FRAME[10:20][["c", "a", "b"]])
    write_part("elsewhere/0.parquet", FRAME[20:30])
    os.symlink("../elsewhere", "parts/rest")
    for name in ("_SUCCESS", ".part.2.parq.crc"):
        open(f"parts/{name}", "w").close()
    assert_array_equal(rows_of("parts/*"), X[:30])
    Path("parts/README.md").write_text("Three columns.")
    assert_array_equal(rows_of("parts"), X[:30])


@pytest.mark.parametrize("make", [lambda name: Path(name).write_text("1,2,3"), lambda name: os.symlink("gone", name)])
def test_a_file_in_a_folder_that_cannot_be_read_is_named(make):
    write_part("parts/0.parquet", FRAME)
    make("parts/1.c000")
    with pytest.raises((ValueError, FileNotFoundError), match=r"1\.c000"):
        rows_of("parts")


def test_the_keys_of_folders_are_offered():
    FRAME[:4].assign(year=[2020, 2020, 2021, 2021]).to_parquet("parts", partition_cols=["year"], index=False)
    assert fcj.scan("parts").heading()[1:3] == (["a", "b", "c"], ("year",))
    assert_array_equal(rows_of("parts", ["year", "a"]), np.c_[[2020, 2020, 2021, 2021], X[:4, 0]])


@pytest.mark.parametrize("kind", [pa.list_(pa.float32(), 3), pa.list_(pa.float32()), pa.large_list(pa.float32())])
def test_a_column_of_vectors(kind):
    pq.write_table(pa.table({"n": np.arange(5000), "v": pa.array(list(X.astype("f4")), kind)}), "x.parquet")
    assert fcj.scan("x.parquet").heading().names == ["n", "v[0]", "v[1]", "v[2]"]
    assert_array_equal(rows_of("x.parquet", ["v"]), X.astype("f4"), strict=True)
    with pytest.raises(ValueError, match="read whole"):
        rows_of("x.parquet", ["v[1]"])


@pytest.mark.parametrize(("last", "message"), [(None, "no vector at row 4999"), ([1.0], "1 numbers.*row 4999")])
def test_an_uneven_column_of_vectors(last, message):
    pq.write_table(pa.table({"v": [*X[:-1].tolist(), last]}), "x.parquet")
    with pytest.raises(ValueError, match=message):
        rows_of("x.parquet")


def test_a_read_may_give_less_than_was_asked(monkeypatch):
    class Slow(io.FileIO):
        def readinto(self, out):
            return super().readinto(out[:1000])

    np.save("x.npy", X)
    monkeypatch.setattr(Path, "open", lambda path, *_, **__: Slow(path))
    assert_array_equal(rows_of("x.npy"), X)


def test_a_failing_temporary_folder_is_named(monkeypatch, tmp_path):
    FRAME.to_csv("x.csv", index=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(OSError, match=r"temporary folder.*TMPDIR.*gone"):
        rows_of("x.csv")


def test_a_folder_that_a_glob_cannot_list_is_named(monkeypatch):
    write_part("parts/open/0.parquet", FRAME)
    write_part("parts/locked/0.parquet", FRAME)
    scandir = os.scandir

    def locked(path):  # Permissions would not stop root.
        if "locked" in str(path):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", locked)
    for pattern in ("parts/*/*.parquet", "parts/**/*.parquet"):
        with pytest.raises(PermissionError, match="locked"):
            fcj.scan(pattern)


def test_a_file_of_modest_size_is_fitted_in_a_few_passes(rng, tmp_path):
    np.save(tmp_path / "rows.npy", rng.random((100_000, 6)))
    assert fcj.KMeans(20, random_state=0).fit(fcj.scan(tmp_path / "rows.npy")).n_iter_ <= 3
