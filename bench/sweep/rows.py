"""The sweep's inputs, made from a seed in whichever process needs them."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from bench import inputs


def _photos(n: int, d: int, rng: np.random.Generator) -> np.ndarray:
    side, parts = math.ceil(math.sqrt(d / 3)), []
    for image in map(inputs.picture, ("coffee", "chelsea", "immunohistochemistry", "hubble_deep_field")):
        windows = np.lib.stride_tricks.sliding_window_view(image, (side, side, 3))[:, :, 0]
        places = (rng.integers(size, size=n // 4 + 1) for size in windows.shape[:2])
        parts.append(windows[tuple(places)].reshape(n // 4 + 1, -1)[:, :d])
    return rng.permutation(np.concatenate(parts))[:n] + 0.98 * rng.random((n, d), np.float32)


def _blobs(n: int, d: int, rng: np.random.Generator) -> np.ndarray:
    """Thirty overlapping groups of unequal size and spread."""
    groups = rng.choice(30, n, p=rng.dirichlet(np.full(30, 2.0)))
    centers, spreads = rng.normal(0, 6 / d**0.4, (30, d)).astype(np.float32), rng.uniform(0.5, 1.5, (30, 1))
    return centers[groups] + spreads.astype(np.float32)[groups] * rng.standard_normal((n, d), np.float32)


def _frame(library: str, X: np.ndarray) -> Any:
    return __import__(library).DataFrame({f"c{at}": column for at, column in enumerate(X.T.astype(float))})


def _sparse(X: np.ndarray) -> Any:
    from scipy.sparse import csr_matrix

    return csr_matrix(np.where(np.quantile(X, 0.9) < X, X, 0).astype(float))


FORMS = {
    "float32": lambda X: X,
    "weighted": lambda X: X,
    "float64": lambda X: X.astype(float),
    "uint8": lambda X: X.astype(np.uint8),
    "F-ordered": np.asfortranarray,
    "pandas": lambda X: _frame("pandas", X),
    "Polars": lambda X: _frame("polars", X),
    "sparse": _sparse,
    "sorted": lambda X: X[np.argsort(X[:, 0])],
    "duplicates": lambda X: X[np.random.default_rng(1).integers(len(X) // 20, size=len(X))],
}


@lru_cache(maxsize=1)
def make(data: str, n: int, d: int, form: str) -> tuple[Any, dict[str, np.ndarray]]:
    """The rows, and the arguments that go with them."""
    rng = np.random.default_rng([n, d])
    if data == "tfidf":
        return inputs.tfidf(6)[:n], {}
    X = (_photos if data == "photos" else _blobs)(n, d, rng).astype(np.float32, copy=False)
    return FORMS[form](X), {"sample_weight": rng.uniform(0.2, 3, n)} if form == "weighted" else {}
