"""From the command line's files to rows that can be clustered."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...data.blocks import collect
from ...workflows.kmeans import Inputs
from ...workflows.scaling import Scaling, standardize
from . import arrays, remote
from .console import listed, say
from .formats import are_tables


@dataclass
class Dataset:
    X: Any  # without the dropped rows
    weights: Any = None
    scaling: Scaling | None = None
    # The rest is for tables.
    table: Any = None
    columns: list[str] | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    kept: Array | None = None
    notes: list[str] = field(default_factory=list)
    reading: dict[str, Any] | None = None

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.X, self.weights, self.columns, self.scaling)

    @property
    def dropped(self) -> int:
        return 0 if self.kept is None else len(self.kept) - self.X.shape[0]

    def describe(self) -> dict[str, Any]:
        return {
            "rows": self.X.shape[0],
            "dropped_rows": self.dropped,
            "columns": self.columns,
            "left_out": self.left_out,
        }


def _reading(files: list[Any], id_column: str | None) -> dict[str, Any]:
    """What a model keeps for ``assign``: the ID column, and whatever the files agree on."""
    items = [item for file in files for item in file.reading.items()]
    reading = dict(items)
    disputed = {name for name, value in items if value != reading[name]}
    return {name: reading[name] for name in reading if name not in disputed} | {
        "id_column": id_column
    }


def _read_table(
    args: Namespace, on_cluster: bool, scratch: Path | None, stack: ExitStack
) -> Dataset:
    from .columns import plan_columns
    from .tables import Table

    table = Table(args, Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))))
    if not args.id_column and (fitted := args.fitted.get("id_column")):
        if fitted in table.types:
            args.id_column = fitted
        else:
            table.notes.append(f"The model's ID column {fitted!r} is absent: rows are numbered.")
    plan, left_out, kept = plan_columns(table, args)
    data = Dataset(None, None, None, table, list(plan.widths), left_out, kept, [*table.notes])
    data.reading = _reading(table.files, args.id_column)
    if on_cluster and kept.any():
        data.X, data.weights = remote.read_parquet(table.files, plan)
    else:
        shape = int(kept.sum()), sum(plan.widths.values())
        data.X = collect((rows for rows, _ in plan.blocks(table)), shape, plan.dtype, scratch)
        if plan.weight:
            data.weights = np.concatenate([weights for _, weights in plan.blocks(table)])[:, 0]
    data.notes.append(f"Columns used: {listed(plan.widths)}.")
    for reason in dict.fromkeys(left_out.values()):
        data.notes.append(
            f"Left out ({reason}): "
            f"{listed(name for name, why in left_out.items() if why == reason)}."
        )
    if data.dropped:
        data.notes.append(f"Rows with a missing value, left unlabelled: {data.dropped:,}.")
    return data


def _read_weights(path: Path, data: Dataset) -> Array:
    weights = arrays.read_array(path)
    if weights.shape != (data.X.shape[0] + data.dropped, 1):
        raise ValueError(
            f"{path} needs one weight for each of the {data.X.shape[0] + data.dropped:,} rows"
        )
    return weights[:, 0] if data.kept is None else weights[data.kept, 0]


@contextmanager
def open_dataset(args: Namespace, scratch: Path | None = None) -> Iterator[Dataset]:
    """Read and check the files. With a Dask option, ``X`` lives on the cluster meanwhile."""
    tabular = are_tables(args.files)
    if args.weights and args.weight_column:
        raise ValueError("give --weights or --weight-column, not both")
    with remote.connect(args) as on_cluster, ExitStack() as stack:
        if tabular:
            data = _read_table(args, on_cluster, scratch, stack)
        else:
            for name in (
                "columns",
                "exclude",
                "id_column",
                "weight_column",
                "drop_missing",
                "labels_format",
            ):
                if getattr(args, name, None):
                    raise ValueError(
                        f"--{name.replace('_', '-')} is for tables, and {args.files[0]} is an array"
                    )
            data = Dataset(
                remote.read_npy(args.files)
                if on_cluster
                else arrays.read_arrays(args.files, args.key, scratch)
            )
        if args.weights:
            data.weights = _read_weights(args.weights, data)
        for note in data.notes:
            say(note)
        if args.standardize:
            data.X, data.scaling = standardize(data.X, scratch)
        yield data
