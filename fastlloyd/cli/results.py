"""The files that a fit leaves in its folder."""

import json
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..files.dataset import Dataset
from ..files.formats import is_parquet
from ..files.output import write_array, write_csv, write_table
from ..model.archive import MODEL_FILE
from ..model.base import Model
from ..model.pairing import result_for
from ..model.scaling import Scaling
from ..results import KMeansResult
from ..version import __version__
from .console import say


def model_file(path: Path) -> Path:
    return path / MODEL_FILE if path.is_dir() else path


def table_format(args: Namespace) -> str:
    """That of the input, unless another is asked for."""
    return args.labels_format or ("parquet" if is_parquet(args.files[0]) else "csv")


def table_file(stem: str, args: Namespace) -> str:
    return f"{stem}.{table_format(args)}"


def label_columns(result: Model) -> dict[str, Array]:
    columns = {"cluster": result.labels, "squared_distance": result.distances}
    return columns if result.outliers is None else columns | {"outlier": result.outliers}


def write_labels(
    result: Model, data: Dataset, args: Namespace, stage: Path, seconds: Array | None = None
) -> None:
    """``seconds`` are the clusters that the rows spill to."""
    if data.table:
        spilled = {} if seconds is None else {"second_cluster": seconds}
        write_table(stage / table_file("labels", args), data, label_columns(result) | spilled)
        return
    for name, values, blank in (
        ("labels", result.labels, -1),
        ("distances", result.distances, np.nan),
        ("outliers", result.outliers, False),
        ("second_labels", seconds, -1),
    ):
        if values is not None:
            write_array(stage / f"{name}.npy", data._with_dropped(values, blank))


def _write_centers(model: KMeansResult, stage: Path) -> None:
    """In the units of the input."""
    centers = model._as_start(None)
    write_array(stage / "centers.npy", centers)
    if model.columns and len(model.columns) == centers.shape[1]:
        rows = ([cluster, *row] for cluster, row in enumerate(centers.tolist()))
        write_csv(stage / "centers.csv", ["cluster", *model.columns], rows)


def sizes_and_weights(result: Model) -> dict[str, list[float]]:
    weights = {} if result.weights is None else {"cluster_weights": result.cluster_weights.tolist()}
    return {"sizes": result.sizes.tolist(), **weights}


def _summary(result: KMeansResult, data: Dataset, args: Namespace) -> dict[str, Any]:
    init = result.settings["init"]
    named = {
        "init": init if isinstance(init, str) else args.init,
        "weights": args.weight_column or (args.weights and str(args.weights)),
    }
    return {
        "version": __version__,
        **data._describe(),
        "settings": result.settings | named,
        "inertia": result.inertia,
        "n_iter": result.n_iter,
        "converged": result.converged,
        **sizes_and_weights(result),
        "imbalance": result.imbalance,
        "outliers": None if result.outliers is None else int(result.outliers.sum()),
        "stats": asdict(result.stats) | {"saved": result.stats.saved},
    }


def write_results(
    result: KMeansResult, data: Dataset, scaling: Scaling | None, args: Namespace, stage: Path
) -> dict[str, Any]:
    """Returns the summary that ``settings.json`` holds."""
    settings = result.settings | {"standardize": scaling is not None}
    result = replace(
        result, settings=settings, columns=data.columns, scaling=scaling, reading=data._reading
    )
    result = result_for(result, data.X, args.n_threads)
    result.save(stage / MODEL_FILE, rows=False)
    _write_centers(result, stage)
    write_labels(result, data, args, stage)
    summary = _summary(result, data, args)
    (stage / "settings.json").write_text(json.dumps(summary, indent=2), encoding="utf-8")
    if args.report:
        try:
            result.report(stage / "report.html", data, show=args.show_columns)
        except Exception as error:  # nothing here is a reason to lose the fit
            say(f"No report was written: {error}")
    return summary
