"""The public estimators: those of `_estimators`, joined to scikit-learn's base classes.

Nothing else imports scikit-learn, which takes longer than a whole small job of the command line.
"""

import os
from collections.abc import Callable
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    DensityMixin,
    TransformerMixin,
    clone,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data
lazy import pyarrow

from ._data.csr import Csr
from ._data.frames import is_frame, names_of
from ._estimators import bayesian, bisecting, kmeans, loading, medoids, minibatch, mixture, prototypes
from ._estimators.base import Data, Estimator
from ._estimators.centers import CenterEstimator
from ._estimators.gaussians import MixtureEstimator


def _as_scikit_learn_sees(X: Any, matrix: Any) -> Any:
    """Something with the names and the width of the matrix, which a frame of vectors or an Arrow batch lacks."""
    if not is_frame(X):
        return matrix.matrix if isinstance(matrix, Csr) else matrix
    if hasattr(X, "iloc") and X.shape[1:] == matrix.shape[1:]:
        return X
    names = names_of(X, matrix.shape[1])
    return pyarrow.table([pyarrow.nulls(0)] * len(names), names) if names else matrix


class _Conventions(Estimator):
    """scikit-learn's errors, warnings, column names, tags and clones."""

    _convergence_warning = ConvergenceWarning

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self)

    def _columns(self, X: Any, matrix: np.ndarray) -> dict[str, Any]:
        if is_frame(X):  # It refuses names of which only some are text.
            validate_data(BaseEstimator(), _as_scikit_learn_sees(X, matrix), skip_check_array=True)
        return super()._columns(X, matrix)

    def _require_same_columns(self, X: Any, matrix: np.ndarray) -> None:
        # scikit-learn's check takes longer than a small prediction, so skip it where it has nothing to say.
        known = getattr(self, "feature_names_in_", None)
        same_names = names_of(X, matrix.shape[1]) == (None if known is None else list(known))
        if not same_names or matrix.shape[1] != getattr(self, "n_features_in_", None):
            validate_data(self, _as_scikit_learn_sees(X, matrix), reset=False, skip_check_array=True)

    def _unfitted(self, **changes: Any) -> Self:
        return clone(self).set_params(**changes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = self._takes_sparse and getattr(self, "scale", None) is None
        tags.input_tags.allow_nan = getattr(self, "missing", None) == "ignore"
        return tags


class _Clusterer(
    _Conventions, CenterEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator
):
    # `set_output` reaches only the methods that a subclass of TransformerMixin has as its own.
    transform, fit_transform = CenterEstimator.transform, CenterEstimator.fit_transform

    @property
    def _n_features_out(self) -> int:
        return self._count()

    def _output_format(self) -> str | None:
        return getattr(self, "_sklearn_output_config", {}).get("transform")

    def _restore(self, attributes: dict[str, Any], state: dict[str, Any]) -> None:
        super()._restore(attributes, state)
        self.set_output(transform=state["output"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Mixture(_Conventions, MixtureEstimator, DensityMixin, BaseEstimator):
    pass


class KMeans(kmeans.KMeans, _Clusterer):
    __doc__ = kmeans.KMeans.__doc__


class MiniBatchKMeans(minibatch.MiniBatchKMeans, _Clusterer):
    __doc__ = minibatch.MiniBatchKMeans.__doc__


class BisectingKMeans(bisecting.BisectingKMeans, _Clusterer):
    __doc__ = bisecting.BisectingKMeans.__doc__


class KMedoids(medoids.KMedoids, _Clusterer):
    __doc__ = medoids.KMedoids.__doc__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._is_precomputed
        tags.input_tags.sparse &= not self._is_precomputed
        return tags


class KPrototypes(prototypes.KPrototypes, _Clusterer):
    __doc__ = prototypes.KPrototypes.__doc__


class KModes(prototypes.KModes, _Clusterer):
    __doc__ = prototypes.KModes.__doc__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical, tags.transformer_tags.preserves_dtype = True, ["float64"]
        return tags


class GaussianMixture(mixture.GaussianMixture, _Mixture):
    __doc__ = mixture.GaussianMixture.__doc__


class BayesianGaussianMixture(bayesian.BayesianGaussianMixture, _Mixture):
    __doc__ = bayesian.BayesianGaussianMixture.__doc__


def k_means(
    X: Data, n_clusters: int, *, sample_weight: ArrayLike | None = None, return_n_iter: bool = False, **parameters: Any
) -> tuple[Any, ...]:
    """Fit `KMeans(n_clusters, **parameters)`. Returns the centres, the labels, the inertia and perhaps `n_iter_`."""
    model = KMeans(n_clusters, **parameters)
    labels = model.fit_predict(X, sample_weight=sample_weight)
    return (model.cluster_centers_, labels, model.inertia_, model.n_iter_)[: 4 if return_n_iter else 3]


def load(path: str | os.PathLike[str] | BinaryIO, *, metric: Callable[..., float] | None = None) -> Any:
    """Open a model that `save` wrote, from a path or an open file. Nothing in the file is run as code.

    So a model whose metric was a function needs that function again, as `metric`.

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved model, or comes from a newer release.
    """
    centers = KMeans, MiniBatchKMeans, BisectingKMeans, KMedoids, KPrototypes, KModes
    return loading.load(path, (*centers, GaussianMixture, BayesianGaussianMixture), metric)
