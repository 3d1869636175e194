"""The rows behind a profile or a report: their numbers, and what else is known of each."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.checks import is_on_gpu, is_remote, is_sparse
from ..data.containers import NotNumbersError
from ..data.tables import Table, open_table
from ..files.dataset import Dataset
from ..files.wording import listed
from ..model.base import Model
from ..model.prediction import addressable_rows

#: Unless the user chooses, a row is shown by so many of the text columns.
_SHOWN_BY_DEFAULT = 3
_BATCH = 1 << 16


class Rows:
    """An array's rows, which have nothing but numbers. Tables add their other columns."""

    def __init__(self, X: Any, columns: list[str] | None) -> None:
        self.X, self.columns = X, columns
        self.source, self.notes, self.dropped = "", list[str](), 0
        self.all_columns, self.text_columns = list[str](), list[str]()

    def values(self, name: str) -> Iterator[list[Any]]:
        """All the cells of a column, a run at a time. A missing one is None."""
        raise KeyError(name)

    def cells(self, positions: Array, names: Sequence[str]) -> list[list[Any]]:
        """For each of the columns, its cells in some rows."""
        return []

    def titles(self, positions: Array) -> list[str]:
        return [f"row {position}" for position in positions.tolist()]

    def shown_by_default(self) -> Sequence[str]:
        return self.text_columns[:_SHOWN_BY_DEFAULT]

    def check_columns(self, names: Sequence[str]) -> None:
        if unknown := [name for name in names if name not in self.all_columns]:
            has = f"the table has {listed(self.all_columns)}" if self.all_columns else "X has none"
            raise ValueError(f"no column named {listed(unknown)} to show; {has}")


class FrameRows(Rows):
    def __init__(self, table: Table, columns: list[str] | None) -> None:
        import narwhals.stable.v2 as narwhals

        try:
            super().__init__(addressable_rows(table, columns), columns or table.names)
        except NotNumbersError as error:
            if columns:
                raise
            raise NotNumbersError(
                f"{error}. The fit had no column names: pass only its columns, and show=values"
            ) from None
        self._series = dict(zip(table.names, table.frame.iter_columns(), strict=True))
        kinds = narwhals.String, narwhals.Categorical, narwhals.Enum, narwhals.Boolean
        self.all_columns, used = table.names, set(self.columns or ())
        self.text_columns = [
            name
            for name, series in self._series.items()
            if series.dtype in kinds and name not in used
        ]

    @staticmethod
    def _plain(series: Any) -> list[Any]:
        pairs = zip(series.to_list(), series.is_null().to_list(), strict=True)
        return [None if missing else value for value, missing in pairs]

    def values(self, name: str) -> Iterator[list[Any]]:
        series = self._series[name]
        return (self._plain(series[i : i + _BATCH]) for i in range(0, len(series), _BATCH))

    def cells(self, positions: Array, names: Sequence[str]) -> list[list[Any]]:
        return [self._plain(self._series[name][positions]) for name in names]


class FileRows(Rows):
    def __init__(self, data: Dataset, columns: list[str] | None) -> None:
        if (
            columns
            and data.columns
            and columns != data.columns
            and set(columns) & set(data.columns)
        ):
            raise ValueError(
                f"the result has the columns {listed(columns)}, but the data "
                f"{listed(data.columns)}: read it with model=result"
            )
        super().__init__(data.X, data.columns or columns)
        self._data, self.notes, self.dropped = data, data.notes, data.dropped
        self.source = data.files[0].name if len(data.files) == 1 else f"{len(data.files):,} files"
        if data.table:
            from ..files.column_stats import holds_words

            self.all_columns = list(data.table.types)
            spare = [
                name for name, why in data.left_out.items() if why not in ("excluded", "the ID")
            ]
            self.text_columns = [name for name in spare if holds_words(data.table, name)]

    def values(self, name: str) -> Iterator[list[Any]]:
        from ..files.cells import trimmed

        for (cells,), _, positions in self._data._batches([name]):
            yield trimmed(cells).filter(positions >= 0).to_pylist()

    def cells(self, positions: Array, names: Sequence[str]) -> list[list[Any]]:
        table = self._data.take(positions, list(dict.fromkeys(names))) if names else {}
        return [table[name].to_pylist() for name in names]

    def titles(self, positions: Array) -> list[str]:
        data = self._data
        if data.id_column:
            return [f"{data.id_column} {own}" for own in self.cells(positions, [data.id_column])[0]]
        files, numbers = data._locate(data._numbers(positions))
        if len(data.files) == 1:
            return super().titles(numbers)
        distinct = len({path.name for path in data.files}) == len(data.files)
        names = [path.name if distinct else str(path) for path in data.files]
        return [
            f"row {number} of {names[file]}" for file, number in zip(files, numbers, strict=True)
        ]

    def shown_by_default(self) -> Sequence[str]:
        return self._data.keep_columns or super().shown_by_default()


def rows_of(X: Any, result: Model) -> Rows:
    if isinstance(X, Dataset):
        return FileRows(X, result.columns)
    if not (is_sparse(X) or is_remote(X) or is_on_gpu(X)) and isinstance(X := open_table(X), Table):
        return FrameRows(X, result.columns)
    return Rows(addressable_rows(X, result.columns), result.columns)


def captions(rows: Rows, positions: Array, show: Any) -> list[str]:
    """What to show of some rows. ``show`` is a column, several, or a value for every row."""
    show = rows.shown_by_default() if show is None else [show] if isinstance(show, str) else show
    is_short_list = isinstance(show, list | tuple) and len(show) <= len(rows.all_columns)
    if len(show) == rows.X.shape[0] and not (is_short_list and set(show) <= set(rows.all_columns)):
        columns = [np.asarray(show, object)[positions].tolist()]
    elif is_short_list or len(show) == 1:
        rows.check_columns(show)
        columns = rows.cells(positions, show)
    else:
        raise ValueError(f"show has {len(show):,} values, but X has {rows.X.shape[0]:,} rows")
    by_row = zip(*columns, strict=True) if columns else [()] * len(positions)
    return [
        " · ".join(str(cell) for cell in cells if cell is not None and str(cell))
        for cells in by_row
    ]
