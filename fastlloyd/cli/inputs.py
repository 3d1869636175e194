"""From a command's arguments to its data, here or on a Dask cluster."""

import logging
import signal
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..data.checks import RowError
from ..extras import require
from ..files.dataset import Dataset
from ..files.formats import is_parquet
from ..files.opening import open_dataset
from ..files.output import rehearse
from ..files.reading import Reading
from ..files.wording import listed
from ..inputs import Inputs
from ..kernels.runtime.threads import default_threads
from ..model.base import Model
from ..model.scaling import standardize
from .console import say
from .results import table_format


def _leave_interrupts_to_the_command() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _connect(args: Namespace) -> Iterator[bool]:
    """Make the client that the options ask for, and say whether there is one."""
    if not (args.scheduler or args.workers):
        yield False
        return
    if args.scheduler and args.workers:
        raise ValueError("give --scheduler or --workers, not both")
    for path in args.files:
        if not (is_parquet(path) or path.suffix.lower() == ".npy"):
            raise ValueError(f"Dask workers read .npy and Parquet files, not {path}")
    distributed = require("distributed", "dask")
    if args.scheduler:
        with distributed.Client(args.scheduler):
            yield True
        return
    threads = args.n_threads or max(1, default_threads() // args.workers)
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
        "silence_logs": logging.ERROR,
    }
    with (
        distributed.LocalCluster(
            n_workers=args.workers, threads_per_worker=threads, memory_limit=None, **local
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.run(_leave_interrupts_to_the_command)
        yield True


def files_read(args: Namespace) -> list[Path]:
    return [*args.files, *filter(None, [args.weights])]


def _check_writing(args: Namespace, data: Dataset) -> None:
    """Before the work, which a fault found in writing would waste."""
    shown = getattr(args, "show_columns", None) or ()
    if not data.table and (shown or getattr(args, "labels_format", None)):
        flag = "--show-columns" if shown else "--labels-format"
        raise ValueError(f"{flag} is for tables, and {args.files[0]} is an array")
    if unknown := [name for name in shown if name not in data.table.types]:
        raise ValueError(
            f"no column named {listed(unknown)}; the table has {listed(data.table.types)}"
        )
    if data.table and getattr(args, "out", None):
        rehearse(data, table_format(args) == "parquet")


@contextmanager
def open_data(
    args: Namespace, scratch: Path | None = None, model: Model | None = None, **purpose: Any
) -> Iterator[Dataset]:
    """To fit, perhaps from ``model``, or with ``fitting=False`` for that to label.

    Meanwhile an error about a row names its file, and with a Dask option ``X`` is on the cluster.
    """
    if purpose.get("fitting", True):
        purpose["spherical"] = args.metric == "cosine" and not args.standardize
        purpose["doubt_scales"] = args.standardize is None
    reading = Reading.among(vars(args), **purpose)
    with _connect(args) as on_cluster:
        data = open_dataset(args.files, reading, model, scratch, on_cluster)
        _check_writing(args, data)
        data.notes[:0] = args.notes
        for note in data.notes:
            say(note)
        try:
            yield data
        except RowError as error:
            if error.row is None:
                raise
            path, row = data._place(error.row)
            raise ValueError(f"in {path}, {error.naming(row)}") from None


def inputs_of(data: Dataset, args: Namespace, scratch: Path | None = None) -> Inputs:
    X, scaling = standardize(data.X, scratch) if args.standardize else (data.X, None)
    return Inputs(X, data.weights, data.columns, scaling)
