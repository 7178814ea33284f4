import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from numba.core.caching import NullCache

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("FCJ_EXAMPLES", "25")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

PUBLIC_DATA = Path(os.environ.get("FCJ_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data sets are absent; set FCJ_PUBLIC_DATA to their folder")
    return PUBLIC_DATA


@pytest.fixture(params=["small", "arranged"])
def either_layout(request, monkeypatch):
    """Few rows take a path of their own, so this also sends them down that of many."""
    if request.param == "arranged":
        monkeypatch.setattr("fastcluster_jit._assignment.small._MOST_WORK", 0)
        monkeypatch.setattr("fastcluster_jit._assignment.small._MOST_WORK_FOR_MEDIANS", 0)


@pytest.fixture
def no_disk_cache(monkeypatch):
    """The cache's key covers the package's kernels, and not those that a test defines."""
    monkeypatch.setattr("fastcluster_jit._runtime.jobs.stage._cache", NullCache())
