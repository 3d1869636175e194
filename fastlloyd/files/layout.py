"""A text table's delimiter, titles, header and rows. The ``csv`` module parses the fields."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from .cells import BLANKS, is_number
from .reading import Reading

Row = list[str]
_TOP_ROWS, _LONGEST_FIELD = 100, 1 << 24
_QUOTE_HINT = "If its quotation marks are only text, give --quote ''"
#: How R's ``write.table`` starts a row by default: with a quoted name, and a space.
_SPACED_ROW = re.compile(r'"[^"]*" [^\s,;|]')


def _value(cell: str) -> float:
    return float(cell.replace(",", ".")) if re.fullmatch(r"-?\d+[.,]?\d*", cell) else np.nan


def _decimals(row: Row) -> int:
    """The most digits that one of its numbers has after the mark."""
    fractions = (re.fullmatch(r"-?\d*[.,](\d+)", cell) for cell in row)
    return max((len(found[1]) for found in fractions if found), default=0)


def _is_header(row: Row, below: list[Row]) -> bool | None:
    """None if its numbers could be names: whole, symmetric, or unlike those below."""
    if not (numbers := [cell for cell in row if is_number(cell)]):
        return True
    words = [j for j, cell in enumerate(row) if cell and not is_number(cell)]
    named = any(is_number(other[j]) for other in below for j in words)
    values = np.array([list(map(_value, other)) for other in (row, *(below or [row]))])
    low, high = np.fmin.reduce(values[1:]), np.fmax.reduce(values[1:])
    far = 2 * np.sum(abs(values[0] - (low + high) / 2) > 2 * (high - low)) >= len(numbers)
    own, digits = np.array(list(map(_value, numbers))), _decimals(row)
    symmetric = len(numbers) > 2 and np.ptp(own + own[::-1]) < 1e-9  # as steps and quantiles are
    rounder = len(numbers) > 1 and digits and all(digits < _decimals(other) for other in below)
    unlike = (far or rounder) and len(below) >= 5
    nameable = symmetric or unlike or all(map(str.isdigit, numbers))
    return None if named or (nameable and len(set(numbers)) == len(numbers)) else False


class TextTable:
    """A file with nothing in it has no ``names``."""

    def __init__(self, path: Path, lines: Iterator[str], given: Reading) -> None:
        self.path, self.given, self.doubts = path, given, dict[str, str]()
        self._skipped, fitted = given.skip_lines or 0, given.fitted
        head = list(islice(lines, self._skipped, self._skipped + _TOP_ROWS))
        head[:1] = (line.removeprefix("\ufeff") for line in head[:1])
        self.delimiter, self.width = self._find_delimiter(head)
        self._padded = self._is_padded(head)
        records = self._records(chain(head, lines))
        self.names, self.titles = list[str](), 0
        if not (top := list(islice(records, _TOP_ROWS))):
            return
        self.has_row_names = self._has_row_names(top, head)
        top[0] = [""] * self.has_row_names + top[0]
        rows = [[cell.strip() for cell in row] for row in top]
        self.titles = self._count_titles(rows)
        first, *below = map(self._full, rows[self.titles :])
        known = given.header, _is_header(first, below[:30]), fitted.get("header")
        if known == (None, None, None):
            doubt = f"the first row of {path} could be column names or data"
            self.doubts["header"] = f"{doubt}: give --header or --no-header"
        self.header = next((answer for answer in known if answer is not None), True)
        names = first if self.header else [f"column{j + 1}" for j in range(self.width)]
        self.names = [name or f"unnamed{j}" for j, name in enumerate(names, 1)]
        self.rows = map(self._full, chain(top[self.titles + self.header :], records))

    def _parse(self, lines: Iterable[str], mark: str, padded: bool, **rules: Any) -> Any:
        csv.field_size_limit(_LONGEST_FIELD)
        quote = '"' if self.given.quote is None else self.given.quote or None
        return csv.reader(lines, delimiter=mark, quotechar=quote, skipinitialspace=padded, **rules)

    def _find_delimiter(self, head: list[str]) -> tuple[str, int]:
        """It splits the most rows alike, into so many. Commas lose ties, as decimal marks."""
        marks = "\t;|," + self.given.fitted.get("delimiter", "").strip("\t;|,")
        spaced = self.given.quote != "" and any(map(_SPACED_ROW.match, head[:2]))
        marks = self.given.delimiter or " " * spaced + marks
        shapes = Counter((m, len(row)) for m in marks for row in self._parse(head, m, True))
        ranks = {(m, n): (count, -marks.index(m), n) for (m, n), count in shapes.items() if n > 1}
        return max(ranks, key=ranks.__getitem__, default=(self.given.delimiter or ",", 1))

    def _is_padded(self, head: list[str]) -> bool:
        """Whether spaces after a delimiter are no part of the cells: all have one, or a quote."""
        rows = list(self._parse(head, self.delimiter, False))
        later = [cell for row in rows for cell in row[1:] if cell]
        opening = re.compile(" +" + re.escape(self.given.quote or '"'))
        quoted = any(opening.match(cell) for row in rows for cell in row)
        return self.delimiter == " " or quoted or all(cell[0] == " " for cell in later)

    def _has_row_names(self, top: list[Row], head: list[str]) -> bool:
        """Whether the header is one field short, above rows that each start with their own name."""
        header, *rows = top
        if self.given.header is False or {len(row) for row in rows} != {len(header) + 1}:
            return False
        names = [row[0].strip() for row in rows]
        # Numbers are names in quotes, or if they count up where no decimal comma cut them off.
        counted = self.delimiter != "," and all(map(str.isdecimal, names))
        counted = counted and sorted(names, key=int) == names
        quoted = all(line.startswith('"') for line in head if line.strip())
        return bool(
            (self.given.header or not any(is_number(cell.strip()) for cell in header))
            and any(is_number(cell.strip()) for cell in rows[0])  # or the header is a title
            and any(row[-1].strip() for row in rows)  # or the rows just end with a delimiter
            and len(set(names)) == len(names)
            and (quoted or counted or not any(map(is_number, names)))
        )

    def _joins_rows(self, record: Row) -> bool:
        """Whether two of its lines are as wide as rows, with a number or gap at the same place."""
        lines = self.delimiter.join(record).splitlines()
        rows = [[field.strip().lower() for field in line.split(self.delimiter)] for line in lines]
        wide = [[f in BLANKS or is_number(f) for f in r] for r in rows if len(r) >= self.width]
        places = [j for row in wide for j in range(-len(row), len(row)) if row[j]]
        return len(set(places)) < len(places)

    def _records(self, lines: Iterable[str]) -> Iterator[Row]:
        """All but blank lines, unless they stand between the values of a single column.

        Two stray quotes, such as ditto marks, join the rows between.
        """
        reader = self._parse(lines, self.delimiter, self._padded, strict=True)
        read, begun, blanks = 0, False, 0
        try:
            for row in reader:
                watched = self.given.quote is None and "quote" not in self.doubts
                if reader.line_num > read + 1 and watched and self._joins_rows(row):
                    self.doubts["quote"] = (
                        f"a quoted field from line {self._skipped + read + 1} of {self.path} "
                        f"spans lines that look like rows. {_QUOTE_HINT}, or else --quote '\"'"
                    )
                read = reader.line_num
                gap = begun and self.width == 1  # which pandas writes as ""
                if len(row) > 1 or "".join(row).strip() or (gap and row == [""]):
                    yield from [[""]] * blanks
                    yield row
                    begun, blanks = True, 0
                else:
                    blanks += gap
        except csv.Error as error:
            place = f"line {self._skipped + read + 1} of {self.path}"
            raise ValueError(f"cannot read the row at {place}: {error}. {_QUOTE_HINT}") from None

    def _full(self, row: Row) -> Row:
        if len(row) != self.width and "".join(row).strip():
            raise ValueError(
                f"the rows of {self.path} do not all have the same number of fields: most have "
                f"{self.width}, but {self.delimiter.join(row)[:40]!r} has {len(row)}. Mend the "
                "file, or give --skip-lines to pass over titles, or --delimiter ';' for one "
                f"column with decimal commas. {_QUOTE_HINT}"
            )
        return row if len(row) == self.width else [""] * self.width

    def _count_titles(self, top: list[Row]) -> int:
        """Rows of another width, or padded with empty cells, above a header of words alone."""
        if self.given.skip_lines is not None or self.given.header is False:
            return 0
        widest = max(sum(map(bool, row)) for row in top)
        for count, row in enumerate(top):
            full = len(row) == self.width and (row[-1] or 2 * sum(map(bool, row)) > widest)
            if full and not (count and any(map(is_number, row))):
                return count
            if full or sum(map(is_number, row)) > 1:  # data has begun
                self._full(top[max(count - 1, 0)])
                break
        remedy = "give --skip-lines with their number (0 for none), or --no-header"
        raise ValueError(f"{self.path} seems to have titles but no header of words: {remedy}")
