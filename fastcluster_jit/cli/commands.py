"""The commands by name. Each imports only what it needs."""

import argparse

import fastcluster_jit as fcj

lazy from . import fitting, predicting


def warmup(arguments: argparse.Namespace) -> None:
    limits = {name: getattr(arguments, name) for name in ("jobs", "metrics", "sparse", "levels")}
    fcj.warmup(arguments.dtypes, n_threads=arguments.threads, **limits)


def run(arguments: argparse.Namespace) -> None:
    match arguments.command:
        case "kmeans":
            fitting.kmeans(arguments)
        case "gmm":
            fitting.gmm(arguments)
        case "predict":
            predicting.predict(arguments)
        case _:
            warmup(arguments)
