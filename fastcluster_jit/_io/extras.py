"""Imports an optional package, or says how to install it."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f'{purpose} needs {package}. Run "pip install {package}", or install this library with its "{extra}" extra.'
        ) from error
