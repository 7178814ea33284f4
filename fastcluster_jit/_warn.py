"""Warnings that point at the user's own line."""

import os
import sys
import warnings


def warn(message: str, category: type[Warning]) -> None:
    # scikit-learn's wrappers and pipelines may stand between the user and this library.
    packages = filter(None, map(sys.modules.get, (__package__, "sklearn")))
    folders = tuple(os.path.join(folder, "") for package in packages for folder in package.__path__)
    warnings.warn(message, category, skip_file_prefixes=folders)
