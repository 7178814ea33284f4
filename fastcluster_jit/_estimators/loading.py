"""Opening a saved model."""

import contextlib
import os
from collections.abc import Iterable
from typing import Any, BinaryIO

from .._io import archive
from .bayesian import BayesianGaussianMixture
from .bisecting import BisectingKMeans
from .kmeans import KMeans
from .medoids import KMedoids
from .minibatch import MiniBatchKMeans
from .mixture import GaussianMixture
from .prototypes import KModes, KPrototypes

_CLASSES = (
    KMeans,
    MiniBatchKMeans,
    BisectingKMeans,
    KMedoids,
    KPrototypes,
    KModes,
    GaussianMixture,
    BayesianGaussianMixture,
)


def _with_function(parameters: dict[str, Any], function: Any) -> dict[str, Any]:
    saved = parameters.get("metric")
    if isinstance(saved, dict) and not callable(function):
        raise archive.UnreadableError(
            f"its metric was the function {saved['function']!r}, and a file holds no code. In Python, pass the "
            "function again: load(path, metric=...)."
        )
    if function is not None and not isinstance(saved, dict):
        raise archive.UnreadableError("it was not fitted with a function as its metric, so load takes no metric.")
    return parameters if function is None else parameters | {"metric": function}


def load(path: str | os.PathLike[str] | BinaryIO, classes: Iterable[type] = _CLASSES, metric: Any = None) -> Any:
    """The model, as the one of `classes` that has its name."""
    by_name = {cls.__name__: cls for cls in classes}
    with open(path, "rb") if isinstance(path, str | os.PathLike) else contextlib.nullcontext(path) as file:
        place = getattr(file, "name", "The file")
        try:
            name, parts = archive.read(file)
            if name not in by_name:
                raise archive.UnreadableError(f"it holds a {name}, which this release lacks. Upgrade fastcluster_jit.")
            model = by_name[name](**_with_function(parts["parameters"], metric))
            model._restore(parts["attributes"], parts["state"])
        except archive.UnreadableError as error:
            raise ValueError(f"{place}: {error}") from None
        except Exception as error:  # Damage can make zipfile, NumPy, JSON or a check of ours raise nearly anything.
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(f"{place}: the saved model is damaged: {cause}.") from error
    return model
