"""From files to rows that can be clustered."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.blocks import collect
from ..data.checks import as_weights
from ..model.base import Model, require_model
from . import arrays, remote
from .dataset import Dataset
from .folders import find_files
from .formats import are_tables
from .reading import FOR_TABLES, Reading
from .wording import listed

_FLAGS_IN_PYTHON = (
    "In Python, flags are keywords: --id-column NAME is id_column='NAME', --drop-missing is "
    "drop_missing=True, and --no-header is header=False."
)


def _notes(data: Dataset, spherical: bool) -> list[str]:
    """What was used, and what was left out."""
    notes = [f"Columns used: {listed(data.columns)}."] if data.columns else []
    for reason in dict.fromkeys(data.left_out.values()):
        names = [name for name, why in data.left_out.items() if why == reason]
        notes.append(f"Left out ({reason}): {listed(names)}.")
    if empty := [str(p) for p, rows in zip(data.files, data.file_rows, strict=True) if not rows]:
        notes.append(f"Passed over (no rows): {listed(empty, 10)}.")
    if data.dropped:
        cause = "a missing value" + " or only zeros" * spherical
        notes.append(f"Rows with {cause}, left unlabelled: {data.dropped:,}.")
    return notes


def _id_column(table: Any, reading: Reading) -> str | None:
    """The one that is named, or else the model's, or else the rows' names."""
    if reading.id_column:
        return reading.id_column
    fitted, taken = reading.fitted.get("id_column"), {*reading.exclude, *reading.columns}
    for name in (fitted, *(file.row_names for file in table.filled)):
        if name in table.types and name not in taken and not table.lacking(name):
            return name
    if fitted and (lacking := table.lacking(fitted)):
        absent = f"{fitted!r} is absent from {lacking[0]}"
        table.notes.append(f"The model's ID column {absent}: rows are numbered.")
    return None


def _open_table(
    files: list[Path], reading: Reading, scratch: Path | None, on_cluster: bool
) -> Dataset:
    from .columns import plan_columns
    from .tables import TableFiles

    table = TableFiles(files, reading, scratch)
    reading = replace(reading, id_column=_id_column(table, reading))
    if not (reading.fitting or reading.columns):
        table.notes.append("The model has no column names, so the table's are taken in order.")
    plan, left_out, complete = plan_columns(table, reading)
    if on_cluster and complete.any():
        X, weights = remote.read_parquet(table.files, plan)
    else:
        shape, weights = (int(complete.sum()), plan.width), None
        blocks = chain(*map(plan.blocks, table.files))
        X = collect((rows for rows, _ in blocks), shape, plan.dtype, scratch)
        if plan.weight:
            blocks = chain(*map(plan.blocks, table.files))
            weights = np.concatenate([column for _, column in blocks])[:, 0]
    return Dataset(
        X,
        files,
        [file.rows for file in table.files],
        weights,
        table.notes,
        table=table,
        columns=list(plan.widths),
        left_out=left_out,
        complete=complete,
        id_column=reading.id_column,
        keep_columns=[name for name in reading.keep_columns if name != reading.id_column],
    )


def _open_arrays(
    files: list[Path], reading: Reading, scratch: Path | None, on_cluster: bool
) -> Dataset:
    for name in FOR_TABLES:
        if getattr(reading, name):
            flag = name.replace("_", "-")
            raise ValueError(f"--{flag} is for tables, and {files[0]} is an array")
    parts = [arrays.read_array(path, reading.key) for path in files]
    parts = arrays.as_matrices(files, parts, reading.width)
    counts = [part.shape[0] for part in parts]
    paths, parts = list(compress(files, counts)), list(compress(parts, counts))
    if not parts:
        raise ValueError(f"{files[0]} has no rows")
    X = remote.read_npy(paths, parts) if on_cluster else arrays.join_arrays(paths, parts, scratch)
    data = Dataset(X, files, counts)
    if reading.drop_missing:
        data.X, data.complete = arrays.drop_missing(X, reading.spherical, scratch)
    return data


def _read_weights(path: Path, data: Dataset) -> Array:
    weights, rows = arrays.read_matrix(path), data.X.shape[0] + data.dropped
    if weights.shape != (rows, 1):
        raise ValueError(f"{path} needs one weight for each of the {rows:,} rows")
    kept = np.ones(rows, np.bool_) if data.complete is None else data.complete
    try:
        as_weights(np.where(kept, weights[:, 0], 0), rows)
    except ValueError as error:
        raise ValueError(f"in {path}, {error}") from None
    return weights[kept, 0]


def open_dataset(
    files: list[Path],
    reading: Reading,
    model: Model | None = None,
    scratch: Path | None = None,
    on_cluster: bool = False,
) -> Dataset:
    """Read and check the files. ``on_cluster`` leaves ``X`` with the workers of the Dask client.

    The ``model`` will label the rows or, if ``reading`` is for fitting, start their fit.
    """
    tabular = are_tables(files)
    if model:
        reading = (reading.following if reading.fitting else reading.for_model)(model, tabular)
    data = (_open_table if tabular else _open_arrays)(files, reading, scratch, on_cluster)
    data.notes += _notes(data, reading.spherical)
    if reading.fitting and not data.X.shape[0]:
        raise ValueError("every row has a missing value" + " or only zeros" * reading.spherical)
    if reading.weights:
        data.weights = _read_weights(reading.weights, data)
    if model and data.X.shape[0] and data.X.shape[1] != model.centers.shape[1]:
        raise ValueError(
            f"the data has {data.X.shape[1]} columns, but the model has {model.centers.shape[1]}"
        )
    return data


def read(
    paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    model: Any = None,
    columns: Sequence[str] | None = None,
    include: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    id_column: str | None = None,
    keep_columns: Sequence[str] | None = None,
    weight_column: str | None = None,
    drop_missing: bool = False,
    keep_totals: bool = False,
    decimal: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    skip_lines: int | None = None,
    header: bool | None = None,
    encoding: str = Reading.encoding,
    key: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Read tables or arrays as the command line does. Whatever is in doubt is a ``ValueError``.

    Args:
        paths: A file, a folder of shards, or several of either.
        model: A model or fitted estimator that will label the rows. Its columns are taken, by name.
        columns: The columns to cluster on. By default, those of numbers or the one of vectors.
        include: Columns to cluster on beside those, even if they raise a doubt.
        exclude: Columns to leave out.
        id_column: The column that names the rows.
        keep_columns: Further columns by which a report shows the rows.
        weight_column: The column for the data set's ``weights``.
        drop_missing: Leave out the rows with a missing value or a stray word.
        keep_totals: Keep a last row that looks like totals.
        decimal: "." or ",", where a text table leaves its decimal mark open.
        delimiter: The character between a text table's fields.
        quote: The character around them, or "" for none.
        skip_lines: Lines to pass over at the top of a text table.
        header: Whether its first row names the columns, where it leaves that open.
        encoding: That of text tables.
        key: The array to take from a .npz file.
        scratch: The folder for copies of text tables and of large data. By default, ``TMPDIR``.
    """
    reading = Reading.among(locals(), fitting=model is None)
    model = None if model is None else require_model(model, "model")
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    files, notes = find_files(map(Path, paths))
    if not files:
        raise ValueError("paths is empty")
    try:
        data = open_dataset(files, reading, model, Path(scratch) if scratch else None)
    except ValueError as error:
        if " --" in f" {error}":
            error.add_note(_FLAGS_IN_PYTHON)
        raise
    data.notes[:0] = notes
    return data
