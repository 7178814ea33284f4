"""The commands and their flags."""

import argparse
import csv
import re
from collections.abc import Callable, Sequence
from typing import NoReturn

from .. import __version__

PROGRAM = "fastcluster-jit"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{PROGRAM}: error: {message}. See {self.prog} --help.\n")


def _whole(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return convert


def _counts(text: str) -> range:
    match = re.fullmatch(r"(\d{1,18})(?:\.\.(\d{1,18}))?", text)
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number from 1 up nor a range such as 2..20")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def _limits(text: str) -> float | list[float]:
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor one for each cluster") from None
    return numbers[0] if len(numbers) == 1 else numbers


def _add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV, Parquet or .npy file, a folder of Parquet, or a glob")
    parser.add_argument("--output", metavar="OUT", help="write the rows and their labels to a .csv, .tsv or .parquet")
    parser.add_argument("--label-column", default="label", metavar="NAME", help="in --output (default: label)")
    parser.add_argument("--labels", metavar="OUT", help="write the labels alone to a .csv, .txt, .npy or .parquet")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    parser.add_argument("--threads", type=_whole(1), metavar="N", help="(default: every core)")
    add = parser.add_argument_group("reading FILE").add_argument
    add("--columns", type=_names, metavar="A,B", help="names, or positions from 0 (default: those that hold numbers)")
    add("--exclude", type=_names, default=[], metavar="A,B", help="columns to leave out")
    add("--missing", choices=("error", "ignore"), help="what to do about gaps (default: error, or as the model does)")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a CSV names its columns (default: recognised)")
    add("--delimiter", type=lambda text: text.replace("\\t", "\t"), metavar="C", help="(default: recognised)")
    add("--decimal", default=".", metavar="C", help="the decimal mark (default: .)")
    add("--skip-rows", type=_whole(0), default=0, metavar="N", help="lines to pass over at the top")
    add("--encoding", default="utf-8", metavar="NAME", help="(default: UTF-8)")


def _add_fit(parser: argparse.ArgumentParser, without_k: str) -> None:
    add = parser.add_argument
    add("-k", type=_counts, help=f"a number, or a range such as 2..20 (default: {without_k})")
    add("--weights", metavar="COLUMN", help="the column that holds each row's weight")
    add("--seed", type=_whole(0), default=0, metavar="N", help="(default: 0)")
    add("--max-iter", type=_whole(1), default=300, metavar="N", help="(default: 300)")
    add("--save", metavar="MODEL", help="write the model to this .npz file")
    add("--plot", metavar="PNG", help="draw the clusters in this .png, .svg or .pdf file")
    _add_input(parser)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog=PROGRAM, description="Fast, exact k-means and Gaussian mixtures on files of any size.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose)

    kmeans = command("kmeans", "cluster the rows of a file by k-means")
    add = kmeans.add_argument
    add("--metric", default="euclidean", help="euclidean (the default), manhattan, cosine or geographic")
    add("--scale", choices=("standard", "robust"), help="measure columns in deviations or interquartile ranges")
    add("--size-min", type=_limits, metavar="N", help="the least rows or weight of a cluster, or N,N,... for each")
    add("--size-max", type=_limits, metavar="N", help="the most, likewise")
    add("--fixed-centers", metavar="FILE", help="a table of centres that come first and never move")
    add("--categorical", type=_names, default=[], metavar="A,B", help="columns of categories, for k-prototypes")
    add("--gamma", type=float, metavar="X", help="the cost of a category that differs (default: from the spread)")
    _add_fit(kmeans, "the square root of half the rows")

    gmm = command("gmm", "fit a Gaussian mixture to the rows of a file")
    gmm.add_argument("--covariance", default="full", help="full (the default), tied, diag or spherical")
    _add_fit(gmm, "1..9, or fewer for few rows")

    predict = command("predict", "label the rows of a file with a saved model, matching named columns by name")
    predict.add_argument("model", metavar="MODEL", help="a file from --save or model.save")
    _add_input(predict)

    add = command("warmup", "compile kernels now, so that no later run has to").add_argument
    add("--dtypes", type=_names, default=["float32", "float64"], metavar="A,B", help="(default: float32,float64)")
    add("--jobs", type=_names, metavar="A,B", help="such as assign,kmeans,mixture (default: all)")
    add("--metrics", type=_names, metavar="A,B", help="(default: all)")
    add("--sparse", action=argparse.BooleanOptionalAction, default=True, help="whether to compile for sparse rows too")
    add("--levels", type=_names, default=[], metavar="A,B", help="other CPUs' feature levels, such as avx2, or all")
    add("--threads", type=_whole(1), metavar="N", help="(default: every core)")
    return parser.parse_args(argv)
