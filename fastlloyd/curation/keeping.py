"""Which rows are kept, and which row stands for each of the others.

The rule: rows are taken in order, and one is *kept* unless a row of the corpus, or an earlier kept
row, shares a probed cluster with it and lies within the limit. The first such row *claims* it. A
row that nothing has claimed so far is *open*.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import D1, D3, Array, Bool, Float64, Int64
from ..kernels.exact.measure import pair_distances, row_buffers
from ..kernels.exact.rows import Rows, distance, expect_buffers, expect_rows, read_row
from ..kernels.runtime.compiler import expect, serial
from ..kernels.runtime.threads import Team
from ..kernels.simd.memory import at
from .pair_search import NOBODY, PairSearch, Part, Some

#: Up to this many rows are settled without a first thinning.
FIRST_ROWS = 2048


class Shelf(NamedTuple):
    """Rows that may be more than memory holds, in spans that it does hold."""

    spans: list[slice]
    read: Callable[[slice], Part]

    @property
    def n(self) -> int:
        return self.spans[-1].stop if self.spans else 0


class Verdicts(NamedTuple):
    representatives: Array  #: the corpus's rows are numbered after the batch's
    distances: Array  #: to those


@serial
def _claim_in_order(
    rows: Rows, limit: float, is_open: Bool[D1], pairs: Int64[D1], buffers: Float64[D3]
) -> int:
    """Move the pairs that become claims to the front, and count them."""
    expect_rows(rows)
    expect_buffers(buffers, 0, 2, rows.d)
    x, y, count = at(buffers[0, 0], 0), at(buffers[0, 1], 0), 0
    for pair in pairs:
        claimant, asker = pair >> 32, pair & NOBODY
        expect(claimant < asker < len(is_open) == rows.n)
        if is_open[claimant] and is_open[asker]:
            read_row(rows, claimant, x)
            read_row(rows, asker, y)
            if distance(x, y, rows.d) <= limit:
                is_open[asker], pairs[count] = False, pair
                count += 1
    return count


class _Judge:
    """It gives the verdicts on one span of rows."""

    def __init__(self, search: PairSearch, part: Part, span: slice, verdicts: Verdicts) -> None:
        self._search, self._part, self._first = search, part, span.start
        self._verdicts = Verdicts(*(column[span] for column in verdicts))
        self._open = np.ones(part.rows.n, np.bool_)

    def _record(self, askers: Array, claimants: Some, first: int) -> None:
        theirs = claimants.part.rows, claimants.positions
        distances = pair_distances(self._search.team, (self._part.rows, askers), theirs)
        self._verdicts.representatives[askers] = first + claimants.positions
        self._verdicts.distances[askers], self._open[askers] = distances, False

    def offer(self, rows: Array, claimants: Some, first: int) -> None:
        """Offer those that are open to kept rows, of a part whose first row has this number."""
        if len(rows := rows[self._open[rows]]) and len(claimants.positions):
            askers, found = self._search.first_claimants(Some(self._part, rows), claimants)
            self._record(askers, claimants._replace(positions=found), first)

    def settle(self, rows: Array) -> None:
        """Among themselves. With too many near pairs, the earlier half first thins the rest."""
        search, part = self._search, self._part
        if len(rows := rows[self._open[rows]]) < 2:
            return
        if (pairs := search.possible_pairs(Some(part, rows))) is not None:
            buffers = row_buffers(search.team, part.rows.d, 2)
            claims = pairs[: _claim_in_order(part.rows, search.limit, self._open, pairs, buffers)]
            self._record(claims & NOBODY, Some(part, claims >> 32), self._first)
            return
        self._by_halves(rows, self.settle)

    def _by_halves(self, rows: Array, settle_earlier: Callable[[Array], None]) -> None:
        earlier, later = np.array_split(rows, 2)
        settle_earlier(earlier)
        self.offer(later, Some(self._part, earlier[self._open[earlier]]), self._first)
        self.settle(later)

    def settle_by_doubling(self, rows: Array) -> None:
        """A group of near rows is mostly claimed by its first, before their pairs are listed."""
        if len(rows) <= FIRST_ROWS:
            self.settle(rows)
        else:
            self._by_halves(rows, self.settle_by_doubling)


def find_representatives(
    team: Team, batch: Shelf, corpus: Shelf, limit: float, clusters: int
) -> Verdicts:
    """For each of the batch's rows, the row that claims it, or itself."""
    verdicts, search = Verdicts(np.arange(batch.n), np.zeros(batch.n)), None
    for done, span in enumerate(batch.spans):
        part = batch.read(span)
        if search is None:
            search = PairSearch(team, part, limit, clusters)
            search.use_sketches_if_they_pay(part, batch.n // 2 + corpus.n)
        judge, rows = (
            _Judge(search, search.with_codes(part), span, verdicts),
            np.arange(part.rows.n),
        )
        for old in corpus.spans:
            everyone = Some(corpus.read(old), np.arange(old.stop - old.start))
            judge.offer(rows, everyone, batch.n + old.start)
        for old in batch.spans[:done]:
            kept = np.flatnonzero(verdicts.representatives[old] == np.arange(old.start, old.stop))
            judge.offer(rows, Some(batch.read(old), kept), old.start)
        judge.settle_by_doubling(rows)
    return verdicts
