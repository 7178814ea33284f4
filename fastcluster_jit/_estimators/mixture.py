"""The Gaussian mixture estimator."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from .._fit.em import Fitted, History
from .._fit.loop import Loop, State
from .._fit.mixture_search import MIXTURE_SEARCHES
from .._fit.mixture_settings import MixtureSettings
from .._fit.mixture_starts import START_METHODS, Given
from .._fit.scores import information_criterion
from .._fit.stepwise import absorb
from .._kernels.gaussians import Posterior
from .._models.covariances import COVARIANCE_TYPES, CovarianceType
from .._models.gaussians import Gaussians, as_factors, as_mixing_weights
from .._sources.arrays import as_parameter, as_weights, common_dtype
from .._sources.blocks import Blocks
from .._sources.options import Seed, as_count, as_flag, as_generator, as_non_negative, as_verbosity, as_workers, choose
from .._sources.passes import Passes
from .base import Data, IterativeEstimator, joined

_FIRST_ROWS = 10


class MixtureStep(NamedTuple):
    """The state of a mixture's fit after an iteration. Later iterations do not change its arrays."""

    iteration: int  # From 1, within its start.
    objective: float  # The mean log-likelihood of the parameters that the iteration began with.
    converged: bool
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    start: int  # Which of the `n_init` starts this is, from 0.


class GaussianMixture(DensityMixin, IterativeEstimator):
    """A mixture of Gaussians, fitted by EM in log space.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    tol : float, default=1e-3
        Stop when the mean log-likelihood changes by less than this.
    reg_covar : float or "auto", default="auto"
        Added to every variance. "auto" is about a millionth of each column's variance within clusters.
    max_iter : int, default=100
    n_init : int, default=1
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        How rows are first divided: by k-means, by nearest k-means++ seed, by a short k-means from
        random rows, or by nearest random row. Columns are put on their natural scales for this.
    weights_init : array of shape (n_components,), default=None
    means_init : array of shape (n_components, n_features), default=None
    precisions_init : array shaped like `covariances_`, default=None
    random_state : int, Generator, RandomState or None, default=None
    warm_start : bool, default=False
        Go on from the last fit.
    verbose : int, default=0
        Print the objective every `verbose_interval` iterations.
    verbose_interval : int, default=10
    refine : {"auto", "thorough"} or None, default="auto"
        "auto" improves the start and, if `tol` is positive, accelerates slow convergence. "thorough"
        also tries many short starts, and merges and splits components. Neither moves `means_init`.
        None is plain EM from a plain start.
    n_threads : int or None, default=None
        None uses the CPUs that the process may use. The result does not depend on it.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Of shape (n_components, n_features, n_features) if "full", (n_features, n_features) if "tied",
        (n_components, n_features) if "diag" and (n_components,) if "spherical". All parameters are
        float32 if the input was and float32 can hold the model, and otherwise float64.
    lower_bound_ : float
        The mean log-likelihood at the start of the last iteration.
    lower_bounds_ : list of float
        The same for every iteration.
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if `X` had column names.
    """

    weights_: np.ndarray
    means_: np.ndarray
    covariances_: np.ndarray
    precisions_: np.ndarray
    precisions_cholesky_: np.ndarray
    lower_bound_: float
    n_iter_: int
    converged_: bool
    _running: tuple[Gaussians, History]

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        refine: str | None = "auto",
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.refine = refine
        self.n_threads = n_threads

    def fit(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture to the rows of `X`. `y` is ignored."""
        self._fit(X, sample_weight)
        return self

    def iterate(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> Iterator[MixtureStep]:
        """Fit as `fit` does, yielding after each iteration. The estimator is fitted from the first on."""
        return self._iterate(X, sample_weight)

    def partial_fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one step of stepwise EM with these rows. A batch that is refused leaves the model as it was.

        The first rows are fitted as `fit` would. They are kept, and fitted again with each batch,
        until there are ten for each component and column.
        """
        settings, (batch, columns) = self._settings(), self._batch(X, sample_weight)
        pending, n_columns = getattr(self, "_pending", None), batch.X.shape[1]
        if hasattr(self, "_running") and pending is None:
            model, history = self._running
            if (model.kind.shape(*model.means.shape), model.kind.dense) != (
                settings.kind.shape(settings.n_components, n_columns),
                settings.kind.dense,
            ):
                raise ValueError("n_components or covariance_type has changed since the model was fitted. Call fit.")
            fitted = absorb(settings._replace(n_components=1).problem(*batch), model, history)
        else:
            rows = joined(pending, batch)
            enough = np.resize(np.arange(len(rows.X)), max(len(rows.X), settings.n_components))
            loop = settings.loop(
                settings.problem(rows.X[enough], rows.weights[enough]),
                self._given(settings.kind, (settings.n_components, n_columns)),
            )
            fitted = loop.finish().solver.model()
            pending = rows if len(rows.X) < _FIRST_ROWS * settings.n_components * (n_columns + 1) else None
        progress = {"n_iter_": getattr(self, "n_iter_", 0) + 1, "converged_": False, "_pending": pending}
        self._set(self._parameters(fitted) | columns | progress)
        return self

    def fit_predict(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Fit, and return each row's likeliest component."""
        self._fit(X, sample_weight)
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

    def bic(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion. Lower is better. Weights count as numbers of rows."""
        return self._criterion("bic", X, sample_weight)

    def aic(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """The Akaike information criterion. Lower is better. Weights count as numbers of rows."""
        return self._criterion("aic", X, sample_weight)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows from the mixture. Returns them, ordered by component, and their components."""
        check_is_fitted(self)
        n_samples, rng = as_count(n_samples, "n_samples"), as_generator(self.random_state)
        model = self._gaussians(np.shape(self.means_)[-1])
        counts = rng.multinomial(n_samples, model.weights / model.weights.sum())
        rows = rng.standard_normal((n_samples, model.means.shape[1]))
        parts = np.split(rows, np.cumsum(counts)[:-1])
        for part, mean, factor in zip(parts, model.means, model.expanded_factors(), strict=True):
            np.add(model.kind.colour(part, factor), mean, out=part)
        return rows.astype(common_dtype(np.asarray(self.means_)), copy=False), np.repeat(np.arange(len(counts)), counts)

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

    def _posterior(self, matrix: np.ndarray, table: bool = False) -> Posterior:
        dtype = common_dtype(matrix, np.asarray(self.means_))
        return self._gaussians(matrix.shape[1]).posterior(matrix, as_workers(self.n_threads), dtype, table)

    def _labels(self, matrix: np.ndarray) -> np.ndarray:
        return self._posterior(matrix).labels

    def _responsibilities(self, matrix: np.ndarray) -> np.ndarray:
        return self._posterior(matrix, table=True).responsibilities

    def _log_densities(self, matrix: np.ndarray) -> np.ndarray:
        return self._posterior(matrix).log_densities

    def _criterion(self, name: str, X: Any, sample_weight: Any) -> float:
        totals = self._sum_for_rows(X, "_log_densities", sample_weight)
        return information_criterion(name, self._gaussians(np.shape(self.means_)[-1]), *totals)

    def _given(self, kind: CovarianceType, shape: tuple[int, int]) -> Given:
        weights = means = covariances = None
        if self.weights_init is not None:
            weights = as_mixing_weights(self.weights_init, "weights_init", shape[0])
        if self.means_init is not None:
            means = as_parameter(self.means_init, "means_init", shape)
        if self.precisions_init is not None:
            workers = as_workers(self.n_threads)
            covariances = kind.precisions(
                as_factors(self.precisions_init, "precisions_init", kind, shape, workers), workers
            )
        return Given(weights, means, covariances)

    def _last_fit(self, kind: CovarianceType, shape: tuple[int, int]) -> Given:
        means = as_parameter(self.means_, "means_, from which warm_start goes on,", shape)
        covariances = as_parameter(self.covariances_, "covariances_", kind.shape(*shape))
        as_factors(covariances, "covariances_", kind, shape, as_workers(self.n_threads))
        return Given(as_mixing_weights(self.weights_, "weights_", shape[0]), means, covariances)

    def _settings(self) -> MixtureSettings:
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

    def _beginning(self, n_columns: int) -> tuple[Given, float, int]:
        """What is known of the start, its lower bound, and how often to report."""
        report_every = as_count(self.verbose_interval, "verbose_interval") * as_verbosity(self.verbose)
        shape = self.n_components, n_columns
        if as_flag(self.warm_start, "warm_start") and hasattr(self, "converged_"):
            return self._last_fit(self._kind(), shape), self.lower_bound_, report_every
        return self._given(self._kind(), shape), -math.inf, report_every

    def _loop(self, matrix: np.ndarray, sample_weight: Any) -> Loop[Fitted]:
        settings = self._settings()
        problem = settings.problem(matrix, as_weights(sample_weight, len(matrix)))
        return settings.loop(problem, *self._beginning(matrix.shape[1]))

    def _pass_loop(self, blocks: Blocks) -> tuple[Loop[Fitted], Passes]:
        settings = self._settings()
        passes = self._passes(blocks, settings.n_components, "n_components")
        return settings.pass_loop(passes, *self._beginning(passes.n_columns)), passes

    def _attributes(self, state: State[Fitted]) -> dict[str, Any]:
        return self._parameters(state.solver.model()) | {"_pending": None}

    def _parameters(self, fitted: Fitted) -> dict[str, Any]:
        (kind, weights, means, covariances, factors), bounds, dtype, history = fitted
        arrays = {
            "weights_": weights,
            "means_": means,
            "covariances_": covariances,
            "precisions_": kind.precisions(factors, as_workers(self.n_threads)),
            "precisions_cholesky_": factors,
        }
        attributes: dict[str, Any] = {name: array.astype(dtype) for name, array in arrays.items()}
        # Small steps would vanish in float32, so partial_fit goes on from the model as it was computed.
        running = {"_running": (fitted.gaussians, history)}
        return attributes | running | {"lower_bound_": bounds[-1] if bounds else -math.inf, "lower_bounds_": bounds}

    def _step(self, state: State[Fitted]) -> MixtureStep:
        parameters = self.weights_, self.means_, self.covariances_
        return MixtureStep(self.n_iter_, self.lower_bound_, self.converged_, *parameters, state.start)
