"""Text and Parquet files as Arrow batches of cells. Text is parsed once, into a Parquet copy."""

import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..extras import require
from .cells import is_blank, pa, pc
from .formats import is_parquet
from .layout import TextTable
from .reading import Reading
from .schema import convert, joint_types
from .wording import listed

pq = require("pyarrow.parquet", "cli")

_BATCH_CELLS, _BATCH_VECTORS = 1 << 20, 1 << 12
#: What a batch may take, however long its cells are, and what is read of a file at once.
_BATCH_BYTES, _BUFFER_BYTES = 1 << 26, 1 << 20
#: Columns of cells, each row's number (from 1 over all files), and the decimal mark.
Batch = tuple[list[Any], Array, str]


@dataclass
class File:
    path: Path
    parquet: Path  # the file itself, or the copy
    types: dict[str, Any]  # the columns by name, in order
    rows: int  # empty ones included
    filled: Array | None = None  # a text file's rows that are not empty, counted from 0
    reading: dict[str, Any] = field(default_factory=dict)  # delimiter, header and number format
    row_names: str | None = None  # the column that the header gives no field, as R writes it

    def batches(self, names: list[str], first: int = 1) -> Iterator[Batch]:
        """The cells of some columns, a run of rows at a time. One that it lacks is null."""
        if not self.rows:
            return
        own = [name for name in names if name in self.types]
        vectors = any(pa.types.is_nested(self.types[name]) for name in own)
        size, done = _BATCH_VECTORS if vectors else 1 + _BATCH_CELLS // (1 + len(names)), 0
        streaming = {"pre_buffer": False, "buffer_size": _BUFFER_BYTES}
        with _named_errors(self.path), pq.ParquetFile(self.parquet, **streaming) as file:
            size = min(size, _rows_that_fit(file.metadata))
            for batch in filter(len, file.iter_batches(size, columns=own)):
                batch.validate(full=True)
                places, done = np.arange(done, done + len(batch)), done + len(batch)
                numbers = first + (places if self.filled is None else self.filled[places])
                cells = [batch[n] if n in self.types else pa.nulls(len(batch)) for n in names]
                yield cells, numbers, self.reading.get("decimal", ".")


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, KeyError, pa.ArrowException) as error:
        raise ValueError(f"cannot read {path}: {str(error)[:300]}") from None


def _rows_that_fit(metadata: Any) -> int:
    stored = sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
    return max(1, _BATCH_BYTES * metadata.num_rows // max(stored, 1))


def _types(path: Path, schema: Any) -> dict[str, Any]:
    if twice := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise ValueError(f"{path} has more than one column named {listed(twice)}")
    return dict(zip(schema.names, schema.types, strict=True))


def _copy_text(text: TextTable, copy: Path) -> File:
    if not text.names:
        return File(text.path, copy, {}, 0)
    schema = pa.schema([(name, pa.string()) for name in text.names])
    types, filled, width = _types(text.path, schema), bytearray(), text.width
    with pq.ParquetWriter(copy, schema, use_dictionary=False, write_statistics=False) as writer:
        while rows := list(islice(text.rows, min(1 << 16, max(1, _BATCH_CELLS // width)))):
            # With one column, an empty row is a missing value.
            filled.extend(flags := [width == 1 or any(map(str.strip, row)) for row in rows])
            cells = pa.array(rows, pa.list_(pa.string(), width)).filter(pa.array(flags))
            writer.write(pa.table([pc.list_element(cells, j) for j in range(width)], text.names))
    reading = {"delimiter": text.delimiter, "header": text.header}
    row_names = text.names[0] if text.has_row_names else None
    return File(text.path, copy, types, len(filled), np.flatnonzero(filled), reading, row_names)


class TableFiles:
    """The rows of some files, in order, without the empty rows of text files.

    Its columns are those of any file that has rows. They need agree only where they are used.
    """

    def __init__(self, paths: list[Path], given: Reading, scratch: Path | None) -> None:
        self.files, self.notes, self.doubts = list[File](), list[str](), list[str]()
        copies = Path(tempfile.mkdtemp(prefix="fastlloyd-", dir=scratch))
        weakref.finalize(self, shutil.rmtree, copies, ignore_errors=True)
        for number, path in enumerate(paths):
            if is_parquet(path):
                with _named_errors(path), pq.ParquetFile(path) as own:
                    types, rows = _types(path, own.schema_arrow), own.metadata.num_rows
                file = File(path, path.resolve(), types, rows)
            else:
                file = self._read(path, given, copies / f"{number}.parquet")
            self.files.append(file)
        #: The columns by name, each with its type in the first file that tells one.
        self.types = dict[str, Any]()
        for file in self.filled:
            for name, kind in file.types.items():
                if is_blank(self.types.get(name, pa.null())):
                    self.types[name] = kind

    @cached_property
    def filled(self) -> list[File]:
        return [file for file in self.files if file.rows]

    @cached_property
    def _joint(self) -> dict[str, Any]:
        return {}

    def _read(self, path: Path, given: Reading, copy: Path) -> File:
        try:
            with path.open(encoding=given.encoding, newline="") as lines:
                file = _copy_text(text := TextTable(path, lines, given), copy)
        except (UnicodeError, LookupError) as error:
            remedy = f"give --encoding, such as cp1252 or utf-16 ({error})"
            raise ValueError(f"cannot read {path} as {given.encoding}: {remedy}") from None
        self.doubts += text.doubts.values()
        if text.titles:
            self.notes.append(f"Lines skipped above the table in {path}: {text.titles}.")
        return file

    def batches(self, names: list[str]) -> Iterator[Batch]:
        first = 1
        for file in self.files:
            yield from file.batches(names, first)
            first += file.rows

    def kinds(self, name: str) -> list[Any]:
        """The types that a column has in the files."""
        return list(dict.fromkeys(file.types.get(name, pa.null()) for file in self.filled))

    def lacking(self, name: str) -> list[Path]:
        return [file.path for file in self.filled if name not in file.types]

    def _find_joint_type(self, name: str) -> Any:
        for kind in joint_types(self.kinds(name)):
            with suppress(pa.ArrowException):
                for file in self.filled:
                    if file.types.get(name, kind) != kind:
                        for (cells,), _, _ in file.batches([name]):
                            convert(cells, kind)
                return kind
        examples = {file.types[name]: file.path for file in self.filled if name in file.types}
        found = " and ".join(f"{kind} in {path}" for kind, path in examples.items())
        raise ValueError(f"column {name!r} cannot be kept without loss, as it is {found}")

    def joint_type(self, name: str) -> Any:
        """The one type in which all of a column's cells are passed on, with no value changed."""
        if name not in self._joint:
            self._joint[name] = self._find_joint_type(name)
        return self._joint[name]

    def cells(self, names: Sequence[str]) -> Iterator[tuple[list[Any], Array]]:
        """Runs of the cells, each column in its joint type, and the rows' numbers."""
        kinds = list(map(self.joint_type, names))
        for columns, numbers, _ in self.batches(list(names)):
            yield list(map(convert, columns, kinds)), numbers

    def place(self, index: int) -> tuple[Path, int]:
        """The file of a row, counted from 0 among those not empty, and its number there."""
        number = int(self.numbers()[index])
        for file in self.files:
            if number <= file.rows:
                break
            number -= file.rows
        return file.path, number

    def numbers(self) -> Array:
        """Those of all the rows that are not empty."""
        firsts = np.cumsum([1, *(file.rows for file in self.files)])
        places = (
            np.arange(file.rows) if file.filled is None else file.filled for file in self.files
        )
        return np.concatenate([first + own for first, own in zip(firsts, places, strict=False)])


Table = TableFiles  # its name in pickles of version 0.3.0
