"""The commands and their options."""

import argparse
import csv
from pathlib import Path
from typing import Any

from ...algorithms import ALGORITHMS
from ...backends import METRICS
from ...version import __version__
from . import assign, choose, compare, example, fit
from .formats import shards

_EXIT_CODES = (
    "exit codes: 0 done; 2 bad arguments or input; 3 the output cannot be written, or would "
    "replace earlier results; 4 algorithms disagreed; 130 interrupted"
)


def _names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _count(text: str) -> int:
    return 0 if text == "0" else _positive(text)


def _character(text: str) -> str:
    text = "\t" if text == r"\t" else text
    if len(text) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not one character")
    return text


class _Files(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, paths: Any, option: Any = None) -> None:
        namespace.files = [file for path in paths for file in shards(path)]


def _rows_or_share(text: str) -> int | float:
    return int(text) if text.isdecimal() else float(text)


def _ks(text: str) -> list[int]:
    spans = [[_positive(end.strip()) for end in part.split("-", 1)] for part in text.split(",")]
    if sum(max(span[-1] - span[0], 0) + 1 for span in spans) > 1000:
        raise argparse.ArgumentTypeError("at most 1,000 values of k can be tried")
    return [k for span in spans for k in range(span[0], span[-1] + 1)]


def _add_input(parser: Any, fitting: bool = True) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        action=_Files,
        metavar="FILE",
        help=".npy, .npz, .fvecs, .bvecs, .parquet, .csv or .tsv; several, or a folder, are joined",
    )
    add = parser.add_argument_group("reading").add_argument
    add("--id-column", metavar="NAME", help="a column to copy to the labels, and not to cluster on")
    add(
        "--drop-missing",
        action="store_true",
        help="leave rows with a missing value or a stray word unlabelled",
    )
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, '.' or ',', where a table leaves it open",
    )
    add("--delimiter", type=_character, metavar="CHAR", help="between fields, such as ' '")
    add(
        "--quote",
        type=_character,
        metavar="CHAR",
        help="around fields, or '' for none (default: \")",
    )
    add("--skip-lines", type=_count, metavar="N", help="to pass over at the top of a text table")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first row names the columns, where a table leaves it open",
    )
    add(
        "--encoding",
        default="utf-8",
        help="of text tables, such as cp1252 or utf-16 (default: utf-8)",
    )
    add("--key", metavar="NAME", help="the array to take from a .npz file")
    parser.set_defaults(fitting=fitting, fitted={})
    if not fitting:
        parser.set_defaults(keep_totals=True, exclude=[], weights=None, weight_column=None)
        return
    add(
        "--columns",
        type=_names,
        metavar="A,B",
        help="the columns to cluster on (default: those of numbers)",
    )
    add("--exclude", type=_names, default=[], metavar="A,B", help="columns to leave out")
    add("--keep-totals", action="store_true", help="cluster a last row that looks like totals")
    add(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help="scale each column to mean 0 and variance 1, or confirm that you want no scaling",
    )
    add("--weights", type=Path, metavar="FILE", help="a .npy file with a weight for each row")
    add("--weight-column", metavar="NAME", help="a column with a weight for each row")
    add(
        "--metric",
        choices=METRICS,
        default="euclidean",
        help="cosine clusters the rows' directions",
    )
    add(
        "--cosine",
        dest="metric",
        action="store_const",
        const="cosine",
        help="short for --metric cosine",
    )


def _add_output(parser: Any) -> None:
    add = parser.add_argument_group("writing").add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add("--force", action="store_true", help="replace earlier results there")
    add(
        "--labels-format",
        choices=["csv", "parquet"],
        help="for a table's labels (default: as the input)",
    )
    add = parser.add_argument_group("where to run").add_argument
    add("--device", choices=["cpu", "cuda"], default="cpu", help="cuda runs on an NVIDIA GPU")
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="run on this Dask cluster, whose workers read the .npy or Parquet files",
    )
    add(
        "--workers",
        type=_positive,
        metavar="N",
        help="run on N Dask workers started on this machine",
    )


def _add_search(parser: Any) -> Any:
    add = parser.add_argument_group("clustering").add_argument
    add("--seed", type=int, default=0, help="the same seed gives the same result (default: 0)")
    add("--max-iter", type=_positive, default=300, metavar="N", help="default: 300")
    add("--tol", type=float, default=1e-4, help="stop at shifts this small (default: 1e-4)")
    return add


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fastlloyd", description="Fast, exactly repeatable k-means.", epilog=_EXIT_CODES
    )
    parser.add_argument("--version", action="version", version=f"fastlloyd {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=run.__doc__, description=run.__doc__, epilog=_EXIT_CODES
        )
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.add_argument(
            "--threads", type=_positive, metavar="N", help="default: all that are allowed"
        )
        sub.set_defaults(run=run, scheduler=None, workers=None)
        return sub

    sub = command("fit", fit.run)
    _add_input(sub)
    add = _add_search(sub)
    add("-k", type=_positive, required=True, help="the number of clusters")
    add(
        "--init",
        default="k-means++",
        help="k-means++ (default), k-means||, random, or a .npy file of centres",
    )
    add(
        "--n-init",
        type=_positive,
        default=1,
        metavar="N",
        help="restarts; the best is kept (default: 1)",
    )
    add(
        "--algorithm",
        choices=["auto", *ALGORITHMS],
        default="auto",
        help="changes speed, never the result",
    )
    add(
        "--empty",
        choices=["relocate", "keep"],
        default="relocate",
        help="what an empty cluster does",
    )
    add(
        "--train-size",
        type=_rows_or_share,
        metavar="N",
        help="train on N random rows, or a share such as 0.1",
    )
    add("--refine", action="store_true", help="search for a better optimum")
    add("--verify", action="store_true", help="check every step against plain Lloyd (slow)")
    add(
        "--mini-batch",
        type=_positive,
        nargs="?",
        const=1024,
        metavar="ROWS",
        help="learn from random batches (of 1024 rows by default)",
    )
    _add_output(sub)
    sub.add_argument(
        "--no-report", dest="report", action="store_false", help="write no report.html"
    )
    sub.add_argument("--resume", action="store_true", help="go on from the checkpoint in --out")
    sub.add_argument(
        "--checkpoint-every", type=float, default=30, metavar="SECONDS", help="default: 30"
    )

    sub = command("assign", assign.run)
    sub.add_argument(
        "model", type=Path, metavar="MODEL", help="a model file, or the folder of a fit"
    )
    _add_input(sub, fitting=False)
    _add_output(sub)

    sub = command("choose-k", choose.run)
    _add_input(sub)
    add = _add_search(sub)
    add(
        "-k", type=_ks, default="2-10", metavar="KS", help="such as 2-20 or 8,16,32 (default: 2-10)"
    )
    add(
        "--train-size",
        type=_rows_or_share,
        metavar="N",
        help="train on N random rows, or a share such as 0.1",
    )
    add(
        "--refine",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="search for better optima (the default)",
    )

    sub = command("compare", compare.run)
    _add_input(sub)
    _add_search(sub)("-k", type=_positive, required=True, help="the number of clusters")

    command("demo", compare.demo)
    command("example", example.run).add_argument("file", type=Path, metavar="FILE.csv")
    return parser
