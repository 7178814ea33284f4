"""The Gaussian mixture estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import as_matrix, as_parameter, at_least, common_dtype
from .._gaussians.conditionals import conditioned
from .._gaussians.covariances import CovarianceType
from .._gaussians.model import Gaussians, as_factors, as_mixing_weights
from .._io.survey import has_gaps
from .._io.tables import select_columns
from .._mixture.criteria import excess_density, information_criterion
from .._mixture.em import Fitted, History
from .._mixture.scales import Scales
from .._mixture.starts import Given
from .._mixture.stepwise import absorb
from .._options import Seed, as_count, as_positive, as_workers
from .base import Data, Shapes
from .batches import joined, restored_rows
from .gaussians import MixtureEstimator

_FIRST_ROWS = 10


def _partial_row(given: Any, values: Any, names: list[str] | None, n_columns: int) -> np.ndarray:
    if values is None and not hasattr(given, "items"):
        row = as_matrix(np.reshape(given, (1, -1)), "given")[0].astype(np.float64)
        if len(row) != n_columns:
            raise ValueError(
                f"given has {len(row)} values, but the fit had {n_columns} columns. Put NaN in the others."
            )
        return row
    columns, values = (list(given.keys()), [value for _, value in given.items()]) if values is None else (given, values)
    positions = select_columns(names or list(map(str, range(n_columns))), np.array(columns, object, ndmin=1).tolist())
    row, numbers = np.full(n_columns, np.nan), as_matrix(np.reshape(np.array(values, object), (1, -1)), "values")[0]
    if len(numbers) != len(positions):
        raise ValueError(f"There are {len(numbers)} values for {len(positions)} columns.")
    row[positions] = numbers
    return row


class GaussianMixture(MixtureEstimator):
    """A mixture of Gaussians, fitted by EM in log space.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    missing : {"error", "ignore"}, default="error"
        With "ignore", NaN and nulls are taken as missing at random, and EM maximises the likelihood of the observed
        values. A blank row does not affect the fit. Its label is the heaviest component, and its log density 0.
    tol : float, default=1e-3
        Stop when the mean log-likelihood changes by less than this.
    reg_covar : float or "auto", default="auto"
        Added to every variance. "auto" adds about a millionth of each column's variance within clusters, and
        keeps the variance of a column recorded in steps of h, such as a flag or a count, at h * h / 12 or more.
    max_iter : int, default=100
    n_init : int, default=1
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        How rows are first divided: by k-means, by nearest k-means++ seed, by a short k-means from
        random rows, or by nearest random row.
    weights_init : array of shape (n_components,), default=None
    means_init : array of shape (n_components, n_features), default=None
        If weights or precisions are not given, they come from the rows nearest each mean.
    precisions_init : array shaped like `covariances_`, default=None
    random_state : int, Generator, RandomState or None, default=None
    warm_start : bool, default=False
        Go on from the last fit.
    verbose : int, default=0
        Show a progress bar.
    verbose_interval : int, default=10
        Accepted as scikit-learn accepts it. The bar is drawn by time.
    refine : {"auto", "thorough"} or None, default="auto"
        "auto" also tries starts on rescaled columns and, if `tol` is positive, accelerates slow convergence. "thorough"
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

    _running: tuple[Gaussians, History]

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        missing: str = "error",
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
        self.missing = missing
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

    def partial_fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one step of stepwise EM with these rows. A batch that is refused leaves the model as it was.

        The first rows are fitted as `fit` would. They are kept, and fitted again with each batch,
        until there are ten for each component and column.
        """
        batch, columns = self._batch(X, sample_weight)
        pending, n_columns = getattr(self, "_pending", None), batch.X.shape[1]
        settings = self._settings(n_columns)
        if hasattr(self, "_running") and pending is None:
            model, history = self._running
            if (type(model.kind), len(model.weights)) != (type(settings.kind), settings.n_components):
                raise ValueError("n_components or covariance_type has changed since the model was fitted. Call fit.")
            if self._ignores_gaps() and np.isnan(batch.X).all():
                return self
            fill = model.means[0] if self._ignores_gaps() and has_gaps(batch.X) else None
            problem = settings._replace(n_components=1).problem(*batch, fill)
            fitted = absorb(problem, self._with_edits(model), history)
        else:
            rows = joined(pending, batch)
            enough = at_least(len(rows.X), settings.n_components)
            loop = settings.loop(
                self._problem(settings, rows.X[enough], rows.weights[enough]),
                self._given(settings.kind, (settings.n_components, n_columns)),
            )
            fitted = loop.run().solver.model()
            pending = rows if len(rows.X) < _FIRST_ROWS * settings.n_components * (n_columns + 1) else None
        progress = {"n_iter_": getattr(self, "n_iter_", 0) + 1, "converged_": False, "_pending": pending}
        self._set(self._parameters(fitted) | columns | progress)
        return self

    def _with_edits(self, model: Gaussians) -> Gaussians:
        """The running model, or the fitted attributes if the user has changed them."""
        shown = map(np.asarray, (self.weights_, self.means_, self.covariances_))
        if all(np.array_equal(own.astype(part.dtype), part) for own, part in zip(model[1:4], shown, strict=True)):
            return model
        weights, means, covariances = map(np.array, self._last_fit(model.kind, model.means.shape))
        return Gaussians(model.kind, weights, means, covariances, model.kind.factorise(covariances, as_workers(1)))

    def condition(self, given: Any, values: ArrayLike | None = None) -> Self:
        """The fitted mixture over the other columns, given the values of some.

        Parameters
        ----------
        given : mapping, row or sequence
            Values by column name or position, as in ``{"age": 40}``, or a whole row with NaN in the other columns.
        values : array, default=None
            With these, `given` lists their columns.
        """
        self._require_fitted()
        names = getattr(self, "feature_names_in_", None)
        row = _partial_row(given, values, None if names is None else list(names), self.n_features_in_)
        if not (free := np.isnan(row)).any():
            raise ValueError("Every column is given, so none is left for the mixture to be over.")
        model = self._gaussians(len(row))._replace(covariances=np.asarray(self.covariances_, np.float64))
        found = conditioned(model, row, as_workers(self.n_threads))
        result = self._unfitted(weights_init=None, means_init=None, precisions_init=None)
        fitted = Fitted(found, [], common_dtype(np.asarray(self.means_)), History(1, 1, None))
        columns = {"n_features_in_": int(free.sum()), "feature_names_in_": None if names is None else names[free]}
        result._set(MixtureEstimator._parameters(result, fitted) | columns | {"n_iter_": 0, "converged_": True})
        return result

    def _renumbered(self, order: np.ndarray) -> dict[str, Any]:
        running = getattr(self, "_running", None)
        return super()._renumbered(order) | {"_running": running and (running[0].reordered(order), running[1])}

    def bic(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion. Lower is better. Weights count as numbers of rows."""
        return self._criterion("bic", *self._sum_for_rows(X, "_log_densities", sample_weight))

    def aic(self, X: Data, sample_weight: ArrayLike | None = None) -> float:
        """The Akaike information criterion. Lower is better. Weights count as numbers of rows."""
        return self._criterion("aic", *self._sum_for_rows(X, "_log_densities", sample_weight))

    def _criterion(self, name: str, log_likelihood: float, total_weight: float) -> float:
        model, excess = self._gaussians(np.shape(self.means_)[-1]), 0.0
        if self.reg_covar == "auto" and hasattr(self, "_running") and (scales := self._running[1].scales):
            excess = excess_density(self._running[0], scales)
        return information_criterion(name, model, log_likelihood, total_weight, excess)

    def _given(self, kind: CovarianceType, shape: tuple[int, int]) -> Given:
        weights = means = covariances = None
        if self.weights_init is not None:
            weights = as_mixing_weights(self.weights_init, "weights_init", shape[0], "weights")
        if self.means_init is not None:
            means = as_parameter(self.means_init, "means_init", shape, "means")
        if self.precisions_init is not None:
            workers, title = as_workers(self.n_threads), f"{self.covariance_type} precision"
            factors = as_factors(self.precisions_init, "precisions_init", kind, shape, workers, title)
            covariances = kind.precisions(factors, workers)
        return Given(weights, means, covariances)

    def _parameters(self, fitted: Fitted) -> dict[str, Any]:
        # Small steps would vanish in float32, so partial_fit goes on from the model as it was computed.
        return super()._parameters(fitted) | {"_running": (fitted.gaussians, fitted.history), "_pending": None}

    def _state(self) -> dict[str, Any]:
        if not hasattr(self, "_running"):
            return {}
        model, (weight, n_steps, scales) = self._running
        running = {"weights": model.weights, "means": model.means, "covariances": model.covariances}
        history = {"weight": weight, "n_steps": n_steps, "scales": scales and scales._asdict()}
        return {"running": running | history, "pending": getattr(self, "_pending", None)}

    def _restored_state(self, state: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
        super()._restored_state(state, shapes)
        if "running" not in state:
            return {}
        running, kind, shape = state["running"], self._kind(), (len(self.weights_), self.n_features_in_)
        arrays = (as_parameter(running[name], name, shapes[f"{name}_"]) for name in ("weights", "means", "covariances"))
        factors = as_factors(running["covariances"], "covariances", kind, shape, as_workers(1))
        # Release 0.1 saved no `least`, and kept every variance above `floors`.
        saved = running["scales"] and {"least": running["scales"]["floors"]} | running["scales"]
        scales = saved and Scales(*(as_parameter(saved[name], name, shape[1:]) for name in Scales._fields))
        history = History(as_positive(running["weight"], "weight"), as_count(running["n_steps"], "n_steps"), scales)
        weights, means, covariances = arrays
        model = Gaussians(kind, weights, means, covariances, factors)
        return {"_running": (model, history), "_pending": restored_rows(state["pending"], shape[1], sparse=False)}
