"""The rows of `partial_fit`, which a model keeps while they are too few to learn from."""

from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import as_matrix, as_weights
from .._data.csr import Csr


class Batch(NamedTuple):
    X: Any
    weights: Any


def joined(earlier: Batch | None, batch: Batch) -> Batch:
    """A copy of the rows of both that have weight."""
    parts, part_weights = zip(*filter(None, (earlier, batch)), strict=True)
    X = Csr.stacked(parts) if any(isinstance(part, Csr) for part in parts) else np.concatenate(parts)
    weights = np.concatenate(part_weights)
    return Batch(X, weights) if weights.all() else Batch(X[weights > 0], weights[weights > 0])


def restored_rows(saved: Any, n_columns: int, sparse: bool) -> Batch | None:
    if saved is None:
        return None
    X = as_matrix(saved[0], sparse=sparse)
    if X.shape[1] != n_columns:
        raise ValueError(f"its pending rows have {X.shape[1]} columns, and not {n_columns}")
    return Batch(X, as_weights(saved[1], len(X)))
