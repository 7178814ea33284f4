"""The variational Bayesian mixture estimator."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import as_parameter
from .._gaussians.covariances import CovarianceType
from .._gaussians.model import Gaussians, as_factors
from .._gaussians.priors import LEAST_SHARE, WEIGHT_PRIORS, Confidence, Dirichlet, Prior, Sticks
from .._mixture.em import Fitted
from .._mixture.settings import MixtureSettings
from .._mixture.starts import Given
from .._options import Seed, as_positive, choose
from .base import Shapes
from .gaussians import MixtureEstimator


def _one_covariance(kind: CovarianceType, n_columns: int) -> tuple[int, ...]:
    return kind.shape(1, n_columns)[0 if kind.shared else 1 :]


class BayesianGaussianMixture(MixtureEstimator):
    """A mixture of Gaussians under conjugate priors, which empties the components that the rows do not need.

    Parameters
    ----------
    n_components : int, default=1
        The most that the fit may use.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    tol : float, default=1e-3
        Stop when the lower bound, which is for all rows together, changes by less than this.
    reg_covar, max_iter, n_init, init_params
        As for `GaussianMixture`.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}, default="dirichlet_process"
    weight_concentration_prior : float or None, default=None
        Less leaves fewer components in use. None is ``1 / n_components``.
    mean_precision_prior : float or None, default=None
        How many rows `mean_prior` counts as. None is 1.
    mean_prior : array of shape (n_features,), default=None
        None is the mean of the rows.
    degrees_of_freedom_prior : float or None, default=None
        Above ``n_features - 1``. None is ``n_features``.
    covariance_prior : array or float, shaped as one component's covariance, default=None
        None is the covariance of the rows.
    random_state, warm_start, verbose, verbose_interval, refine, n_threads
        As for `GaussianMixture`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : ndarray
        Shaped as those of `GaussianMixture`. The weights, means and precisions are the posterior's expectations.
    weight_concentration_ : ndarray of shape (n_components,), or a pair of them for the Dirichlet process
    mean_precision_ : ndarray of shape (n_components,)
    degrees_of_freedom_ : ndarray of shape (n_components,), or a float if "tied"
    weight_concentration_prior_, mean_precision_prior_, mean_prior_, degrees_of_freedom_prior_, covariance_prior_
        The priors that were used. Sample weights count as numbers of rows against them.
    lower_bound_ : float
        The lower bound on the log evidence, less a constant.
    lower_bounds_ : list of float
    n_iter_ : int
    converged_ : bool
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
    """

    weight_concentration_: Any
    mean_precision_: np.ndarray
    mean_precision_prior_: float
    degrees_of_freedom_: Any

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
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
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
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.refine = refine
        self.n_threads = n_threads

    def _positive(self, name: str, default: float) -> float:
        return default if getattr(self, name) is None else as_positive(getattr(self, name), name)

    def _settings(self, n_columns: int) -> MixtureSettings:
        settings = super()._settings(n_columns)
        kind, mean, covariance = settings.kind, self.mean_prior, self.covariance_prior
        degrees = self._positive("degrees_of_freedom_prior", n_columns)
        if degrees <= n_columns - 1:
            raise ValueError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {n_columns - 1}, but got "
                f"{degrees:.3f}. X has {n_columns} columns."
            )
        if covariance is not None:
            covariance = as_parameter(covariance, "covariance_prior", _one_covariance(kind, n_columns)).copy()
            as_factors(
                covariance.reshape(kind.shape(1, n_columns)), "covariance_prior", kind, (1, n_columns), settings.workers
            )
        prior = Prior(
            choose(self.weight_concentration_prior_type, "weight_concentration_prior_type", WEIGHT_PRIORS),
            self._positive("weight_concentration_prior", 1 / settings.n_components),
            self._positive("mean_precision_prior", 1.0),
            degrees,
            None if mean is None else as_parameter(mean, "mean_prior", (n_columns,)).copy(),
            covariance,
        )
        return settings._replace(prior=prior)

    def _last_fit(self, kind: CovarianceType, shape: tuple[int, int]) -> Given:
        given, counts = super()._last_fit(kind, shape), self.mean_precision_ - self.mean_precision_prior_
        return given._replace(weights=np.maximum(counts / counts.sum(), LEAST_SHARE) if counts.any() else given.weights)

    def _parameters(self, fitted: Fitted) -> dict[str, Any]:
        prior, model = fitted.prior, fitted.gaussians
        assert prior is not None
        weights, precisions, degrees = prior.confidence(model.kind, model.weights * fitted.history.weight)
        return super()._parameters(fitted._replace(gaussians=model._replace(weights=weights.mean()))) | {
            "weight_concentration_": tuple(weights) if isinstance(weights, Sticks) else weights.concentrations,
            "mean_precision_": precisions,
            "degrees_of_freedom_": float(degrees[0]) if model.kind.shared else degrees,
            "weight_concentration_prior_": prior.concentration,
            "mean_precision_prior_": prior.mean_precision,
            "mean_prior_": prior.mean,
            "degrees_of_freedom_prior_": prior.degrees_of_freedom,
            "covariance_prior_": prior.covariance[()],
        }

    def _renumbered(self, order: np.ndarray) -> dict[str, Any]:
        if isinstance(self.weight_concentration_, tuple):
            raise ValueError(
                "Under the Dirichlet process, the order of the components is part of the model. To renumber them, "
                'fit with weight_concentration_prior_type="dirichlet_distribution".'
            )
        names = ["weight_concentration_", "mean_precision_"] + ["degrees_of_freedom_"] * (not self._kind().shared)
        return super()._renumbered(order) | {name: getattr(self, name)[order] for name in names}

    def _gaussians(self, n_columns: int) -> Gaussians:
        model, concentration = super()._gaussians(n_columns), self.weight_concentration_
        weights = Sticks(*concentration) if isinstance(concentration, tuple) else Dirichlet(concentration)
        confidence = Confidence(weights, self.mean_precision_, np.atleast_1d(self.degrees_of_freedom_))
        log_weights = as_parameter(
            confidence.log_weights(n_columns), "the posterior's log weights", model.weights.shape
        )
        return model._replace(log_weights=log_weights)

    def _shapes(self, attributes: dict[str, Any]) -> Shapes:
        shapes, kind, n_columns = super()._shapes(attributes), self._kind(), attributes["n_features_in_"]
        each = shapes["weights_"]
        scalars = ("weight_concentration_prior_", "mean_precision_prior_", "degrees_of_freedom_prior_")
        return (
            shapes
            | dict.fromkeys(scalars, ())
            | {
                "weight_concentration_": (2, *each) if isinstance(attributes["weight_concentration_"], tuple) else each,
                "mean_precision_": each,
                "degrees_of_freedom_": () if kind.shared else each,
                "mean_prior_": (n_columns,),
                "covariance_prior_": _one_covariance(kind, n_columns),
            }
        )
