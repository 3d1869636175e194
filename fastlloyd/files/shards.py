"""Writing some of a data set's rows as they were read: a shard for each file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.blocks import block_rows
from ..extras import require
from .dataset import Dataset
from .formats import is_parquet
from .output import write_batches

STEM = "kept"


def _chosen_cells(file: Any, wanted: Array) -> Iterator[Any]:
    """All of a file's own columns. ``wanted`` is by the rows' places in it, from 0."""
    from .schema import without_views

    pa, names = require("pyarrow", "cli"), list(file.types)
    for cells, numbers, _ in file.batches(names, first=0):
        yield pa.record_batch(list(map(without_views, cells)), names).filter(wanted[numbers])


def _write_rows(path: Path, X: Array, positions: Array) -> None:
    header = np.lib.format.header_data_from_array_1_0(X[:0]) | {
        "shape": (len(positions), X.shape[1])
    }
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header | {"fortran_order": False})
        for first in range(0, len(positions), step := block_rows(X)):
            file.write(X[positions[first : first + step]].tobytes())


def shard_names(data_files: list[Path], tabular: bool) -> list[str]:
    suffixes = (
        "parquet" if is_parquet(path) else "csv" if tabular else "npy" for path in data_files
    )
    return [f"{STEM}-{number:05}.{suffix}" for number, suffix in enumerate(suffixes)]


def write_shards(folder: Path, data: Dataset, positions: Array) -> None:
    """The rows at these increasing positions. A file with none of them has no shard."""
    files, within = data._locate(data._numbers(positions))
    edges = np.searchsorted(files, np.arange(len(data.files) + 1))
    for number, name in enumerate(shard_names(data.files, bool(data.table))):
        if not len(positions[own := slice(*edges[number : number + 2])]):
            continue
        if data.table:
            wanted = np.zeros(data.file_rows[number], np.bool_)
            wanted[within[own] - 1] = True
            write_batches(folder / name, _chosen_cells(data.table.files[number], wanted))
        else:
            _write_rows(folder / name, data.X, positions[own])
