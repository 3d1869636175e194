"""The flags of the options in ``options.py``, which holds their defaults and checks."""

import argparse
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

from ..algorithms import ALGORITHMS
from ..backends import DEVICES, METRICS
from ..compatibility import BY_WEIGHT
from ..options import INITS, LLOYD_TOLERANCE, Options


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _rows_or_share(text: str) -> int | float:
    return int(text) if text.isdecimal() else float(text)


def _one_or_each(kind: Callable[[str], Any]) -> dict[str, Any]:
    """For a limit: one number, or a number for each cluster."""

    def limit(text: str) -> Any:
        parts = text.split(",")
        if any(re.fullmatch(r"0\d\d", part) for part in parts[1:]):
            raise argparse.ArgumentTypeError(f"write {text!r} without separators of thousands")
        return list(map(kind, parts)) if len(parts) > 1 else kind(text)

    return {"type": limit, "metavar": "N[,N...]"}


def _flag(flag: str, purpose: str, **details: Any) -> tuple[str, dict[str, Any]]:
    return flag, {"help": purpose, **details}


_COUNT = {"type": positive, "metavar": "N"}
_SWITCH = {"action": argparse.BooleanOptionalAction}

#: By the option's name. A line here gives ``fit`` and ``choose-k`` the flag. A ``default`` is
#: given only where the command line departs from Python's.
FLAGS = {
    "random_state": _flag(
        "--seed", "the same seed gives the same result", type=int, metavar="N", default=0
    ),
    "init": _flag(
        "--init",
        f"{', '.join(INITS)}, a .npy file of centres, a model, or the folder of a fit; "
        "if those have fewer than k centres, the rest are seeded. A model also sets the metric, "
        "the scaling and the columns, unless flags do "
        f"(default: {Options.init})",
        default=None,  # so that a resumed fit can tell that none was asked for
    ),
    "n_init": _flag("--n-init", "restarts; the best is kept", **_COUNT, default=1),
    "max_iter": _flag(
        "--max-iter", "the most iterations of a run; 0 only labels", type=int, metavar="N"
    ),
    "tol": _flag(
        "--tol",
        f"stop at shifts this small (default: {LLOYD_TOLERANCE}, or 0 with --mini-batch)",
        type=float,
    ),
    "metric": _flag("--metric", "cosine clusters the rows' directions", choices=METRICS),
    "standardize": _flag(
        "--standardize",
        "scale each column to mean 0 and variance 1, or confirm that you want no scaling",
        **_SWITCH,
        default=None,  # neither: a table with one dominant column stops the run
    ),
    "algorithm": _flag(
        "--algorithm", "changes speed, never the result", choices=["auto", *ALGORITHMS]
    ),
    "empty": _flag("--empty", "what an empty cluster does", choices=["relocate", "keep"]),
    "train_size": _flag(
        "--train-size",
        "train on N random rows, or a share such as 0.1",
        type=_rows_or_share,
        metavar="N",
    ),
    "refine": _flag("--refine", "search for a better optimum; on if the data is small", **_SWITCH),
    "size_min": _flag(
        "--size-min", "the fewest rows in a cluster, or in each", **_one_or_each(int)
    ),
    "size_max": _flag("--size-max", "the most rows", **_one_or_each(positive)),
    "weight_min": _flag("--weight-min", "the least total weight", **_one_or_each(float)),
    "weight_max": _flag("--weight-max", "the greatest total weight", **_one_or_each(float)),
    "trim": _flag(
        "--trim", "leave out this share of far-off rows, such as 0.01", type=float, metavar="SHARE"
    ),
    "verify": _flag("--verify", "check every step against plain Lloyd (slow)", action="store_true"),
    "batch_size": _flag(
        "--mini-batch",
        "learn from random batches of N rows, or of 1024",
        **_COUNT,
        nargs="?",
        const=1024,
    ),
    "device": _flag("--device", "cuda runs on an NVIDIA GPU", choices=DEVICES),
    "n_threads": _flag("--threads", "default: all that are allowed", **_COUNT),
}


def add_flags(parser: argparse.ArgumentParser, names: Iterable[str], **defaults: Any) -> Any:
    """Returns their group in the help."""
    group = parser.add_argument_group("clustering")
    for name in names:
        flag, details = FLAGS[name]
        default = defaults.get(name, details.get("default", getattr(Options, name)))
        shown = "" if default is None or default is False else f" (default: {default})"
        details = details | {"dest": name, "default": default, "help": details["help"] + shown}
        group.add_argument(flag, **details)
        if name == "metric":
            short = "short for --metric cosine"
            group.add_argument(
                "--cosine", dest=name, action="store_const", const="cosine", help=short
            )
    return group


def check_weight_flags(args: argparse.Namespace) -> None:
    """Without weights, a limit by weight would silently count rows."""
    for name in BY_WEIGHT:
        if getattr(args, name, None) is not None and not (args.weights or args.weight_column):
            raise ValueError(f"{FLAGS[name][0]} needs --weight-column or --weights")


def options_of(args: argparse.Namespace) -> Options:
    """Checked before any data is read. A start that is a file is put in later."""
    check_weight_flags(args)
    init = args.init if getattr(args, "init", None) in INITS else Options.init
    metric = args.metric or Options.metric
    return Options.among(vars(args), init=init, metric=metric, progress=sys.stderr.isatty())
