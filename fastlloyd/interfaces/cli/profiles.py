"""What each column of a table holds, from a pass over its cells."""

import math
from collections import Counter
from typing import Any

import numpy as np

from ...arrays import Array
from . import cells
from .tables import File, Table


def find_decimal(table: Table, file: File, names: list[str]) -> str:
    """The mark that more cells need. "1,234" needs neither, and may not be the only evidence."""
    votes, doubt = Counter[str](), None
    names = [name for name in names if cells.is_text(file.types[name])]
    for batch in table.batches(names, file) if names else ():
        for name, column in zip(names, batch.columns, strict=True):
            column = cells.tidy(column).drop_null()
            point, comma = (cells.matches(column, cells.number_pattern(mark)) for mark in ".,")
            if 2 * np.count_nonzero(point | comma) >= len(column):
                votes.update(
                    {".": np.count_nonzero(point & ~comma), ",": np.count_nonzero(comma & ~point)}
                )
                # Where some cells have none, or in a semicolon file, a point may part thousands.
                points = file.delimiter == ";" or cells.matches(column, r"-?[1-9]\d{0,2}").any()
                unclear = point & comma & cells.matches(column, ".*[.,].*" if points else ".*,.*")
                if unclear.any():
                    doubt = (
                        doubt
                        or f"{column[unclear.argmax()].as_py()!r} in column {name!r} of {file.path}"
                    )
        if votes.total():
            return "," if votes[","] > votes["."] else "."
    if doubt:
        raise ValueError(f"{doubt} could be decimals or thousands: give --decimal . or --decimal ,")
    return "."


class Profile:
    def __init__(self, name: str, kind: Any) -> None:
        self.name, self.kind, self.is_vector = name, kind, cells.is_vector(kind)
        self.rows = self.filled = self.numbers = self.with_units = self.dashes = 0
        self.width = 0 if self.is_vector else 1
        self.low, self.high, self.mean, self.scatter = math.inf, -math.inf, 0.0, 0.0
        self.whole = not self.is_vector
        #: The rows without a number, the first one that holds something else, and the last cell.
        self.gaps: list[Array | range] = []
        self.stray: tuple[int, str] | None = None
        self.last: Any = None
        #: The last row with a number, and that number.
        self.last_number = 0, 0.0
        #: Every value, for as long as they are whole and may be all different.
        self.values: list[Array] | None = []

    def add(self, column: Any, decimal: str) -> None:
        if self.is_vector:
            lengths = {self.width, *cells.pc.list_value_length(column).unique().to_pylist()} - {
                0,
                None,
            }
            if len(lengths) > 1:
                raise ValueError(
                    f"the vectors in column {self.name!r} have from {min(lengths)} to "
                    f"{max(lengths)} values"
                )
            self.width = max(lengths, default=0)
        values = cells.to_numbers(column, decimal, self.width or 1).sum(axis=1)
        gaps = np.flatnonzero(np.isnan(values))
        others = cells.tidy(column.take(gaps))
        if cells.is_text(column.type) and others.null_count < len(others):
            first = cells.mask(others.is_valid()).argmax()
            self.stray = self.stray or (self.rows + gaps[first], others[first].as_py())
            forms = cells.WITH_UNIT, *map(cells.number_pattern, ".,")
            self.with_units += int(cells.matches(others, "|".join(forms)).sum())
            self.dashes += int(cells.matches(others, cells.DASH).sum())
        worded = (
            0
            if cells.is_numeric(column.type) or self.is_vector
            else len(others) - others.null_count
        )
        everywhere = len(gaps) == len(
            column
        )  # as in plain text, where a list would only fill memory
        self.gaps.append(
            range(self.rows, self.rows + len(column)) if everywhere else gaps + self.rows
        )
        for place in np.flatnonzero(~np.isnan(values))[-1:]:
            self.last_number = self.rows + place, float(values[place])
        self.rows, self.last = self.rows + len(column), column[-1].as_py()
        self.filled += len(column) - len(gaps) + worded
        if not everywhere:
            self._add_numbers(np.delete(values, gaps))

    def _add_numbers(self, values: Array) -> None:
        self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
        values = values.clip(-1e100, 1e100)
        count, mean = self.numbers + len(values), values.mean()
        self.scatter += (
            values.var() * len(values)
            + (mean - self.mean) ** 2 * self.numbers * len(values) / count
        )
        self.mean, self.numbers = self.mean + (mean - self.mean) * len(values) / count, count
        self.whole = self.whole and bool((values == np.floor(values)).all())
        if self.values is not None and self.whole and len(np.unique(values)) == len(values):
            self.values.append(values)
        else:
            self.values = None


def profile_columns(table: Table, names: list[str]) -> tuple[dict[str, Profile], Array]:
    """The profiles, and each row's number."""
    profiles = {name: Profile(name, table.types[name]) for name in names}
    numbers = [np.empty(0, np.int64)]
    for batch in table.batches(names):
        for profile, column in zip(profiles.values(), batch.columns, strict=True):
            profile.add(column, batch.decimal)
        numbers.append(batch.numbers)
    return profiles, np.concatenate(numbers)
