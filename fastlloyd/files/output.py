"""Writing what was found about the rows, in the order of the input."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..extras import require
from .dataset import Dataset
from .formats import is_parquet

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"-\d+(\.\d+)?")


class References(NamedTuple):
    """A column that points from each row to some row. It is written as that row's ID or number."""

    positions: Array
    corpus: Dataset | None = None  #: whose rows are numbered after the data's own
    by_number: bool = False  #: even if there are IDs


def as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    if isinstance(cell, Decimal | bytes):  # in full, and not as Python shows them
        return cell.hex() if isinstance(cell, bytes) else format(cell, "f")
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell)
    return "'" + cell if risky else cell


def write_csv(path: Path, names: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """The cells of ``rows`` are numbers, or have been through :func:`as_text`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(chain([map(as_text, names)], rows))


def write_array(path: Path, array: Array) -> None:
    """A .npy file. NumPy's own writing hides why it failed."""
    array = np.ascontiguousarray(array)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)


class _Names:
    """The IDs or numbers of the rows that some references point to."""

    def __init__(self, data: Dataset, references: References) -> None:
        from .schema import convert

        self._pa, (self._references, corpus, self._by_number) = (
            require("pyarrow", "cli"),
            references,
        )
        elsewhere, n = self._references != np.arange(len(self._references)), len(self._references)
        self._targets = np.unique(self._references[elsewhere])  # only these are held in memory
        own, theirs = np.split(self._targets, [np.searchsorted(self._targets, n)])
        parts = [self._read(data, own), *([self._read(corpus, theirs - n)] if corpus else [])]
        kind = parts[0].type if parts[0].type == parts[-1].type else self._pa.string()
        self._as_kind = partial(convert, kind=kind)
        self._names = self._pa.concat_arrays(list(map(self._as_kind, parts)))

    def _read(self, data: Dataset, positions: Array) -> Any:
        if data.id_column and not self._by_number:
            return data.take(positions, data.id_column)[0].combine_chunks()
        return self._pa.array(data._numbers(positions))

    def of(self, positions: Array, ids: Any, numbers: Array) -> Any:
        """For some rows of ``X``, whose own names are given."""
        own = self._as_kind(self._pa.array(numbers) if self._by_number else ids)
        targets = self._references[positions]
        elsewhere = targets != positions
        others = self._names.take(np.searchsorted(self._targets, targets[elsewhere]))
        places = np.where(elsewhere, len(own) + elsewhere.cumsum() - 1, np.arange(len(own)))
        return self._pa.concat_arrays([own, others]).take(places)


def _column_names(data: Dataset, own: list[str]) -> list[str]:
    """The user's names give way to the ``own`` ones, by a suffix."""
    names = [data.id_column or "row", *own]
    names[0] += "_id" * (names[0] in own)
    for name in data.keep_columns:
        while name in names:
            name += "_kept"
        names.append(name)
    return names


def _batches(
    data: Dataset, found: Mapping[str, Array | References], chosen: Array | None
) -> Iterator[Any]:
    pa = require("pyarrow", "cli")
    files = [os.fsencode(path).decode(errors="backslashreplace") for path in data.files]
    located = not data.id_column and len(files) > 1
    names = _column_names(data, [*found, *("file", "file_row") * located])
    sources = [
        _Names(data, column) if isinstance(column, References) else column
        for column in found.values()
    ]
    wanted = None if chosen is None else data._marks(chosen)
    for cells, numbers, positions in data._batches(data._carried):
        ids, *kept = cells if data.id_column else [pa.array(numbers), *cells]
        complete, columns = positions >= 0, [ids]
        rows, slots = positions[complete], pa.array(complete.cumsum() - 1, mask=~complete)
        for source in sources:
            if isinstance(source, _Names):
                columns.append(source.of(rows, ids.filter(complete), numbers[complete]).take(slots))
            else:
                columns.append(pa.array(source[rows]).take(slots))
        if located:
            file, within = data._locate(numbers)
            columns += [pa.repeat(files[file[0]], len(numbers)), pa.array(within)]
        batch = pa.record_batch([*columns, *kept], names)
        yield batch if wanted is None else batch.filter(wanted[positions])


def _csv_rows(batch: Any) -> Iterator[tuple[Any, ...]]:
    pa, columns = require("pyarrow", "cli"), []
    for column in batch.columns:
        plain = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        columns.append(column.to_pylist() if plain else map(as_text, column.to_pylist()))
    return zip(*columns, strict=True)


def rehearse(data: Dataset, as_parquet: bool) -> None:
    """Write the carried columns to nowhere, so that a bad cell stops a run before its work."""
    pa, pq = require("pyarrow", "cli"), require("pyarrow.parquet", "cli")
    for name in data._carried if any(map(is_parquet, data.files)) else ():  # text was read whole
        try:
            for (cells,), _, positions in data._batches([name]):
                cells.filter(positions >= 0)
                if as_parquet:
                    pq.write_table(
                        pa.table([cells], [name]), pa.MockOutputStream(), compression=None
                    )
                else:
                    cells.to_pylist()
        except (ValueError, OverflowError, pa.ArrowException) as error:
            raise ValueError(f"column {name!r} cannot be copied to the output: {error}") from None


def write_table(
    path: Path, data: Dataset, found: Mapping[str, Array | References], chosen: Array | None = None
) -> None:
    """A table's rows, or those at the ``chosen`` positions, as Parquet or CSV.

    Each has its ID or number, its values in ``found`` (blank if it was dropped), and the kept
    columns. Rows of several files that have no ID also name their file.
    """
    write_batches(path, _batches(data, found, chosen))


def write_batches(path: Path, rest: Iterator[Any]) -> None:
    """One Arrow batch or more, as Parquet or CSV."""
    batches = chain([head := next(rest)], rest)
    if not is_parquet(path):
        write_csv(path, head.schema.names, chain.from_iterable(map(_csv_rows, batches)))
        return
    with require("pyarrow.parquet", "cli").ParquetWriter(path, head.schema) as writer:
        for batch in filter(len, batches):
            writer.write_batch(batch)
