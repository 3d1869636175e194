"""Writing each row's cluster and squared distance, in the order of the input."""

import csv
import io
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...backends import make_team, open_source
from ...data.blocks import blocks_of
from ...data.checks import as_centers, is_remote, refuse_direction, refuse_values
from ...extras import require
from ...workflows.progress import progress_bar
from ...workflows.result import KMeansResult
from ...workflows.scaling import Scaling, rescale
from .dataset import Dataset
from .formats import is_parquet

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"-\d+(\.\d+)?")


def as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    if isinstance(cell, Decimal | bytes):  # in full, and not as Python shows them
        return cell.hex() if isinstance(cell, bytes) else format(cell, "f")
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell)
    return "'" + cell if risky else cell


def _assigned(
    X: Any, model: KMeansResult, scaling: Scaling | None, args: Namespace
) -> Iterator[tuple[Array, Array]]:
    centers = as_centers(model.centers, "centers", model.centers.shape[1])
    metric = model.settings["metric"]
    team = make_team(args.n_threads)
    first = 0
    for block in [X] if is_remote(X) else blocks_of(X):
        block = rescale(block, scaling) if scaling else block
        try:
            with open_source(block, None, metric, team, args.device) as source:
                labels, distances = source.nearest(centers, 1)
        except ValueError:
            if first:  # say it again with the row's number in the whole file
                refuse_values(block, "X", first)
                for row in np.flatnonzero(~block.any(axis=1) & (metric == "cosine"))[:1]:
                    refuse_direction(block[row], "X", first + row)
            raise
        if is_remote(X):
            yield from (
                (ours.compute(), theirs.compute())
                for ours, theirs in zip(labels.blocks, distances.blocks, strict=True)
            )
        else:
            yield labels, distances
        first += block.shape[0]


def _write_table(
    data: Dataset, labels: Array, distances: Array, args: Namespace, stage: Path
) -> None:
    pa = require("pyarrow", "cli")
    parquet = (
        args.labels_format or ("parquet" if is_parquet(args.files[0]) else "csv")
    ) == "parquet"
    names = [args.id_column or "row", "cluster", "squared_distance"]
    names[0] += "_id" * (names[0] in names[1:])
    id_types = {file.types.get(args.id_column) for file in data.table.files}

    def batches(kept: Any) -> Iterator[Any]:
        row = first = 0
        for (ids,), numbers, _ in data.table.batches(
            [args.id_column or next(iter(data.table.types))]
        ):
            own = kept[row : row + len(ids)]
            ids = ids if args.id_column else pa.array(numbers)
            ids = ids.cast(pa.string()) if len(id_types) > 1 else ids
            places = first + np.arange(own.sum())
            slots = pa.array(own.cumsum() - 1, mask=~own)
            found = (pa.array(part[places]).take(slots) for part in (labels, distances))
            yield pa.record_batch([ids, *found], names)
            row, first = row + len(ids), first + int(own.sum())

    found = batches(data.kept)
    if parquet:
        head = next(found)
        with require("pyarrow.parquet", "cli").ParquetWriter(
            stage / "labels.parquet", head.schema
        ) as writer:
            for batch in chain([head], found):
                writer.write_batch(batch)
        return
    with (stage / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, names))
        for batch in found:
            writer.writerows(
                zip(
                    map(as_text, batch[0].to_pylist()),
                    batch[1].to_pylist(),
                    batch[2].to_pylist(),
                    strict=True,
                )
            )


def write_labels(
    data: Dataset, model: KMeansResult, scaling: Scaling | None, args: Namespace, stage: Path
) -> Array:
    """Returns the labels of the rows kept. ``scaling`` is what ``data.X`` still needs."""
    n, prefix = data.X.shape[0], "kept-" * bool(data.table)
    paths = stage / f"{prefix}labels.npy", stage / f"{prefix}distances.npy"
    with (
        paths[0].open("wb") as one,
        paths[1].open("wb") as other,
        progress_bar(sys.stderr.isatty(), "labelling", None) as advance,
    ):
        for file, dtype in ((one, np.int32), (other, np.float64)):
            np.lib.format.write_array_header_1_0(
                file, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (n,)}
            )
        for labels, distances in _assigned(data.X, model, scaling, args):
            one.write(labels.tobytes())
            other.write(distances.tobytes())
            advance()
    if data.table:
        _write_table(data, np.load(paths[0], "r"), np.load(paths[1], "r"), args, stage)
    return np.load(paths[0])


def write_centers(model: KMeansResult, stage: Path) -> None:
    """In the units of the input."""
    centers = model.scaling.undo(model.centers) if model.scaling else model.centers
    np.save(content := io.BytesIO(), centers)  # NumPy's own writing hides why it failed
    (stage / "centers.npy").write_bytes(content.getbuffer())
    if model.columns and len(model.columns) == centers.shape[1]:
        with (stage / "centers.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(
                [
                    ["cluster", *map(as_text, model.columns)],
                    *([c, *row] for c, row in enumerate(centers.tolist())),
                ]
            )
