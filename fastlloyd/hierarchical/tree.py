"""The tree: each level cuts the cells of the level above into smaller ones."""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..kernels.exact.accumulator import rounded_totals
from ..kernels.screening.cells import listed_by_cell
from ..protocols import CellChoices, CellSource, Distances
from ..seeding.uniform import draw_evenly
from .steps import Clusters, Job

#: Up to this many clusters need only one level. Otherwise there are as few as would do if
#: each cell had this many children.
FLAT_CLUSTERS, BRANCHING = 32, 256
#: A level above the last is trained on this many rows for each of its cells.
SAMPLE_ROWS = 160
#: In each level.
STEPS = 6
#: No claim counts for more than this many median ones, so a far-off row cannot starve all cells.
CLAIM_LIMIT = 16
_NO_ROWS = np.empty(0, np.int64)


class Level(NamedTuple):
    centers: Array
    parents: Array  #: each centre's cell in the level above; 0 at the top


def level_sizes(k: int) -> list[int]:
    """The cells at each depth, growing by equal factors, and by half as much in the last.

    Only there does every row meet its cell's centres several times.
    """
    depth = 1 if k <= FLAT_CLUSTERS else 2
    while BRANCHING**depth < k:
        depth += 1

    def whole_root(power: int) -> int:
        nearest = round(power ** (1 / depth))
        return nearest - (nearest**depth > power)

    return [*(whole_root((2 * k) ** level) for level in range(1, depth)), k]


def share_out(k: int, errors: Array, sizes: Array) -> Array:
    """Each cell's number of centres: one, and further ones by the highest averages (D'Hondt).

    A cell's claim is the geometric mean of its error and its rows. Error alone would give a little
    less inertia, and rows alone the even lists that an index wants. It gets more centres than rows
    only when every cell with any error has one for each row.
    """
    quotas, open_cells = np.ones(len(errors), np.int64), errors > 0
    if open_cells.any():
        claims = np.sqrt(errors * sizes)
        claims = np.minimum(claims, CLAIM_LIMIT * np.median(claims[open_cells]))
        # The method gives a cell at least its share rounded down, so most need no turn in the heap.
        sure = (claims / math.fsum(claims) * (k - len(claims))).astype(np.int64)
        quotas = np.maximum(np.minimum(sure, sizes), 1)
        waiting = np.flatnonzero(open_cells & (quotas < sizes))
        heap = sorted(zip((-claims / quotas)[waiting].tolist(), waiting.tolist(), strict=True))
        for _ in range(k - quotas.sum()):
            if not heap:
                break
            cell = heapq.heappop(heap)[1]
            quotas[cell] += 1
            if quotas[cell] < sizes[cell]:
                heapq.heappush(heap, (float(-claims[cell] / quotas[cell]), cell))
    return quotas + np.bincount(np.arange(k - quotas.sum()) % len(quotas), minlength=len(quotas))


def _draw_rows(source: CellSource, count: int, job: Job) -> Array:
    """The distinct rows among ``count`` draws in proportion to weight."""
    tickets = job.random.random_sample(count)
    drawn = (
        source.draw_weighted(tickets, _NO_ROWS)
        if source.weighted
        else draw_evenly(source.n, tickets, _NO_ROWS)
    )
    assert drawn is not None  # some row has weight
    drawn.sort()
    return drawn[np.diff(drawn, prepend=-1) > 0]


def _descend(source: CellSource, levels: list[Level], job: Job) -> Any:
    """Each row's cell in the last of ``levels``, by taking the nearest child at each."""
    cells, count = None, 1
    for level in levels:
        search = source.search_cells(
            CellChoices(cells, listed_by_cell(level.parents, count)), level.centers
        )
        job.spent += search.assign(level.centers)
        cells, count = search.labels(), len(level.centers)
    return cells


def _divide(
    source: CellSource, cells: Any, above: Array, k: int, job: Job
) -> tuple[Clusters, Array, Any]:
    """``k`` clusters, each cell's quota of them, and the rows' labels."""
    census = source.census(cells, above)
    quotas = share_out(k, rounded_totals(census.errors()), census.sizes())
    seeds = census.draw(quotas, job.salt())
    del census  # it holds a distance for each row
    job.spent += Distances(exact=source.n)
    centers, lacking = source.take(np.maximum(seeds, 0)), np.flatnonzero(seeds < 0)
    centers[lacking] = above[np.searchsorted(quotas.cumsum(), lacking, side="right")]
    clusters = Clusters(source, centers)
    return clusters, quotas, clusters.iterate_by_halves(cells, quotas, STEPS, job, seeds)


def grow_tree(
    source: CellSource, distinct: CellSource, k: int, job: Job
) -> tuple[list[Level], Clusters, Any]:
    """The levels, the last one's clusters, and the ``distinct`` rows' labels among those."""
    levels: list[Level] = []
    above = source.take(_draw_rows(source, 1, job))
    for size in level_sizes(k):
        rows = distinct
        if size < k and 2 * SAMPLE_ROWS * size < source.n:
            rows = source.subset(_draw_rows(source, SAMPLE_ROWS * size, job))
        clusters, quotas, labels = _divide(rows, _descend(rows, levels, job), above, size, job)
        parents = np.repeat(np.arange(len(above), dtype=np.int32), quotas)
        levels.append(Level(above := clusters.centers, parents))
    return levels, clusters, labels
