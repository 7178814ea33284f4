"""Reading a fitted model: describing its clusters, their typical rows, filling gaps, and keeping their numbers."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.optimize import linear_sum_assignment

from .._data.arrays import as_weights, naming_columns, require_finite
from .._data.charts import require_dense
from .._data.frames import names_of
from .._evaluation.description import Description
from .._evaluation.profiles import Exemplars, Profile, merge_exemplars
from .._io.blocks import RowBlock
from .._io.survey import has_gaps
from .._options import as_count, as_thread_count, as_workers
from .._runtime.threads import Workers
from .base import Data, Estimator

type Reading[Result] = Callable[[ReadableEstimator, RowBlock, np.ndarray, Workers], Result]


def _read_block[Result](
    model: ReadableEstimator, reading: Reading[Result], block: RowBlock, workers: Workers
) -> Result:
    require_finite(model._matrix_like_fit(block.X), "X", block.first_row, allows_gaps=model._ignores_gaps())
    return reading(model, block, model._labels(block.X), workers)


def _exemplars(
    count: int, model: ReadableEstimator, block: RowBlock, labels: np.ndarray, workers: Workers
) -> Exemplars:
    X, rows = block.X, np.arange(len(labels)) + block.first_row
    n_gaps = np.isnan(X).sum(axis=1) if has_gaps(X) else np.zeros(len(rows), np.int8)
    return Exemplars(rows, model._strangeness(X, labels), n_gaps, labels).thinned(count)


class ReadableEstimator(Estimator):
    @naming_columns
    def describe(self, X: Data, sample_weight: ArrayLike | None = None) -> Description:
        """For each cluster of these rows: its size, its centre and spread by column, and what sets it apart."""
        profile, names = self._read(X, sample_weight, type(self)._profile, Profile.merge)
        known = getattr(self, "feature_names_in_", names or [f"x{at}" for at in range(self.n_features_in_)])
        return Description.of(profile, self._shown_centers(), list(known), self._usual_matches(X, sample_weight))

    @naming_columns
    def exemplars(self, X: Data, n: int = 3) -> list[np.ndarray]:
        """For each cluster, the positions in `X` of its `n` most typical rows, most typical first.

        They are the members nearest to the centre, or likeliest under the component. Rows with gaps come last.
        """
        count = as_count(n, "n")
        found = self._read(X, None, functools.partial(_exemplars, count), functools.partial(merge_exemplars, count))[0]
        return np.split(found.rows, np.searchsorted(found.labels, np.arange(1, self._count())))

    def impute(self, X: Data) -> np.ndarray:
        """A copy of the rows whose gaps hold their centre's values, or a mixture's conditional means."""
        model: Any = copy.copy(self)
        model.missing = "ignore"
        require_dense(X, "impute")
        return model._for_rows(X, "_imputed")

    def align_to(self, other: Any) -> Self:
        """Renumber the clusters, in place, so that each has the number of its counterpart in a fitted `other`.

        The matching has the least total cost between centres. Clusters without a counterpart take the numbers that
        are left. A fixed centre keeps its number, and a cluster takes only a number that has the same size limits.
        """
        self._require_fitted()
        if not isinstance(other, ReadableEstimator):
            raise ValueError(f"other must be a fitted estimator of fastcluster_jit, not {other!r}.")
        other._require_fitted()
        gaps, roles = self._gaps_to(other, self._columns_in(other)), self._roles()
        count, n_shared = len(roles), min(gaps.shape)
        costs = np.pad(gaps / (gaps.max() or 1), ((0, 0), (0, count - n_shared)))
        costs[:, :count][roles[:, None] != roles] = np.inf
        numbers = linear_sum_assignment(costs)[1]
        homeless, free = np.flatnonzero(numbers >= count), np.setdiff1d(np.arange(count), numbers)
        numbers[homeless[roles[homeless].argsort(kind="stable")]] = free[roles[free].argsort(kind="stable")]
        self._set(self._renumbered(numbers.argsort()))
        return self

    def _columns_in(self, other: Estimator) -> np.ndarray:
        """Where the other model has each of this one's columns."""
        own, theirs = (list(getattr(model, "feature_names_in_", ())) for model in (self, other))
        if own and theirs and own != theirs and sorted(own) == sorted(theirs):
            return np.array([theirs.index(name) for name in own])
        if (own and theirs and own != theirs) or self.n_features_in_ != other.n_features_in_:
            found, expected = theirs or other.n_features_in_, own or self.n_features_in_
            raise ValueError(f"The models must have the same columns, but other has {found} and this one {expected}.")
        return np.arange(self.n_features_in_)

    def _read[Result](
        self, X: Any, sample_weight: Any, reading: Reading[Result], merge: Callable[[Result, Result], Result]
    ) -> tuple[Result, list[str] | None]:
        """What `reading` makes of rows of any kind with their labels, and the names of their columns."""
        blocks = self._blocks(X, sample_weight)
        if blocks is None:
            matrix = self._matrix_like_fit(X)
            block = RowBlock(matrix, 0, as_weights(sample_weight, len(matrix)))
            return reading(self, block, self._memberships(matrix), as_workers(self.n_threads)), names_of(
                X, matrix.shape[1]
            )
        task = functools.partial(_read_block, self._snapshot(), reading)
        result = blocks.reduce(task, merge, as_thread_count(self.n_threads))
        self._require_same_names(blocks)
        return result, blocks.column_names

    def _labels(self, matrix: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _memberships(self, matrix: np.ndarray) -> np.ndarray:
        return self._labels(matrix)

    def _shown_centers(self) -> np.ndarray:
        raise NotImplementedError

    def _count(self) -> int:
        return len(self._shown_centers())

    def _profile(self, block: RowBlock, labels: np.ndarray, workers: Workers) -> Profile:
        return Profile.of(block, labels, self._count(), workers)

    def _usual_matches(self, X: Any, sample_weight: Any) -> np.ndarray | None:
        """See `Description.of`. None if no column holds categories."""
        return None

    def _strangeness(self, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Something that is least for the rows most typical of their clusters."""
        raise NotImplementedError

    def _gaps_to(self, other: ReadableEstimator, columns: np.ndarray) -> np.ndarray:
        """The cost of matching each cluster with each of the other's."""
        raise NotImplementedError

    def _roles(self) -> np.ndarray:
        """Only clusters with the same role may exchange their numbers."""
        return np.zeros(self._count(), np.intp)

    def _renumbered(self, order: np.ndarray) -> dict[str, Any]:
        """The attributes that change when cluster `order[i]` becomes cluster `i`."""
        raise NotImplementedError
