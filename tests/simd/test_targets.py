"""The oracle tests again, compiled for other CPUs and with bounds checks."""

import platform
import sys
from pathlib import Path

import pytest
from support import run_python

X86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 CPU")
TARGETS = [
    pytest.param({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}, 32, id="AVX2", marks=X86),
    pytest.param({"NUMBA_CPU_NAME": "generic"}, 16, id="SSE2", marks=X86),
    pytest.param({"NUMBA_BOUNDSCHECK": "1"}, None, id="bounds checks"),
]


@pytest.mark.parametrize(("environment", "register_bytes"), TARGETS)
def test_oracle_on_target(environment, register_bytes):
    code = f"""
        import sys, pytest
        from fastcluster_jit._simd.target import REGISTER_BYTES
        assert {register_bytes} in (None, REGISTER_BYTES)
        chosen = ["-k", "oracle or single_row or solved or operations", "--ignore", {__file__!r}]
        sys.exit(pytest.main(["-xq", "-p", "no:cacheprovider", {str(Path(__file__).parents[1])!r}, *chosen]))
    """
    assert " passed" in run_python(code, FCJ_EXAMPLES=10, **environment)


def test_bounds_checks_see_vector_loads():
    code = """
        import numpy as np
        from fastcluster_jit._distances.costs import paired_costs
        from fastcluster_jit._distances.kernels.norms import Squared
        from fastcluster_jit._data.points import Points, Workers
        try:
            paired_costs(Points(np.ones((1, 3)), Workers(1)), Squared(), np.ones((1, 3)), np.ones(1, np.int32))
        except MemoryError as error:
            print(error)
    """
    assert "out of bounds" in run_python(code, NUMBA_BOUNDSCHECK=1)


@pytest.mark.skipif(sys.platform != "linux", reason="uses mprotect")
def test_no_read_past_the_end_of_an_input():
    code = """
        import ctypes, mmap
        import numpy as np
        import fastcluster_jit as fcj

        def before_a_guard_page(array):
            size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
            memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0) == 0
            guarded = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
            guarded[...] = array
            return guarded

        rng = np.random.default_rng(0)
        for dtype in ("f4", "f8", "u1"):
            for shape in [(19, 1), (2049, 3), (67, 15), (1031, 17), (130, 35)]:
                X = before_a_guard_page(rng.uniform(1, 255, shape).astype(dtype))
                weights, centers = before_a_guard_page(rng.random(len(X))), before_a_guard_page(X[:17])
                for metric in ("euclidean", "manhattan", "cosine"):
                    fcj.assign(X, centers, metric=metric)
                    fcj.KMeans(17, metric=metric, max_iter=3, tol=0).fit(X, sample_weight=weights).transform(X)
                for kind in ("full", "diag"):
                    model = fcj.GaussianMixture(2, covariance_type=kind, max_iter=2, tol=0)
                    model.fit(X, sample_weight=weights).predict_proba(X)
            for shape, n_centers in [((16_411, 3), 33), ((2053, 101), 515)]:  # These reach boxes, and the screens.
                X = before_a_guard_page(rng.uniform(1, 255, shape).astype(dtype))
                fcj.assign(X, before_a_guard_page(X[:n_centers]))
                fcj.kmeans_plusplus(X, n_centers)
        print("survived")
    """
    assert run_python(code) == "survived"


@X86
def test_avx_without_avx2():
    code = """
        import numpy as np, fastcluster_jit as fcj
        X = np.random.default_rng(0).standard_normal((5000, 64), np.float32)
        print((fcj.assign(X, X[:512])[0] == fcj.reference.assign(X, X[:512])[0]).all())
    """
    assert run_python(code, NUMBA_CPU_NAME="sandybridge", NUMBA_CPU_FEATURES="") == "True"
