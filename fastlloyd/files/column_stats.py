"""What each column of a table holds, from a pass over its cells."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Array
from . import cells
from .tables import File, TableFiles

_SAMPLE_CELLS = 200


def find_decimal(file: File, names: list[str], fitted: Mapping[str, Any]) -> str | None:
    """Record the mark that the file's numbers show, or else the model's. Returns any doubt.

    "1.234" shows nothing. Beside "1,5" it is read only if the like of "1.234,5" is there too.
    """
    shown, unclear, grouped = dict[str, str](), dict[str, str](), False
    point_may_group = file.reading.get("delimiter") == ";" or fitted.get("decimal") == ","
    names = [n for n in names if n in file.types and cells.holds_text(file.types[n])]
    for columns, _, _ in file.batches(names):
        for name, column in zip(names, map(cells.unwrap, columns), strict=True):
            if "." in shown and cells.plain_numbers(column) is not None:  # nothing new to learn
                continue
            column = cells.tidy(column).drop_null()
            fits = {mark: cells.matches(column, cells.number_pattern(mark)) for mark in ".,"}
            if 2 * np.count_nonzero(fits["."] | fits[","]) < len(column):
                continue
            has = {mark: cells.mask(cells.pc.match_substring(column, mark)) for mark in ".,"}
            for mark, other in cells.OTHER_MARK.items():
                alone, either = fits[mark] & ~fits[other], fits[mark] & fits[other] & has[mark]
                grouped |= bool((alone & has[other]).any())
                for examples, found in ((shown, alone), (unclear, either)):
                    if found.any():
                        cell = column[found.argmax()].as_py()
                        examples.setdefault(mark, f"{cell!r} in column {name!r}")
                if mark == "." and either.any():
                    point_may_group |= cells.matches(column, r"-?[1-9]\d{0,2}").any()
    alike = fitted.get("delimiter") == file.reading.get("delimiter")
    known = fitted.get("decimal") if alike else None
    if decimal := next(iter(shown), known):
        grouped |= decimal == known and bool(fitted.get("thousands"))
        file.reading |= {"decimal": decimal, "thousands": grouped}
        example = None if grouped else unclear.get(cells.OTHER_MARK[decimal])
    else:
        example = unclear.get(",") or (unclear.get(".") if point_may_group else None)
    remedy = "give --decimal '.' or --decimal ','"
    if len(shown) > 1:
        return f"{file.path} has both decimal marks, as in {' and '.join(shown.values())}: {remedy}"
    return example and f"{example} of {file.path} could be decimals or thousands: {remedy}"


class Profile:
    def __init__(self, name: str, kind: Any) -> None:
        self.name, self.kind, self.is_flag = name, kind, False
        self.is_vector = cells.is_vector(kind)
        self.rows = self.numbers = self.words = 0  # the rest are blank
        self.low, self.high, self.mean, self.scatter = math.inf, -math.inf, 0.0, 0.0
        self.whole, self.width, self.lengths = True, 1, set[int]()
        self.sample: list[str] = []  # the first cells that are filled, as text
        self.first_numbers = np.empty(0)
        self.has_zeros = False  # whether some cell is 0, or a vector of them
        #: The rows without a number, the first one that holds something else, and the last cell.
        self.gaps: list[Array | range] = []
        self.stray: tuple[int, str] | None = None
        self.last: Any = None
        #: The last row with a number, and that number.
        self.last_number = 0, 0.0
        #: Every value, for as long as they are whole and may be all different.
        self.values: list[Array] | None = []

    @property
    def is_constant(self) -> bool:
        return self.low == self.high and not (self.stray or self.is_vector)

    def add(self, column: Any, decimal: str) -> None:
        text = cells.is_text(column.type)
        if not self.sample and len(head := cells.tidy(column).drop_null()[:_SAMPLE_CELLS]):
            vectors, self.is_flag = cells.to_vectors(head), cells.are_flags(head)
            self.is_vector = vectors is not None and 2 * vectors.null_count < len(head)
            unshown = self.is_vector or cells.pa.types.is_temporal(head.type)
            self.sample = [""] if unshown else list(map(str, head))
        if self.is_vector and (vectors := cells.to_vectors(column)) is not None:
            self.lengths.update(filter(None, vectors.value_lengths().unique().to_pylist()))
            self.width = max(self.lengths, default=1)
        block = cells.to_numbers(column, decimal, self.width)
        values, self.has_zeros = block.sum(axis=1), self.has_zeros or not block.any(axis=1).all()
        gaps = np.flatnonzero(np.isnan(values))
        worded = gaps[cells.mask(cells.tidy(column.take(gaps)).is_valid())]
        if text and len(worded):
            self.stray = self.stray or (self.rows + worded[0], column[worded[0]].as_py().strip())
        everywhere = len(gaps) == len(column)  # as in text, where a list would only fill memory
        start, self.rows = self.rows, self.rows + len(column)
        self.gaps.append(range(start, self.rows) if everywhere else gaps + start)
        self.last = column[-1].as_py() if text else None
        self.words += 0 if cells.is_numeric(column.type) or self.is_vector else len(worded)
        if len(places := np.flatnonzero(~np.isnan(values))):
            self.last_number = start + places[-1], float(values[places[-1]])
            self._add_numbers(values[places])

    def _add_numbers(self, values: Array) -> None:
        self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
        wanted = _SAMPLE_CELLS - len(self.first_numbers)
        self.first_numbers = np.append(self.first_numbers, values[:wanted])
        values, added = values.clip(-1e100, 1e100), len(values)
        count, step = self.numbers + added, values.mean() - self.mean
        self.scatter += values.var() * added + step**2 * self.numbers * added / count
        self.mean, self.numbers = self.mean + step * added / count, count
        self.whole = self.whole and bool((values == np.floor(values)).all())
        if self.values is not None and self.whole and len(np.unique(values)) == added:
            self.values.append(values)
        else:
            self.values = None


def holds_words(table: TableFiles, name: str) -> bool:
    """Whether a column is one of text or flags, and starts mostly without numbers."""
    if not all(kind == cells.pa.null() or cells.holds_text(kind) for kind in table.kinds(name)):
        return False
    (column,), _, decimal = next(table.batches([name]))
    profile = Profile(name, table.types[name])
    profile.add(cells.unwrap(column), decimal)
    return profile.is_flag or profile.words > profile.numbers


def profile_columns(table: TableFiles, names: list[str]) -> dict[str, Profile]:
    profiles = {name: Profile(name, table.types[name]) for name in names}
    for columns, _, decimal in table.batches(list(profiles)):
        for profile, column in zip(profiles.values(), columns, strict=True):
            profile.add(cells.unwrap(column), decimal)
    return profiles
