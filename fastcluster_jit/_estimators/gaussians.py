"""What the mixture estimators share: starts, the loop, and everything that follows from their Gaussians."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import as_parameter, as_weights, common_dtype
from .._data.charts import Columns
from .._gaussians.covariances import COVARIANCE_TYPES, CovarianceType
from .._gaussians.draws import draw_rows
from .._gaussians.kernels.densities import Posterior
from .._gaussians.model import Gaussians, as_factors, as_mixing_weights
from .._io.blocks import Blocks, RowBlock, cut
from .._io.passes import Passes
from .._io.survey import may_have_gaps, survey
from .._loop import Loop, State
from .._mixture.em import Fitted
from .._mixture.problem import MixtureProblem
from .._mixture.search import MIXTURE_SEARCHES
from .._mixture.settings import MixtureSettings
from .._mixture.starts import START_METHODS, Given
from .._options import (
    Seed,
    as_count,
    as_flag,
    as_generator,
    as_non_negative,
    as_thread_count,
    as_workers,
    choose,
)
from .base import Data, Shapes
from .iterative import IterativeEstimator
from .reading import ReadableEstimator


class MixtureStep(NamedTuple):
    """The state of a mixture's fit after an iteration. Later iterations do not change its arrays.

    Attributes
    ----------
    iteration, converged, start
        As in `KMeansStep`.
    objective : float
        As `lower_bound_`. For `GaussianMixture`, it is the mean log-likelihood that the iteration began with.
    weights, means, covariances : ndarray
    """

    iteration: int
    objective: float
    converged: bool
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    start: int


class MixtureEstimator(ReadableEstimator, IterativeEstimator):
    n_components: int
    covariance_type: str
    reg_covar: float | str
    n_init: int
    init_params: str
    random_state: Seed
    warm_start: bool
    verbose_interval: int
    refine: str | None
    # Programs filter on these words of scikit-learn's.
    _unconverged = (
        "Best performing initialization did not converge. Try different init parameters, or increase max_iter, tol, "
        "or check for degenerate data. It stopped at max_iter={}."
    )

    weights_: np.ndarray
    means_: np.ndarray
    covariances_: np.ndarray
    precisions_: np.ndarray
    precisions_cholesky_: np.ndarray
    lower_bound_: float
    n_iter_: int
    converged_: bool

    def iterate(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> Iterator[MixtureStep]:
        """Fit as `fit` does, yielding after each iteration. The estimator is fitted from the first on."""
        return self._iterate(X, sample_weight)

    def fit_predict(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Fit, and return each row's likeliest component."""
        self._call_fit(X, sample_weight)
        return self.predict(X)

    def predict(self, X: Data) -> np.ndarray:
        """Each row's likeliest component."""
        return self._for_rows(X, "_labels")

    def predict_proba(self, X: Data) -> np.ndarray:
        """Each component's responsibility for each row, of shape (n_samples, n_components)."""
        return self._for_rows(X, "_responsibilities")

    def score_samples(self, X: Data) -> np.ndarray:
        """Each row's log density."""
        return self._for_rows(X, "_log_densities")

    def score(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The weighted mean of the rows' log densities."""
        log_likelihood, total_weight = self._sum_for_rows(X, "_log_densities", sample_weight)
        return log_likelihood / total_weight

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows from the mixture. Returns them, ordered by component, and their components."""
        self._require_fitted()
        n_samples, rng = as_count(n_samples, "n_samples"), as_generator(self.random_state)
        model, dtype = self._gaussians(np.shape(self.means_)[-1]), common_dtype(np.asarray(self.means_))
        return draw_rows(model, n_samples, dtype, rng, as_thread_count(self.n_threads))

    def _kind(self) -> CovarianceType:
        return choose(self.covariance_type, "covariance_type", COVARIANCE_TYPES)

    def _gaussians(self, n_columns: int) -> Gaussians:
        """The fitted attributes, checked, because users may set them and kernels trust their shapes.

        Densities need no covariances, so those are left out.
        """
        kind, shape = self._kind(), (len(self.weights_), n_columns)
        factors = as_parameter(self.precisions_cholesky_, "precisions_cholesky_", kind.shape(*shape))
        if kind.dense and np.tril(factors, -1).any():
            # Kernels need upper factors. Each round inverts the matrix, so two give the same precision.
            workers = as_workers(self.n_threads)
            for _ in range(2):
                factors = kind.factorise(kind.precisions(factors, workers), workers)
        weights = as_parameter(self.weights_, "weights_", shape[:1])
        return Gaussians(kind, weights, as_parameter(self.means_, "means_", shape), np.empty(0), factors)

    def _posterior(self, matrix: np.ndarray, table: bool = False, logarithms: bool = False) -> Posterior:
        dtype = common_dtype(matrix, np.asarray(self.means_))
        return self._gaussians(matrix.shape[1]).posterior(
            matrix, as_workers(self.n_threads), dtype, table, logarithms, self._ignores_gaps()
        )

    def _labels(self, matrix: np.ndarray) -> np.ndarray:
        return self._posterior(matrix).labels

    def _responsibilities(self, matrix: np.ndarray) -> np.ndarray:
        return self._posterior(matrix, table=True).responsibilities

    def _log_densities(self, matrix: np.ndarray) -> np.ndarray:
        return self._posterior(matrix).log_densities

    def _imputed(self, matrix: np.ndarray) -> np.ndarray:
        dtype = common_dtype(matrix, np.asarray(self.means_))
        return self._gaussians(matrix.shape[1]).imputed(matrix, as_workers(self.n_threads), dtype)

    def _shown_centers(self) -> np.ndarray:
        return self.means_

    def _strangeness(self, matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
        parts = (self._posterior(block.X, table=True, logarithms=True) for block in cut(RowBlock(matrix, 0)))
        return -np.concatenate([part.log_densities + part.responsibilities.max(axis=1) for part in parts])

    def _deviations(self) -> np.ndarray:
        kind = self._kind()
        return np.sqrt(kind.diagonals(kind.expand(np.asarray(self.covariances_, np.float64), *np.shape(self.means_))))

    def _gaps_to(self, other: ReadableEstimator, columns: np.ndarray) -> np.ndarray:
        """Means and deviations both count, in the deviations within components."""
        own, theirs = [self.means_], [np.asarray(other._shown_centers(), np.float64)[:, columns]]
        if isinstance(other, MixtureEstimator):
            own, theirs = [*own, self._deviations()], [*theirs, other._deviations()[:, columns]]
        units = np.einsum("k,kd->d", self.weights_, self._deviations())
        first, second = (np.hstack([part / units for part in parts]) for parts in (own, theirs))
        return np.array([np.square(second - row).sum(axis=1) for row in first])

    def _renumbered(self, order: np.ndarray) -> dict[str, Any]:
        names = ["weights_", "means_"] + ["covariances_", "precisions_", "precisions_cholesky_"] * (
            not self._kind().shared
        )
        return {name: np.asarray(getattr(self, name))[order] for name in names}

    def _fill(self, rows: Blocks | RowBlock) -> np.ndarray | None:
        """A typical row, if there are gaps and they are allowed."""
        if not (self._ignores_gaps() and may_have_gaps(rows)):
            return None
        found = survey(rows, as_thread_count(self.n_threads), allows_gaps=True)
        return found.means if found.has_gaps else None

    def _problem(self, settings: MixtureSettings, X: np.ndarray, weights: np.ndarray | None) -> MixtureProblem:
        return settings.problem(X, weights, self._fill(RowBlock(X, 0, weights)))

    def _given(self, kind: CovarianceType, shape: tuple[int, int]) -> Given:
        return Given(None, None, None)

    def _last_fit(self, kind: CovarianceType, shape: tuple[int, int]) -> Given:
        means = as_parameter(self.means_, "means_, from which warm_start goes on,", shape)
        covariances = as_parameter(self.covariances_, "covariances_", kind.shape(*shape))
        as_factors(covariances, "covariances_", kind, shape, as_workers(self.n_threads))
        return Given(as_mixing_weights(self.weights_, "weights_", shape[0]), means, covariances)

    def _settings(self, n_columns: int) -> MixtureSettings:
        automatic = isinstance(self.reg_covar, str) and self.reg_covar == "auto"
        return MixtureSettings(
            self._kind(),
            as_count(self.n_components, "n_components"),
            None if automatic else as_non_negative(self.reg_covar, "reg_covar"),
            choose(self.init_params, "init_params", START_METHODS),
            choose(self.refine, "refine", MIXTURE_SEARCHES),
            as_non_negative(self.tol, "tol"),
            as_count(self.max_iter, "max_iter", 0),
            as_count(self.n_init, "n_init"),
            as_generator(self.random_state),
            as_workers(self.n_threads),
        )

    def _beginning(self, n_columns: int) -> tuple[Given, float]:
        """What is known of the start, and its lower bound."""
        as_count(self.verbose_interval, "verbose_interval")
        shape = self.n_components, n_columns
        if as_flag(self.warm_start, "warm_start") and hasattr(self, "converged_"):
            return self._last_fit(self._kind(), shape), self.lower_bound_
        return self._given(self._kind(), shape), -math.inf

    def _loop(self, matrix: np.ndarray, sample_weight: Any) -> Loop[Fitted]:
        settings = self._settings(matrix.shape[1])
        problem = self._problem(settings, matrix, as_weights(sample_weight, len(matrix)))
        return settings.loop(problem, *self._beginning(matrix.shape[1]))

    def _pass_loop(self, blocks: Blocks) -> tuple[Loop[Fitted], Passes]:
        n_components, fill = as_count(self.n_components, "n_components"), self._fill(blocks)
        passes = self._passes(blocks, n_components, "n_components", chart=None if fill is None else Columns(fill=fill))
        return self._settings(passes.n_columns).pass_loop(passes, *self._beginning(passes.n_columns)), passes

    def _attributes(self, state: State[Fitted]) -> dict[str, Any]:
        return self._parameters(state.solver.model())

    def _parameters(self, fitted: Fitted) -> dict[str, Any]:
        (kind, weights, means, covariances, factors, _), bounds, dtype = fitted[:3]
        arrays = {
            "weights_": weights,
            "means_": means,
            "covariances_": covariances,
            "precisions_": kind.precisions(factors, as_workers(self.n_threads)),
            "precisions_cholesky_": factors,
        }
        attributes: dict[str, Any] = {name: array.astype(dtype) for name, array in arrays.items()}
        return attributes | {"lower_bound_": bounds[-1] if bounds else -math.inf, "lower_bounds_": bounds}

    def _step(self, state: State[Fitted]) -> MixtureStep:
        parameters = self.weights_, self.means_, self.covariances_
        return MixtureStep(self.n_iter_, self.lower_bound_, self.converged_, *parameters, state.start)

    def _shapes(self, attributes: dict[str, Any]) -> Shapes:
        shape = len(attributes["weights_"]), attributes["n_features_in_"]
        matrices = dict.fromkeys(("covariances_", "precisions_", "precisions_cholesky_"), self._kind().shape(*shape))
        return {"weights_": shape[:1], "means_": shape} | matrices

    def _restored_state(self, state: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
        as_mixing_weights(self.weights_, "weights_", len(self.weights_))
        if not self._kind().diagonals(self.precisions_cholesky_).min() > 0:
            raise ValueError("precisions_cholesky_ has a diagonal entry that is not positive")
        return {}
