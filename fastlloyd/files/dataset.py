"""A data set that was read from files: its rows of numbers, and where each came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..data.intake import NamedRows
from ..extras import require


@dataclass(repr=False, eq=False)
class Dataset(NamedRows):
    """A *position* counts the rows of ``X`` from 0, as a result does.

    A row's *number* is what outputs call it: its position in an array, but in a table its place
    from 1 among all rows of the files, the dropped and the empty ones included.
    """

    X: Any  #: without the dropped rows
    files: list[Path]
    file_rows: list[int]  #: how many rows each file has
    weights: Any = None
    notes: list[str] = field(default_factory=list)  #: what was used, and what was left out
    complete: Array | None = None  #: for each row that is not empty, whether it is in ``X``
    # The rest is for tables.
    table: Any = None
    columns: list[str] | None = None  #: those in ``X``
    left_out: dict[str, str] = field(default_factory=dict)  #: the others, each with the reason
    id_column: str | None = None
    keep_columns: Sequence[str] = ()

    @property
    def dropped(self) -> int:
        return 0 if self.complete is None else len(self.complete) - self.X.shape[0]

    @property
    def _reading(self) -> dict[str, Any] | None:
        """What a model keeps for later tables: the ID column, and whatever the files agree on."""
        if not self.table:
            return None
        items = [item for file in self.table.filled for item in file.reading.items()]
        latest = dict(items)
        disputed = {name for name, value in items if value != latest[name]}
        agreed = {name: value for name, value in latest.items() if name not in disputed}
        return agreed | {"id_column": self.id_column}

    @property
    def _carried(self) -> list[str]:
        """The columns that are copied to the output."""
        return [*filter(None, [self.id_column]), *self.keep_columns]

    def _describe(self) -> dict[str, Any]:
        return {
            "files": list(map(str, self.files)),
            "file_rows": self.file_rows,
            "rows": self.X.shape[0],
            "dropped_rows": self.dropped,
            "columns": self.columns,
            "left_out": self.left_out,
        }

    def _batches(self, names: Sequence[str]) -> Iterator[tuple[list[Any], Array, Array]]:
        """Runs of a table's rows: cells of some columns, numbers, and positions (-1 if dropped)."""
        assert self.complete is not None, "only a table has cells"
        seen = placed = 0
        for columns, numbers in self.table.cells(names):
            complete = self.complete[seen : seen + len(numbers)]
            yield columns, numbers, np.where(complete, placed + complete.cumsum() - 1, -1)
            seen, placed = seen + len(numbers), placed + int(complete.sum())

    def _numbers(self, positions: Array) -> Array:
        """Those of some rows of ``X``."""
        if not self.table:
            return positions if self.complete is None else np.flatnonzero(self.complete)[positions]
        return self.table.numbers()[self.complete][positions]

    def _locate(self, numbers: Array) -> tuple[Array, Array]:
        """Which of the files has each of these rows, and the row's number within it."""
        starts, first = np.cumsum([0, *self.file_rows]), 1 if self.table else 0
        files = np.searchsorted(starts, numbers - first, "right") - 1
        return files, numbers - starts[files]

    def _place(self, position: int) -> tuple[Path, str]:
        """The file of a row of ``X``, and what a message calls the row there."""
        (file,), (number,) = self._locate(self._numbers(np.array([position])))
        return self.files[file], f"{'data row' if self.table else 'row'} {number}"

    def _with_dropped(self, values: Array, blank: Any) -> Array:
        """From a value for each row of ``X``, one for each row of the arrays that were read."""
        if not self.dropped:
            return values
        spread = np.full(len(values) + self.dropped, blank, values.dtype)
        spread[self.complete] = values
        return spread

    def _marks(self, rows: Any) -> Array:
        """By position, whether a row is among these. It ends with a false for position -1."""
        marks = np.zeros(self.X.shape[0] + 1, np.bool_)
        marks[:-1][rows] = True
        return marks

    def take(self, rows: Any, columns: Sequence[str] | str | None = None) -> Any:
        """An Arrow table of the cells at some positions, by default in all of the columns."""
        if not self.table:
            raise ValueError(f"{self.files[0]} is an array, so its rows are just X[rows]")
        pa = require("pyarrow", "cli")
        names = [columns] if isinstance(columns, str) else list(columns or self.table.types)
        rows = np.arange(self.X.shape[0])[rows]
        wanted, order = self._marks(rows), np.unique(rows, return_inverse=True)[1]
        parts = [
            pa.record_batch(cells, names).filter(wanted[positions])
            for cells, _, positions in self._batches(names)
        ]
        return pa.Table.from_batches(parts).take(order)

    def __copy__(self) -> Self:
        return replace(self)  # with the same table, which keeps its copies of text files alive

    def __getstate__(self) -> dict[str, Any]:
        """The table as plain values, so that a pickle names no private class."""
        if not self.table:
            return vars(self)
        table = {name: getattr(self.table, name) for name in ("types", "notes", "doubts")}
        return vars(self) | {"table": table | {"files": list(map(vars, self.table.files))}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(table := self.table, dict):
            from .tables import File, TableFiles

            self.table = object.__new__(TableFiles)
            vars(self.table).update(table, files=[File(**own) for own in table["files"]])

    def __repr__(self) -> str:
        (n, d), count = self.X.shape, len(self.files)
        source = self.files[0] if count == 1 else f"{count:,} files"
        return "\n".join([f"<Dataset: {n:,} rows of {d:,} numbers from {source}>", *self.notes])
