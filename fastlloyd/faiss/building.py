"""``build``: a faiss index, trained and filled in one call."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array, ceil_div, round_up
from ..backends import make_team
from ..compatibility import refuse_conflicts
from ..data.checks import RowError, refuse_values
from ..data.containers import is_empty, real_array
from ..data.intake import as_rows, check_width
from ..kernels.exact.measure import column_ranges
from ..kernels.exact.rows import view_rows
from ..kernels.runtime.threads import Team
from ..progress import progress_bar
from ..quantize.codes import pack_codes
from ..quantize.quantizers import ProductQuantizer
from .filing import Filing
from .ivf import InvertedFile
from .training import Lesson, check_enough_rows, train

#: Rows are encoded so many values at a time. They are labelled in longer runs, which is faster:
#: all at once if that needs no copy, and otherwise a share of them, or the most that is allowed.
_ENCODED_VALUES, _RUNS, _MOST_VALUES = 1 << 21, 8, 1 << 26
_LARGEST = float(np.finfo(np.float32).max)


def _checked_rows(team: Team, X: Any, d: int) -> Array:
    refuse_conflicts("faiss.build", rows=X)
    X = as_rows(X, may_be_empty=True)[0]
    refuse_conflicts("faiss.build", rows=X)  # a table may hold a sparse matrix
    check_width(X, d, "the index has")
    if not is_empty(X) and not column_ranges(team, view_rows(X)).magnitudes.max() <= _LARGEST:
        refuse_values(X, "X")
        row = int(np.argmax(np.maximum(X.max(axis=1), -X.min(axis=1)) > _LARGEST))
        raise RowError(f"row {row} of X has a value too large for faiss's float32", row)
    return X


def as_ids(ids: Any, n: int) -> Array:
    given = real_array(ids, "ids")
    if given.shape != (n,) or (n and given.dtype.kind not in "iu"):
        raise ValueError(
            f"ids must be an integer for each of the {n:,} rows, not {given.dtype} of shape "
            f"{given.shape}"
        )
    for row in np.flatnonzero((given == -1) | (given > np.iinfo(np.int64).max))[:1]:
        why = "faiss's mark for no result" if given[row] == -1 else "too large for an int64"
        raise ValueError(f"ids has {given[row]} in row {row}, which is {why}")
    return np.ascontiguousarray(given, np.int64)


def _spans(n: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, n, size))


def _adder(index: InvertedFile, filing: Filing, team: Team) -> Callable[[Array, Array, Any], None]:
    """What stores some transformed rows in their lists."""
    if not index.pq:
        return index.add_rows
    codes = ProductQuantizer.from_codebooks(index.codebooks, n_threads=team.size)

    def add(rows: Array, labels: Array, ids: Array | None) -> None:
        packed = pack_codes(codes.encode(filing.stored(rows, labels)), codes.n_codes)
        index.add_codes(packed, labels, ids)

    return add


def _fill(lesson: Lesson, ids: Array, spill: bool, advance: Callable[[], object]) -> None:
    index, X, team = lesson[:3]
    filing, (n, d) = Filing(index, team, spill), X.shape
    add, step = _adder(index, filing, team), ceil_div(_ENCODED_VALUES, d)
    copied = (
        index.transforms or index.by_product or X.dtype != np.float32 or not X.flags.c_contiguous
    )
    numbered = index.lists.direct_map.type == index.faiss.DirectMap.Array  # it takes no IDs
    longest = min(ceil_div(n, _RUNS), _MOST_VALUES // d) if copied else n
    for run in _spans(n, round_up(longest, step)):  # so the entries come in one order
        rows = index.transform(X[run])
        labellings = filing.labels(rows)
        for part in _spans(len(rows), step):
            for labels in labellings:
                add(rows[part], labels[part], None if numbered else ids[run][part])
            advance()


def build(
    index: Any,
    X: Any,
    ids: Any = None,
    spill: bool = False,
    *,
    n_threads: int | None = None,
    scratch: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Any:
    """In place of ``index.train(X); index.add(X)``, for an IVF index. Returns the index.

    A trained index is only added to. What cannot be built is refused before anything changes.

    Args:
        index: From ``faiss.index_factory``: Flat, PQ or SQ lists, by L2 or inner product, with a
            flat or HNSW quantiser, and any transforms in front. Its ``cp.seed`` is the seed.
        X: Dense rows, which may be mapped.
        ids: An integer for each row. By default, they count on from the rows already there.
        spill: Store each row in a second list too, as :meth:`fastlloyd.Model.spill` chooses it.
        n_threads: Threads for all but faiss's own steps.
        scratch: The folder for a large sample of training rows. By default, ``TMPDIR``.
        progress: Show a bar while the rows are added.
    """
    parts, team = InvertedFile(index), make_team(n_threads)
    parts.check_adding(ids is not None, spill)
    X = _checked_rows(team, X, index.d)
    ids = parts.next_id() + np.arange(len(X)) if ids is None else as_ids(ids, len(X))
    random = np.random.RandomState(parts.lists.cp.seed % 2**32)
    lesson = Lesson(parts, X, team, random, Path(scratch) if scratch else None)
    if not index.is_trained:
        check_enough_rows(parts, len(X))
        train(lesson, spill)
    if len(X):
        with progress_bar(progress, "adding", None) as advance:
            _fill(lesson, ids, spill, advance)
    return index
