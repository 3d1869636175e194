"""``fastlloyd assign``, and the labelling that ``dedupe`` and ``sample`` start with."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..compatibility import LIMITS
from ..data.containers import UnsupportedError
from ..files.dataset import Dataset
from ..files.folders import LABELS
from ..loading import load_model
from ..model.base import Model
from ..model.prediction import limits_among
from .console import Answer, say
from .flags import FLAGS, check_weight_flags
from .inputs import files_read, open_data
from .publish import OutputError, staged
from .results import model_file, sizes_and_weights, write_labels

#: The options of labelling.
OPTIONS = *LIMITS, "device", "n_threads"


class Labelled(NamedTuple):
    data: Dataset
    result: Model
    stage: Path


@contextmanager
def labelled(
    args: Namespace, outputs: tuple[str, ...], spherical: bool = False
) -> Iterator[Labelled]:
    """The files' rows with the model's labels, and the stage for the ``outputs``."""
    model = load_model(path := model_file(args.model))
    settings = getattr(model, "settings", {})
    check_weight_flags(args)
    kept = [FLAGS[name][0] for name in LIMITS if settings.get(name)]
    if kept and not limits_among(vars(args)):
        say(f"Rows take their nearest centres, whatever the fit's {' and '.join(kept)}")
    with (
        staged(args.out, outputs, [path, *files_read(args)], args.force) as stage,
        open_data(args, stage, model, fitting=False, spherical=spherical) as data,
    ):
        if data.X.shape[0]:
            how = {name: getattr(args, name) for name in OPTIONS}
            result = model.assign(
                data.X, sample_weight=data.weights, progress=sys.stderr.isatty(), **how
            )
        else:  # every row was dropped
            result = replace(
                model._without_rows(), labels=np.empty(0, np.int32), distances=np.empty(0)
            )
        yield Labelled(data, result, stage)


def run(args: Namespace) -> Answer:
    """Label new rows with a saved model. A table's columns are matched by name."""
    if (args.out / "settings.json").exists():
        raise OutputError(f"{args.out} holds the results of a fit: choose another --out")
    if args.spill and limits_among(vars(args)):
        raise UnsupportedError("--spill does not work with limits: it starts from the nearest")
    with labelled(args, LABELS) as (data, result, stage):
        how = {"n_threads": args.n_threads, "device": args.device}
        write_labels(result, data, args, stage, result.spill(data.X, **how) if args.spill else None)
    summary = {**data._describe(), **sizes_and_weights(result)}
    return summary, f"{summary['rows']:,} rows labelled. Results are in {args.out}"
