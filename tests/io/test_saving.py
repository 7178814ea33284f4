import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.exceptions import NotFittedError
from support import CENTER_ESTIMATORS, COVARIANCE_TYPES, METRICS, MIXTURES, assert_same_fit, blobs

import fastcluster_jit as fcj

VERSION_1 = Path(__file__).parents[1] / "models" / "version-1"
X = blobs(np.random.default_rng(0), 600, 3)
ESTIMATORS = [
    *(cls(4, metric=metric, random_state=0) for cls in CENTER_ESTIMATORS for metric in METRICS),
    *(cls(4, covariance_type=kind, tol=1, random_state=0) for cls in MIXTURES for kind in COVARIANCE_TYPES),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def reopened(model, path):
    model.save(path)
    return fcj.load(path)


def scores(model, rows):
    return np.asarray(model.predict_proba(rows) if type(model) in MIXTURES else model.transform(rows))


def rewrite(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays["model.json"].tobytes())
    change(header, arrays)
    np.savez(path, **arrays | {"model.json": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize("model", ESTIMATORS, ids=str)
@pytest.mark.parametrize("rows", [X, pd.DataFrame(X.astype(np.float32), columns=["a", "é", "=c"])], ids=["f8", "frame"])
def test_a_loaded_model_is_whole_and_predicts_the_same_bits(model, rows, path):
    loaded = reopened(model.fit(rows), path)
    assert (type(loaded), loaded.get_params(), set(vars(loaded))) == (type(model), model.get_params(), set(vars(model)))
    assert_same_fit(model, loaded)
    assert_array_equal(loaded.predict(rows), model.predict(rows))
    assert_array_equal(scores(loaded, rows), scores(model, rows), strict=True)


@pytest.mark.parametrize("n_seen", [2, 300])
@pytest.mark.parametrize(
    ("make", "form"),
    [
        (lambda: fcj.MiniBatchKMeans(4, random_state=0), np.asarray),
        (lambda: fcj.MiniBatchKMeans(4, metric="manhattan", random_state=np.random.RandomState(0)), np.asarray),
        (lambda: fcj.MiniBatchKMeans(4, metric="cosine", random_state=0), scipy.sparse.csr_array),
        (lambda: fcj.GaussianMixture(4, random_state=np.random.default_rng(0)), np.asarray),
    ],
)
def test_partial_fit_goes_on_as_if_never_saved(make, form, n_seen, path):
    model = make().partial_fit(form(X[:n_seen]))
    loaded = reopened(model, path)
    for batch in np.array_split(X[n_seen:], 12):
        assert_same_fit(model.partial_fit(form(batch)), loaded.partial_fit(form(batch)))


def test_an_open_file_stands_in_for_a_path():
    model, file = fcj.KMeans(2, random_state=0).fit(X), io.BytesIO()
    model.save(file)
    file.seek(0)
    assert_same_fit(model, fcj.load(file))


def test_array_parameters_and_the_output_setting_are_kept(path):
    loaded = reopened(fcj.KMeans(2, init=X[:2]).set_output(transform="pandas").fit(X), path)
    assert_equal(loaded.init, X[:2])
    assert isinstance(loaded.transform(X), pd.DataFrame)


@pytest.mark.parametrize("cls", [*CENTER_ESTIMATORS, *MIXTURES])
def test_version_1_still_opens(cls):
    """These files are never made again: a new format adds a folder, and a migration."""
    model = fcj.load(VERSION_1 / f"{cls.__name__}.npz")
    with np.load(VERSION_1 / "answers.npz") as answers:
        rows = pd.DataFrame(answers["rows"], columns=["width", "height"])
        assert type(model) is cls
        assert_array_equal(model.predict(rows), answers[f"{cls.__name__}.labels"])
        assert_allclose(scores(model, rows), answers[f"{cls.__name__}.scores"], atol=1e-12)
        if hasattr(model, "partial_fit"):
            assert_allclose(scores(model.partial_fit(rows), rows), answers[f"{cls.__name__}.later"], atol=1e-9)


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    model = fcj.KMeans(2, random_state=0).fit(X)
    model.save(path)
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        fcj.KMeans().save(path)
    with pytest.raises(ValueError, match="init is <function"):
        fcj.KMeans(2, init=lambda X, k, random_state: X[:k]).fit(X).save(path)

    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])


@pytest.mark.parametrize(
    ("cls", "change", "message"),
    [
        (fcj.KMeans, lambda header, arrays: header.update(version=2), "format version 2.*Upgrade"),
        (fcj.KMeans, lambda header, arrays: header.update(format="other"), "not a model saved by"),
        (fcj.KMeans, lambda header, arrays: header.update(estimator="eval"), "holds a eval"),
        (fcj.KMeans, lambda header, arrays: header["attributes"].update(predict=1), "not a fitted attribute"),
        (fcj.KMeans, lambda header, arrays: arrays.pop("cluster_centers_"), "lacks 'cluster_centers_'"),
        (fcj.KMeans, lambda header, arrays: arrays.update(cluster_centers_=X[:2, :2]), "shape"),
        (fcj.KMeans, lambda header, arrays: arrays.update(cluster_centers_=np.array([os.getcwd])), "pickle"),
        (fcj.BisectingKMeans, lambda header, arrays: arrays["tree_children"].fill(0), "not describe a tree"),
        (fcj.MiniBatchKMeans, lambda header, arrays: arrays.update({"averages.means": X}), "shape"),
        (fcj.GaussianMixture, lambda header, arrays: arrays["means_"].fill(np.nan), "NaN"),
        (fcj.BayesianGaussianMixture, lambda header, arrays: arrays.update(precisions_cholesky_=X), "shape"),
    ],
)
def test_a_changed_file_is_refused_by_name(cls, change, message, path):
    cls(2, random_state=0).fit(X).save(path)
    rewrite(path, change)
    with pytest.raises(ValueError, match=rf"model\.npz: .*{message}"):
        fcj.load(path)


def test_damage_anywhere_is_refused_or_harmless(path, rng):
    model = fcj.GaussianMixture(2, random_state=0).fit(X)
    model.save(path)
    whole, foreign = path.read_bytes(), io.BytesIO()
    with zipfile.ZipFile(foreign, "w") as archive:
        archive.writestr("notes.txt", "hello")
    for content in (b"", b"a,b\n1,2\n", foreign.getvalue(), whole[: len(whole) // 2], whole[:-1]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.npz: "):
            fcj.load(path)
    for at in rng.integers(len(whole), size=200):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        try:
            loaded = fcj.load(path)
        except ValueError as error:
            assert "model.npz: " in str(error)
        else:
            assert_same_fit(model, loaded)


def test_a_member_that_the_model_does_not_name_is_not_read(tmp_path):
    fcj.KMeans(1).fit([[1.0], [3.0]]).save(tmp_path / "m.npz")
    with zipfile.ZipFile(tmp_path / "m.npz", "a") as archive:
        archive.writestr("extra.npy", b"\x93NUMPY, and then nothing that could be read")
    assert fcj.load(tmp_path / "m.npz").cluster_centers_.tolist() == [[2]]
