"""``fastlloyd assign``."""

from argparse import Namespace

import numpy as np

from ...data.tables import is_numbered
from ...workflows.result import load
from .console import Answer, say
from .dataset import open_dataset
from .formats import are_tables
from .labels import write_labels
from .publish import LABELS, OutputError, staged
from .results import model_file


def run(args: Namespace) -> Answer:
    """Label new rows with a saved model. A table's columns are matched by name."""
    path = model_file(args.model)
    model, tabular = load(path), are_tables(args.files)
    if (args.out / "settings.json").exists():
        raise OutputError(f"{args.out} holds the results of a fit: choose another --out")
    if model.columns and is_numbered(model.columns):
        model.columns = None
    if tabular and not model.columns:
        say("The model has no column names, so the table's columns are taken in order.")
    args.columns, args.standardize = model.columns if tabular else None, False
    args.metric = None if model.scaling else model.settings["metric"]
    args.fitted = model.reading or {}
    with (
        staged(args.out, LABELS, [path, *args.files], args.force) as stage,
        open_dataset(args, stage) as data,
    ):
        if data.X.shape[0] and data.X.shape[1] != model.centers.shape[1]:
            raise ValueError(
                f"the data has {data.X.shape[1]} columns, but the model has "
                f"{model.centers.shape[1]}"
            )
        sizes = np.bincount(
            write_labels(data, model, model.scaling, args, stage), minlength=len(model.centers)
        )
    summary = {**data.describe(), "sizes": sizes.tolist()}
    return summary, f"{summary['rows']:,} rows labelled. Results are in {args.out}"
