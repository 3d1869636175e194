"""Reading CSV, TSV and Parquet through DuckDB, as Arrow batches of cells."""

import csv
import glob
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array
from ...extras import require
from . import cells
from .console import listed
from .formats import is_parquet
from .layout import count_titles, has_header

duckdb = require("duckdb", "cli")

_BATCH_CELLS, _BATCH_VECTORS = 1 << 21, 1 << 12
_TOP_ROWS = 30
_QUOTE_HINT = " If its quotation marks are only text, give --quote ''."


@dataclass
class File:
    path: Path
    reader: str  # SQL
    types: dict[str, Any]  # the columns by name, in order
    offset: int = 0  # rows of titles and header
    delimiter: str = ""
    decimal: str = "."


class Batch(NamedTuple):
    columns: list[Any]
    numbers: Array  # each row's, counted from 1 over all files, empty rows included
    decimal: str


class TextOptions(NamedTuple):
    encoding: str = "utf-8"
    header: bool | None = None
    delimiter: str | None = None
    quote: str = '"'  # never guessed: apostrophes in names can pass for quotes
    skip_lines: int = 0


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _file_name(path: Path) -> str:
    return _literal(glob.escape(str(path.resolve())))


def _decode(path: Path, given: TextOptions, copy: Path) -> Path:
    """A copy in UTF-8, with one kind of line end, and no blank lines outside quotes."""
    encoding, quoted = given.encoding, False
    try:
        with path.open(encoding=encoding) as source, copy.open("w", encoding="utf-8") as target:
            for line in islice(source, given.skip_lines, None):
                if quoted or not line.isspace():
                    target.write(line)
                quoted ^= bool(given.quote and line.count(given.quote) % 2)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"cannot read {path} as {encoding}: give --encoding, such as cp1252 or utf-16 ({error})"
        ) from None
    return copy


@contextmanager
def _connection(path: Path) -> Iterator[Any]:
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.sql("SET enable_progress_bar = false")
            yield connection
    except (duckdb.Error, OSError, UnicodeDecodeError, cells.pa.ArrowException) as error:
        lines = [
            line
            for line in str(error).splitlines()
            if line and not line.startswith("Original Line")
        ]
        hint = _QUOTE_HINT * bool(re.search("unterminated quote|when sniffing", str(error)))
        raise ValueError(f"cannot read {path}: {' '.join(lines[:2])[:300]}{hint}") from None


def _dialect(connection: Any, options: str, delimiter: str | None) -> tuple[str, int]:
    """The delimiter, and the lines above the table. Decimal commas can pass for delimiters."""

    def sniff(given: str | None) -> tuple[str, int, int]:
        fixed = f", delim = {_literal(given)}" if given else ""
        query = f"SELECT Delimiter, SkipRows, len(Columns) FROM sniff_csv({options}{fixed})"
        return connection.sql(query).fetchall()[0]

    found = sniff(delimiter)
    for other in () if delimiter else "\t;":
        with suppress(duckdb.InvalidInputException):
            if (better := sniff(other))[2] > 1 and better[1] <= found[1]:
                return better[:2]
    return found[:2]


def _widths(copy: Path, delimiter: str) -> Iterator[tuple[int, str]]:
    """Each line's number of fields, and its start."""
    with copy.open(encoding="utf-8") as file, suppress(csv.Error):
        for row in csv.reader(file, delimiter=delimiter[0]):
            yield len(row), delimiter.join(row)[:40]


def _uneven(path: Path, copy: Path, delimiter: str) -> ValueError:
    usual = Counter(width for width, _ in _widths(copy, delimiter)).most_common(1)[0][0]
    odd = [(width, line) for width, line in _widths(copy, delimiter) if width != usual][:1]
    cause = "".join(f": most have {usual}, but {line!r} has {width}" for width, line in odd)
    return ValueError(
        f"the rows of {path} do not all have the same number of fields{cause}. Mend the file, or "
        "give --skip-lines to pass over titles, or --delimiter ';' for one column with decimal "
        f"commas.{_QUOTE_HINT}"
    )


def _open_text(
    connection: Any, path: Path, copy: Path, given: TextOptions, notes: list[str]
) -> File:
    if not copy.stat().st_size:
        raise ValueError(f"{path} has no rows")
    options = (
        f"{_file_name(copy)}, comment = '', header = false, all_varchar = true, "
        f"quote = {_literal(given.quote)}, escape = {_literal(given.quote)}, "
        "hive_partitioning = false"
    )
    delimiter, skipped = _dialect(connection, options, given.delimiter)
    reader = f"read_csv({options}, delim = {_literal(delimiter)}, skip = {skipped})"
    top = [
        [(cell or "").strip() for cell in row]
        for row in connection.sql(f"FROM {reader} LIMIT {_TOP_ROWS}").fetchall()
    ]
    if not top:
        raise ValueError(f"{path} has no rows")
    titles = 0 if given.header is False else count_titles(top)
    header = (
        has_header(top[titles], top[titles + 1 :], path) if given.header is None else given.header
    )
    ragged = (
        len(top[0]) == 1 and not given.delimiter and re.search(r"[;\t|]|,(?!\d+$)", top[titles][0])
    )
    if ragged or skipped > _TOP_ROWS or (skipped and not header):
        raise _uneven(path, copy, ragged[0] if ragged else delimiter)
    if titles and not header:
        raise ValueError(
            f"{path} seems to have titles but no header: give --skip-lines or --no-header"
        )
    if skipped and not titles and any(map(cells.is_number, top[0])):
        above, _ = next(islice(_widths(copy, delimiter), skipped - 1, None))
        if above == len(top[0]) - 1 > 1:  # a header with no name for the first column, as R writes
            raise _uneven(path, copy, delimiter)
    if skipped + titles:
        notes.append(f"Lines skipped above the table in {path}: {skipped + titles}.")
    names = [
        (cell or f"unnamed{j}") if header else f"column{j}" for j, cell in enumerate(top[titles], 1)
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{path} has more than one column named {listed(twice)}")
    return File(path, reader, dict.fromkeys(names, cells.pa.string()), titles + header, delimiter)


class Table:
    """The rows of some files, in order, without the empty rows of text files."""

    def __init__(self, paths: list[Path], given: TextOptions, scratch: Path | None = None) -> None:
        self.files, self.notes = list[File](), list[str]()
        self._copies = tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)
        for number, path in enumerate(paths):
            with _connection(path) as connection:
                if is_parquet(path):
                    reader = f"read_parquet({_file_name(path)}, hive_partitioning = false)"
                    schema = connection.sql(f"FROM {reader} LIMIT 0").to_arrow_table().schema
                    file = File(path, reader, dict(zip(schema.names, schema.types, strict=True)))
                else:
                    copy = _decode(path, given, Path(self._copies.name, f"{number}.csv"))
                    file = _open_text(connection, path, copy, given, self.notes)
            self.files.append(file)
            if odd := file.types.keys() ^ self.files[0].types.keys():
                raise ValueError(
                    f"{path} and {paths[0]} differ in the columns {listed(sorted(odd))}"
                )
        self.types = self.files[0].types

    def close(self) -> None:
        self._copies.cleanup()

    def batches(self, names: list[str], only: File | None = None) -> Iterator[Batch]:
        """The cells of some columns, a run of rows at a time."""
        first = 1
        for file in [only] if only else self.files:
            wanted = ", ".join(f"#{list(file.types).index(name) + 1}" for name in names)
            filled = "true" if is_parquet(file.path) else "trim(concat(*COLUMNS(*))) <> ''"
            query = f"SELECT {wanted}, {filled} FROM (FROM {file.reader} OFFSET {file.offset})"
            vectors = any(map(cells.is_vector, file.types.values()))
            size = _BATCH_VECTORS if vectors else max(1, _BATCH_CELLS // len(file.types))
            with _connection(file.path) as connection:
                for batch in connection.sql(query).to_arrow_reader(size):
                    if len(places := np.flatnonzero(cells.mask(batch.columns[-1]))):
                        yield Batch(batch.take(places).columns[:-1], places + first, file.decimal)
                    first += len(batch)
