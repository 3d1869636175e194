"""``fastlloyd index``."""

import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..extras import require
from ..faiss.building import as_ids, build
from ..faiss.ivf import InvertedFile, cause_of
from ..files.dataset import Dataset
from ..files.folders import INDEX, INDEX_IDS
from ..files.output import write_table
from .console import Answer, say
from .inputs import open_data
from .publish import staged
from .results import table_format

METRICS = {"l2": "METRIC_L2", "ip": "METRIC_INNER_PRODUCT"}


def _new_index(faiss: Any, d: int, args: Namespace) -> Any:
    try:
        index = faiss.index_factory(d, args.factory, getattr(faiss, METRICS[args.index_metric]))
    except RuntimeError as error:
        cause = cause_of(error)
        raise ValueError(f"faiss cannot make {args.factory!r} for {d} columns: {cause}") from None
    InvertedFile(index).lists.cp.seed = args.random_state % 2**31
    return index


def _own_ids(data: Dataset) -> Array | None:
    """The ID column's, if they are all whole numbers that come back from faiss as they were."""
    if not data.id_column:
        return None
    pa = require("pyarrow", "cli")
    cells = data.take(slice(None), data.id_column)[0]
    with suppress(pa.ArrowException, ValueError):
        numbers = cells.cast(pa.int64())
        if not cells.null_count and numbers.cast(pa.string()).equals(cells.cast(pa.string())):
            return as_ids(numbers.to_numpy(), len(numbers))
    say(f"{data.id_column!r} is not a whole number in every row, so faiss's IDs count the rows.")
    return None


def _places(out: Path) -> tuple[Path, str, str]:
    """The folder, the index's name, and the stem of the table of IDs."""
    if out.suffix and not out.is_dir():
        return out.parent, out.name, f"{out.stem}.{INDEX_IDS}"
    return out, INDEX, INDEX_IDS


def run(args: Namespace) -> Answer:
    """Train and fill a faiss index, and write what faiss.read_index opens."""
    faiss, (folder, name, stem) = require("faiss", "faiss"), _places(args.out)
    outputs = f"{stem}.csv", f"{stem}.parquet", name
    with staged(folder, outputs, args.files, args.force) as stage, open_data(args, stage) as data:
        index, ids = _new_index(faiss, data.X.shape[1], args), _own_ids(data)
        if ids is None:
            ids = data._numbers(np.arange(data.X.shape[0])) - bool(data.table)
        options = {"n_threads": args.n_threads, "scratch": stage, "progress": sys.stderr.isatty()}
        build(index, data.X, ids, args.spill, **options)
        with (stage / name).open("wb") as file:  # so that a full disk is an OSError
            faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
        if data.table:
            write_table(stage / f"{stem}.{table_format(args)}", data, {"faiss_id": ids})
    summary = {**data._describe(), "factory": args.factory, "index": str(folder / name)}
    return summary | {"entries": index.ntotal}, f"{len(ids):,} rows are in {folder / name}"
