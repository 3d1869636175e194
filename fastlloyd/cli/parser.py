"""The commands and their options."""

import argparse
import csv
from pathlib import Path
from typing import Any

from ..files.folders import find_files
from ..options import Options
from ..version import __version__
from . import assign, choose, compare, curate, example, fit, index
from .flags import FLAGS, add_flags, positive

_EXIT_CODES = (
    "exit codes: 0 done; 2 bad arguments or input; 3 the output cannot be written, is in use, or "
    "would replace earlier results; 4 algorithms disagreed; 130 interrupted"
)


def _names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]


def _count(text: str) -> int:
    return 0 if text == "0" else positive(text)


def _character(text: str) -> str:
    text = "\t" if text == r"\t" else text
    if len(text) > 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not one character")
    return text


class _Files(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, paths: Any, option: Any = None) -> None:
        namespace.files, namespace.notes = find_files(paths)


def _ks(text: str) -> list[int]:
    spans = [[positive(end.strip()) for end in part.split("-", 1)] for part in text.split(",")]
    if sum(max(span[-1] - span[0], 0) + 1 for span in spans) > 1000:
        raise argparse.ArgumentTypeError("at most 1,000 values of k can be tried")
    return [k for span in spans for k in range(span[0], span[-1] + 1)]


def _add_input(parser: Any, fitting: bool = True, weighted: bool = True) -> None:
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
        help="leave rows with a missing value, a stray word or, for cosine, only zeros unlabelled",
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
    if weighted:
        add("--weights", type=Path, metavar="FILE", help="a .npy file with a weight for each row")
        add("--weight-column", metavar="NAME", help="a column with a weight for each row")
    if not fitting:
        return
    add(
        "--columns",
        type=_names,
        metavar="A,B",
        help="the columns to cluster on (default: those of numbers)",
    )
    add("--include", type=_names, metavar="A,B", help="columns to use too, despite any doubt")
    add("--exclude", type=_names, default=[], metavar="A,B", help="columns to leave out")
    add("--keep-totals", action="store_true", help="cluster a last row that looks like totals")


def _add_output(parser: Any, required: bool = True, report: bool = True) -> None:
    add = parser.add_argument_group("writing").add_argument
    add("--out", type=Path, required=required, metavar="DIR", help="the folder for the results")
    add("--force", action="store_true", help="replace earlier results there")
    add(
        "--labels-format",
        choices=["csv", "parquet"],
        help="for the rows of a table (default: as the input)",
    )
    add(
        "--keep-columns",
        type=_names,
        metavar="A,B",
        help="further columns to copy to the output, such as a URL or the text",
    )
    if report:
        add(
            "--show-columns",
            type=_names,
            metavar="A,B",
            help="by which the report shows a row (default: those kept, or else those of text)",
        )
        add("--no-report", dest="report", action="store_false", help="write no report.html")


def _add_cluster(parser: Any) -> None:
    add = parser.add_argument_group("on a Dask cluster").add_argument
    add("--scheduler", metavar="ADDRESS", help="its workers read the .npy or Parquet files")
    add("--workers", type=positive, metavar="N", help="start N workers on this machine")


def _add_labelling(parser: Any, *flags: str) -> Any:
    """For the commands that apply a model to some files. Returns the group of its ``flags``."""
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a model file, or the folder of a fit"
    )
    _add_input(parser, fitting=False)
    group = add_flags(parser, [*flags, *assign.OPTIONS])
    _add_output(parser, report=False)
    return group


def _add_threshold(group: Any, required: bool) -> None:
    group.add_argument(
        "--threshold",
        type=float,
        required=required,
        metavar="COSINE",
        help="a row this similar to an earlier one, such as 0.95, is a duplicate",
    )
    group.add_argument(
        "--probes",
        type=lambda text: text if text in ("auto", "all") else positive(text),
        default="auto",
        metavar="N",
        help="compare the rows that share one of their N nearest clusters, or 'all' (default: "
        "auto, which is all while that takes seconds)",
    )


def _add_spill(group: Any, purpose: str) -> None:
    group.add_argument("--spill", action="store_true", help=purpose)


def _add_k(group: Any) -> None:
    group.add_argument(
        "-k", dest="n_clusters", type=positive, required=True, metavar="K", help="how many clusters"
    )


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
        sub.set_defaults(run=run, scheduler=None, workers=None, device=Options.device)
        return sub

    sub = command("fit", fit.run)
    _add_input(sub)
    _add_k(add_flags(sub, FLAGS, metric=None, refine=None))  # left to the start, and the data
    _add_output(sub)
    _add_cluster(sub)
    sub.add_argument("--resume", action="store_true", help="go on from the checkpoint in --out")
    sub.add_argument(
        "--checkpoint-every", type=float, default=30, metavar="SECONDS", help="default: 30"
    )

    sub = command("assign", assign.run)
    _add_spill(_add_labelling(sub), "give each row a second cluster, as an index would")
    _add_cluster(sub)

    sub = command("index", index.run)
    _add_input(sub, weighted=False)
    group = add_flags(sub, ["random_state", "n_threads"])
    group.add_argument("--factory", required=True, help="faiss's, such as IVF16384,PQ48")
    group.add_argument(
        "--metric",
        dest="index_metric",
        choices=index.METRICS,
        default="l2",
        help="ip is the inner product; for cosine, also begin --factory with L2norm, (default: l2)",
    )
    _add_spill(group, "store each row in a second list too")
    _add_output(sub, report=False)
    sub.set_defaults(metric=Options.metric, standardize=False)

    _add_threshold(group := _add_labelling(command("dedupe", curate.dedupe)), required=True)
    group.add_argument(
        "--against",
        nargs="+",
        type=Path,
        default=[],
        metavar="FILE",
        help="a corpus, all of whose rows count as kept; only the other files' rows are judged",
    )
    group.add_argument(
        "--write",
        nargs="?",
        type=Path,
        const=True,
        metavar="DIR",
        help="save the kept rows as shards, by default in the folder 'kept' in --out",
    )

    group = _add_labelling(command("sample", curate.sample), "random_state")
    group.add_argument(
        "-n", dest="n_rows", type=positive, required=True, metavar="N", help="how many rows in all"
    )
    _add_threshold(group, required=False)

    sub = command("choose-k", choose.run)
    _add_input(sub)
    add_flags(sub, choose.OPTIONS, refine=True).add_argument(
        "-k", dest="ks", type=_ks, default="2-10", help="such as 2-20 or 8,16,32 (default: 2-10)"
    )
    _add_output(sub, required=False)

    sub = command("compare", compare.run)
    _add_input(sub)
    _add_k(add_flags(sub, ["standardize", *compare.OPTIONS]))

    add_flags(command("demo", compare.demo), ["n_threads"])
    command("example", example.run).add_argument("file", type=Path, metavar="FILE.csv")
    return parser
