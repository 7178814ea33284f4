"""`warmup`, and the cache that it leaves for other processes, users and CPUs."""

import platform
import sys
import tempfile
from pathlib import Path

import pytest
from support import run_python, start_python

import fastcluster_jit as fcj
from fastcluster_jit._simd import target

X86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 CPU")


def test_warmup_leaves_nothing_to_compile():
    code = """
        import numpy as np, scipy.sparse, fastcluster_jit as fcj
        from fastcluster_jit._runtime import signatures
        fcj.warmup(["f4"])
        compiled, rng = signatures.in_use(), np.random.default_rng(1)
        for n_rows, n_columns, k in [(5000, 1, 2), (70_000, 5, 40), (5000, 30, 3), (5000, 300, 200)]:
            X = rng.standard_normal((n_rows, n_columns), np.float32)
            for metric in ("euclidean", "manhattan", "cosine"):
                fcj.KMeans(k, metric=metric, max_iter=3, tol=0).fit(X, sample_weight=rng.random(n_rows)).transform(X)
                fcj.assign(X.repeat(4, axis=0), X[:k], metric=metric)
                for rows in (X[:500], scipy.sparse.csr_array(X[:500] * (X[:500] > 0))):
                    for estimator in (fcj.KMeans, fcj.MiniBatchKMeans, fcj.BisectingKMeans):
                        estimator(k, metric=metric, max_iter=2, tol=0).fit(rows).predict(rows)
            for kind in ("tied", "spherical"):
                fcj.GaussianMixture(3, covariance_type=kind, max_iter=3, tol=0).fit(X).predict_proba(X)
            fcj.BayesianGaussianMixture(3, max_iter=2, tol=0).fit(X)
        fcj.KMeans(800, metric="manhattan", max_iter=9, tol=0).fit(X), fcj.KMeans(800, metric="cosine").fit(X)
        print(signatures.in_use() - compiled)
    """
    assert run_python(code) == "set()"


SERVICE = """
    import os, numpy as np, fastcluster_jit as fcj
    from fastcluster_jit._runtime import entry
    X = np.random.default_rng(0).standard_normal((20_000, 128), np.float32)
    fcj.assign
    if os.getuid() == 0:  # Permissions would not stop root. Its Python may be out of another user's reach.
        import numba.core.runtime.nrt, numba.parfors.parfor_lowering
        from fastcluster_jit._runtime import threads
        threads.default_thread_count(), threads._process.numba_threads
        os.setuid(65534)
    labels = fcj.assign(X, X[:512])[0]
    print((labels[:512] == np.arange(512)).all(), sum(len(each.stats.cache_misses) for each in entry.DISPATCHERS))
"""


@pytest.fixture(scope="module")
def image():
    """A cache for a service that only assigns, which every user can read and none can write."""
    with tempfile.TemporaryDirectory() as folder:
        limits = "--dtypes", "float32", "--jobs", "assign", "--metrics", "euclidean", "--no-sparse", "--levels", "all"
        code = f"import sys; from fastcluster_jit.cli import main; sys.exit(main({['warmup', *limits]}))"
        process = start_python(code, NUMBA_CACHE_DIR=folder)
        output, progress = process.communicate()
        assert (process.returncode, output) == (0, ""), progress
        assert all(f"Compiling for {level}: 100%" in progress for level in target.LEVELS)
        for path in (Path(folder), *Path(folder).iterdir()):
            path.chmod(0o555)
        yield Path(folder)


@pytest.mark.skipif(sys.platform != "linux", reason="changes the user")
@pytest.mark.parametrize(
    "cpu",
    [
        {},
        pytest.param({"NUMBA_CPU_NAME": "broadwell", "NUMBA_CPU_FEATURES": ""}, marks=X86),
        pytest.param({"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": ""}, marks=X86),
    ],
)
def test_a_user_who_cannot_write_compiles_nothing_on_another_cpu(image, cpu):
    assert run_python(SERVICE, NUMBA_CACHE_DIR=image, **cpu) == "True 0"


def test_a_limited_warmup_compiles_little(image):
    assert len(list(image.rglob("*.kernel"))) <= 14 * len(target.LEVELS)


@X86
def test_levels_that_the_host_may_lack_have_their_screens(image):
    code = """
        import numba, numpy as np
        from fastcluster_jit._assignment.quantisation import Quantiser
        from fastcluster_jit._data.kernels import convert
        from fastcluster_jit._data.points import Points, Workers
        from fastcluster_jit._runtime import jobs
        # Kernels are loaded, and never run.
        Workers.run = lambda workers, task, *_: jobs.stage.compile((numba.typeof(task), numba.typeof(jobs.new_job())))
        convert.converter = id
        points = Points(np.ones((9, 128), np.float32), Workers(1))
        quantiser = Quantiser(points, 512)
        quantiser.fill(np.empty((9, quantiser.n_words), np.int32), points.rows)
        print(quantiser.digits.dtype, len(jobs.stage.stats.cache_hits), len(jobs.stage.stats.cache_misses))
    """
    cpu = {"NUMBA_CPU_NAME": "cascadelake", "NUMBA_CPU_FEATURES": "+avx512vnni"}
    assert run_python(code, NUMBA_CACHE_DIR=image, **cpu) == "int8 1 0"


@X86
@pytest.mark.parametrize(
    ("cpu", "features", "level"),
    [
        ("generic", "", "sse2"),
        ("sandybridge", "", "sse4"),
        ("haswell", "", "avx2"),
        ("znver3", "-avx512f", "avx2"),
        ("haswell", "-fma", "sse4"),
        ("alderlake", "+avxvnni", "avx2-vnni"),
        ("skylake-avx512", "", "avx512"),
        ("znver5", "+avx512vnni", "avx512-vnni"),
        ("knl", "", "avx2"),
        *((level.cpu, level.features, name) for name, level in target._X86_LEVELS.items()),
    ],
)
def test_the_level_of_a_cpu(cpu, features, level):
    assert target._x86_level(target.TRIPLE, cpu, features) == level


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobs": ["kmean"]}, "jobs must be one of 'kmeans'"),
        ({"metrics": "l2"}, "metrics must be one of"),
        ({"levels": ["avx1024"]}, "levels must be one of"),
        ({"dtypes": ["floaty"]}, "list of dtypes"),
        ({"n_threads": 0}, "n_threads"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        fcj.warmup(**options)
