"""Vectors as a few small codes each: product and residual quantisers, laid out as in faiss."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ..arrays import Array, ceil_div
from ..backends import local_source, make_team
from ..backends.dense import DenseSource
from ..compatibility import refuse_conflicts
from ..data.checks import as_centers, as_count, as_numbers, check_magnitude
from ..data.containers import center_type, is_empty
from ..data.intake import as_rows, check_width
from ..data.weights import Weights
from ..inputs import training_positions
from ..kernels.exact.measure import exact_inertia
from ..kernels.exact.subspaces import subtract_rows
from ..kernels.runtime.jobs import run_jobs
from ..kernels.runtime.threads import Team
from ..model.archive import File, read_archive, reporting_damage, write_archive
from ..options import as_count_or_share
from ..randomness import RandomStateLike, resolve_random_state
from .codebooks import ROWS_A_CODE, subspace_width
from .codes import MOST_CODES, as_codes, code_dtype, pack_codes, unpack_codes
from .training import Lesson, Subspaces, in_batches, learn

#: Rows are encoded in blocks, each this long or with this many values, whichever is less.
_BLOCK_ROWS, _BLOCK_VALUES = 1 << 13, 1 << 23
#: Narrow sub-spaces are encoded so many columns at a time.
_ENCODED_COLUMNS = 192
#: NumPy's temporaries stay in the cache if they have no more values than this.
_CACHED_VALUES = 1 << 16


def _spans(n: int, d: int, values: int) -> Iterator[slice]:
    size = min(_BLOCK_ROWS, ceil_div(values, d))
    return (slice(first, min(first + size, n)) for first in range(0, n, size))


class Quantizer(ABC):
    """``codebooks`` is (codebooks, codes, columns), and a row's code names an entry of each."""

    _NAME: ClassVar[str]
    _KIND: ClassVar[str]  #: what its file says that it is

    def __init__(
        self,
        n_codebooks: int,
        n_codes: int,
        steps: int,
        train_size: int | float | Literal["auto"] | None,
        random_state: RandomStateLike,
        n_threads: int | None,
    ) -> None:
        self._count, self.n_codes = n_codebooks, as_count(n_codes, "n_codes")
        if self.n_codes > MOST_CODES:
            raise ValueError(f"n_codes must be at most {MOST_CODES:,}, not {n_codes}")
        if train_size not in ("auto", None):
            train_size = as_count_or_share(train_size, "train_size")
        self.steps, self.train_size = as_count(steps, "steps", least=2), train_size
        self.random_state, self.n_threads = random_state, make_team(n_threads).asked
        self.columns: list[str] | None = None  #: the names of a table's columns
        self._codebooks: Array | None = None

    @abstractmethod
    def _width(self, d: int) -> int:
        """The columns of a codebook, for rows of ``d``."""

    @abstractmethod
    def _learn(self, source: DenseSource, lesson: Lesson, random: np.random.RandomState) -> Array:
        """The codebooks."""

    @abstractmethod
    def _encode(self, source: DenseSource, codes: Array) -> None:
        """Fill in ``codes``."""

    @abstractmethod
    def _decode(self, codes: Array) -> Array: ...

    @property
    @abstractmethod
    def d(self) -> int:
        """The columns of the rows that it encodes."""

    @property
    def codebooks(self) -> Array:
        if self._codebooks is None:
            raise ValueError(f"this {type(self).__name__} has no codebooks yet: call fit first")
        return self._codebooks

    def __repr__(self) -> str:
        state = "not fitted" if self._codebooks is None else f"for {self.d:,} columns"
        return f"<{type(self).__name__}: {self._count:,} x {self.n_codes:,} codes, {state}>"

    def _rows(self, X: Any, wanted: list[str] | None) -> tuple[Array, list[str] | None]:
        """The rows, of which there may be none, and the names of their columns."""
        refuse_conflicts(self._NAME, rows=X)
        X, columns = as_rows(X, wanted, may_be_empty=True)
        refuse_conflicts(self._NAME, rows=X)  # a table may hold a sparse matrix
        return X, columns

    def _open(self, X: Array, weights: Any) -> DenseSource:
        if is_empty(X):
            raise ValueError("X has no rows")
        source = local_source(X, weights, "euclidean", make_team(self.n_threads))
        assert isinstance(source, DenseSource)
        return source

    def fit(self, X: Any, sample_weight: Any = None, *, init: Any = None) -> Self:
        """Learn the codebooks. ``init`` is earlier ones to go on from, or their quantiser."""
        earlier = init if isinstance(init, Quantizer) else None
        X, columns = self._rows(X, earlier.columns if earlier else None)
        source = self._open(X, sample_weight)
        shape, start = (self._count, self.n_codes, self._width(source.d)), None
        if init is not None:
            start = _as_codebooks(
                earlier.codebooks if earlier else init, "init", center_type(source.X.dtype)
            )
            if start.shape != shape:
                raise ValueError(f"init has shape {start.shape}, but must be {shape}")
        if source.n < self.n_codes:
            raise ValueError(f"n_codes={self.n_codes} is more than the {source.n} rows of X")
        random = resolve_random_state(self.random_state)[0]
        size = ROWS_A_CODE * self.n_codes if self.train_size == "auto" else self.train_size
        positions = training_positions(source, self.n_codes, size, random)
        if positions is None:
            positions = source.rows_with_weight(np.arange(source.n_with_weight))
        lesson = Lesson(self._count, self.n_codes, self.steps, positions, start)
        self._codebooks, self.columns = self._learn(source, lesson, random), columns
        return self

    def _new_rows(self, X: Any) -> Array:
        X = self._rows(X, self.columns)[0]
        check_width(X, self.d, "the codebooks are for")
        return X

    def _encode_checked(self, source: DenseSource) -> Array:
        check_magnitude(source.magnitude, "X and the codebooks", self.codebooks)
        codes = np.empty((source.n, self._count), code_dtype(self.n_codes))
        self._encode(source, codes)
        return codes

    def encode(self, X: Any) -> Array:
        """A code from each codebook for each row: uint8, or uint16 above 256 codes."""
        if is_empty(X := self._new_rows(X)):
            return np.empty((0, self._count), code_dtype(self.n_codes))
        return self._encode_checked(self._open(X, None))

    def decode(self, codes: Any) -> Array:
        """The rows that some codes stand for."""
        codes = as_codes(codes, self._count, self.n_codes)
        rows = np.empty((len(codes), self.d), self.codebooks.dtype)
        for span in _spans(*rows.shape, _CACHED_VALUES):
            rows[span] = self._decode(codes[span])
        return rows

    def error(self, X: Any, sample_weight: Any = None) -> float:
        """The mean squared distance between a row and what its codes decode to."""
        source, total = self._open(self._new_rows(X), sample_weight), Fraction()
        codes = self._encode_checked(source)
        for span in _spans(source.n, source.d, _CACHED_VALUES):
            decoded = self._decode(codes[span]).astype(np.float64)
            own = np.arange(len(decoded), dtype=np.int32)
            total += exact_inertia(source.team, source.original.part(span), decoded, own)
        return float(source.unscale(total) / Fraction(source.total_weight()))

    def pack(self, codes: Any) -> Array:
        """Each row's codes in as few bits as ``n_codes`` allows, in the bytes that faiss reads."""
        return pack_codes(as_codes(codes, self._count, self.n_codes), self.n_codes)

    def unpack(self, packed: Any) -> Array:
        """The codes that :meth:`pack`, or faiss, has packed."""
        return unpack_codes(packed, self._count, self.n_codes)

    @classmethod
    def from_codebooks(cls, codebooks: Any, **options: Any) -> Self:
        """A quantiser with these codebooks. The ``options`` are the class's keywords."""
        codebooks = _as_codebooks(codebooks, "codebooks")
        quantizer = cls(*codebooks.shape[:2], **options)
        quantizer._codebooks = codebooks
        return quantizer

    def save(self, path: File) -> None:
        """Write a .npz file of plain arrays: to a path, atomically, or to a binary file object."""
        header = {"columns": self.columns, "steps": self.steps, "train_size": self.train_size}
        write_archive(path, self._KIND, header, {"codebooks": self.codebooks})

    @classmethod
    def _from_contents(cls, header: dict[str, Any], arrays: dict[str, Array]) -> Self:
        options = {name: header[name] for name in ("steps", "train_size")}
        quantizer = cls.from_codebooks(arrays["codebooks"], **options)
        quantizer.columns = columns = header["columns"]
        named = isinstance(columns, list) and all(isinstance(name, str) for name in columns)
        if columns is not None and not (named and len(columns) == quantizer.d):
            raise ValueError(f"it needs {quantizer.d} names of columns")
        return quantizer

    @classmethod
    def load(cls, path: File, *, n_threads: int | None = None) -> Self:
        """:func:`fastlloyd.load`, for a file that must hold this kind of quantiser."""
        header, arrays = read_archive(path, cls._KIND)
        with reporting_damage(path, cls._KIND):
            quantizer = cls._from_contents(header, arrays)
        quantizer.n_threads = make_team(n_threads).asked
        return quantizer


def _as_codebooks(value: Any, name: str, dtype: Any = None) -> Array:
    """A checked copy."""
    books = as_numbers(value, name)
    if books.ndim != 3 or not books.size:
        raise ValueError(f"{name} must be (codebooks, codes, columns), not of shape {books.shape}")
    dtype, width = center_type(books.dtype) if dtype is None else dtype, books.shape[2]
    centers = as_centers(books.reshape(-1, width), name, width, dtype=dtype)
    return centers.astype(dtype).reshape(books.shape)


class ProductQuantizer(Quantizer):
    """Cuts a row into equal runs of columns, and codes each by the nearest entry of its codebook.

    Args:
        n_subspaces: The number of runs, which must divide the columns.
        n_codes: The entries in each codebook, up to 65,536.
        steps: The steps on the training rows. Without ``init``, others on samples come first.
        train_size: Train on this many random rows, or this share. "auto" is 256 a code, None all.
        random_state: A seed or NumPy generator.
        n_threads: Threads for each call. The answer is the same for any number, on any machine.
    """

    _NAME, _KIND = "ProductQuantizer", "product quantizer"

    def __init__(
        self,
        n_subspaces: int,
        n_codes: int = 256,
        *,
        steps: int = 3,
        train_size: int | float | Literal["auto"] | None = "auto",
        random_state: RandomStateLike = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_subspaces = as_count(n_subspaces, "n_subspaces")
        super().__init__(self.n_subspaces, n_codes, steps, train_size, random_state, n_threads)

    @property
    def d(self) -> int:
        return self.n_subspaces * self.codebooks.shape[2]

    def _width(self, d: int) -> int:
        return subspace_width(d, self.n_subspaces)

    def _learn(self, source: DenseSource, lesson: Lesson, random: np.random.RandomState) -> Array:
        return learn(source, lesson, random)

    def _encode(self, source: DenseSource, codes: Array) -> None:
        books = self.codebooks.astype(np.float64)

        def encode_block(job: tuple[slice, Subspaces], team: Team) -> None:
            rows, subspaces = job
            batch = subspaces.batch(np.arange(rows.start, rows.stop), team)
            labels = batch.label_each(books[subspaces.span].reshape(-1, batch.d))
            labels = batch.within_problem(labels, self.n_codes)
            codes[rows, subspaces.span] = batch.by_problem(labels).T

        batches = in_batches(source, self.n_subspaces, _ENCODED_COLUMNS)
        blocks = _spans(source.n, books.shape[2], _BLOCK_VALUES)
        jobs = [(block, some) for block in blocks for some in batches]
        # A batch of several has work for every thread. Side by side, they would wait for the GIL.
        list(run_jobs(source.team, encode_block, jobs, short=len(batches) == self.n_subspaces))

    def _decode(self, codes: Array) -> Array:
        entries = self.codebooks.reshape(-1, self.codebooks.shape[2])
        places = codes + self.n_codes * np.arange(self.n_subspaces)
        return entries.take(places, axis=0).reshape(len(codes), -1)


def _subtract_nearest(residuals: DenseSource, book: Array) -> Array:
    """Take from each row, in place, its nearest entry of a codebook, and return which."""
    codes = residuals.label(book.astype(np.float64))
    subtract_rows(residuals.team, residuals.X, book.astype(residuals.X.dtype, copy=False), codes)
    return codes


class ResidualQuantizer(Quantizer):
    """Codes a row by the nearest entry of one codebook, what is left by the next, and so on.

    ``n_levels`` is the number of codebooks. The other arguments are :class:`ProductQuantizer`'s.
    """

    _NAME, _KIND = "ResidualQuantizer", "residual quantizer"

    def __init__(
        self,
        n_levels: int,
        n_codes: int = 256,
        *,
        steps: int = 3,
        train_size: int | float | Literal["auto"] | None = "auto",
        random_state: RandomStateLike = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_levels = as_count(n_levels, "n_levels")
        super().__init__(self.n_levels, n_codes, steps, train_size, random_state, n_threads)

    @property
    def d(self) -> int:
        return self.codebooks.shape[2]

    def _width(self, d: int) -> int:
        return d

    def _learn(self, source: DenseSource, lesson: Lesson, random: np.random.RandomState) -> Array:
        rows = Subspaces(source, source.d, range(1)).split(lesson.positions, source.team)[0]
        weights, books = source.weights.subset(lesson.positions), list[Array]()
        for level in range(self.n_levels):
            residuals = DenseSource(source.team, rows, weights, spherical=False)
            start = None if lesson.start is None else lesson.start[level, None]
            own = lesson._replace(n_subspaces=1, positions=np.arange(len(rows)), start=start)
            books.append(learn(residuals, own, random)[0])
            if level + 1 < self.n_levels:
                _subtract_nearest(residuals, books[-1])
        return np.stack(books)

    def _encode(self, source: DenseSource, codes: Array) -> None:
        dtype = np.result_type(center_type(source.X.dtype), self.codebooks)

        def encode_block(span: slice, team: Team) -> None:
            rows = source.X[span].astype(dtype, order="C")
            for level, book in enumerate(self.codebooks):
                residuals = DenseSource(team, rows, Weights(), spherical=False)
                codes[span, level] = _subtract_nearest(residuals, book)

        list(run_jobs(source.team, encode_block, list(_spans(source.n, source.d, _BLOCK_VALUES))))

    def _decode(self, codes: Array) -> Array:
        rows = self.codebooks[0].take(codes[:, 0], axis=0)
        for level in range(1, self.n_levels):
            rows += self.codebooks[level].take(codes[:, level], axis=0)
        return rows
