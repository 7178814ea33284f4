"""Checks of scalar parameters."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._runtime.threads import Workers

Seed = int | np.random.Generator | np.random.RandomState | None


def as_count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"Invalid value for '{name}': it must be an integer of at least {least}, not {value!r}.")
    return int(value)


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def as_verbosity(value: Any) -> bool:
    return as_count(int(value) if isinstance(value, bool) else value, "verbose", 0) > 0


def as_non_negative(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}.")
    return float(value)


def as_positive(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}.")
    return float(value)


def choose[Choice](value: Any, name: str, choices: Mapping[Any, Choice]) -> Choice:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return choices[value]


def as_thread_count(n_threads: Any) -> int | None:
    return None if n_threads is None else as_count(n_threads, "n_threads")


def as_workers(n_threads: Any) -> Workers:
    return Workers(as_thread_count(n_threads))


def as_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None or isinstance(random_state, np.random.RandomState):
        # As in scikit-learn, None draws from the state that numpy.random.seed sets.
        return np.random.default_rng((random_state or np.random).randint(2**32, size=4, dtype=np.uint32))
    if not isinstance(random_state, Integral) or int(random_state) < 0:
        raise ValueError(
            f"random_state must be None, an integer of at least 0, a Generator or a RandomState, not {random_state!r}."
        )
    return np.random.default_rng(int(random_state))


def count_weighted(X: np.ndarray, weights: np.ndarray | None) -> int:
    return len(X) if weights is None else int(np.count_nonzero(weights))


def require_enough_rows(n_rows: int, n_weighted: int, count: int, name: str) -> None:
    if n_weighted < count:
        which = "" if n_weighted == n_rows else " with non-zero sample_weight"
        raise ValueError(
            f"X has too few rows{which}. Expected n_samples >= {name}, "
            f"so n_samples={n_weighted} should be >= {name}={count}."
        )
