"""Tables of any library, through narwhals and Arrow: their names, and their columns as rows."""

from collections import Counter
from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..extras import require
from .arrow import as_chunks, exports_arrow, is_arrow_column, rereadable
from .containers import NotNumbersError, place, readable_type, real_array

#: Columns are joined this many rows at a time, so that the rows being filled stay in the cache.
_JOINED_ROWS = 4096


def name_as_text(name: Any) -> str:
    """Names of every kind are kept, and compared, as text."""
    return str(tuple(map(name_as_text, name))) if isinstance(name, tuple) else str(name)


def is_numbered(names: Sequence[str]) -> bool:
    """Whether these are the names that a table gets when nobody gives it any."""
    return all(name == str(position) for position, name in enumerate(names))


def find_columns(names: list[str], wanted: list[str] | None, name: str) -> list[int] | None:
    """The position of each wanted column, or None to take all the columns as they come."""
    if not wanted or names == wanted:
        return None
    numbered = is_numbered(names), is_numbered(wanted)
    if all(numbered) or (any(numbered) and set(names).isdisjoint(wanted)):
        return None
    found, needed = Counter(names), Counter(wanted)
    if missing := [column for column in needed if not found[column]]:
        raise ValueError(f"{name} lacks the columns {', '.join(map(repr, missing))}")
    if repeated := [column for column in needed if max(found[column], needed[column]) > 1]:
        raise ValueError(
            f"cannot match the columns of {name} by name: several are called {repeated[0]!r}"
        )
    positions = {column: position for position, column in enumerate(names)}
    return [positions[column] for column in wanted]


class Table(NamedTuple):
    frame: Any  #: a narwhals DataFrame
    names: list[str]

    def select(self, wanted: list[str] | None, name: str) -> "Table":
        positions = find_columns(self.names, wanted, name)
        if positions is None:
            return self
        return Table(self.frame[:, positions], [self.names[position] for position in positions])

    @property
    def _native_types(self) -> set[Any]:
        return set(getattr(self.frame.to_native(), "dtypes", ()))

    @property
    def is_sparse(self) -> bool:
        """Whether every column is stored without its zeros."""
        fills = [getattr(kind, "fill_value", None) for kind in self._native_types]
        return bool(fills) and all(isinstance(fill, Number) and not fill for fill in fills)

    def join(self, name: str) -> tuple[Array, list[str]]:
        """The rows, and the name of the column that each of their values came from."""
        kind, *others = self._native_types or [None]
        if not others and isinstance(kind, np.dtype) and kind.kind in "biuf":
            return np.asarray(self.frame.to_native()), self.names  # often without a copy
        if not (len(self.frame) and self.names):
            return np.empty(self.frame.shape), self.names
        parts, origins = [], []
        for column, values in zip(self.names, self.frame.iter_columns(), strict=True):
            part = real_array(values.to_native(), name, column)
            if part.ndim > 2:
                raise NotNumbersError(f"{name} has matrices{place(None, column)}")
            parts.append(part.reshape(len(part), -1))
            origins += [column] * parts[-1].shape[1]
        return _side_by_side(parts, len(origins)), origins


def _side_by_side(parts: list[Array], width: int) -> Array:
    if len(parts) == 1:
        return parts[0]
    dtype = readable_type(np.result_type(*{part.dtype for part in parts}))
    rows = np.empty((len(parts[0]), width), dtype)
    for first in range(0, len(rows), _JOINED_ROWS):
        span = slice(first, first + _JOINED_ROWS)
        np.concatenate([part[span] for part in parts], axis=1, out=rows[span])
    return rows


def _unnested(value: Any) -> Any:
    """A column of structs as the table of their fields. Any other value stays as it is."""
    if is_arrow_column(value):
        arrow, column = require("pyarrow", "cli"), as_chunks(value)
        if arrow.types.is_struct(column.type):
            return arrow.table(column.flatten(), [field.name for field in column.type])
    elif hasattr(type(value), "struct") and getattr(value.dtype, "fields", None):  # polars
        return value.struct.unnest()
    return value


def open_table(value: Any) -> Any:
    """A :class:`Table` if ``value`` is a table, and otherwise something that holds its values."""
    value = _unnested(rereadable(value))
    if not hasattr(type(value), "columns"):
        return value
    import narwhals.stable.v2 as narwhals

    # narwhals requires distinct names, so it may be given numbers in their place.
    if narwhals.dependencies.is_pandas_like_dataframe(value):
        names = list(map(name_as_text, value.columns))
        if not value.columns.is_unique:
            value = value.set_axis(range(len(names)), axis=1)
        return Table(narwhals.from_native(value), names)
    if narwhals.dependencies.is_pyarrow_table(value):
        names = value.column_names
        numbered = value.rename_columns(list(map(str, range(len(names)))))
        return Table(narwhals.from_native(numbered), names)
    frame = narwhals.from_native(value, pass_through=True)
    if frame is value and exports_arrow(value):
        return open_table(as_chunks(value))
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    return Table(frame, frame.columns) if isinstance(frame, narwhals.DataFrame) else value
