"""Choosing the screen for a data set, and the panels that several runs can share."""

import numpy as np

from ..arrays import Array, round_up
from ..data.checks import SMALLEST
from ..data.dense import DenseData
from ..kernels.exact.measure import column_ranges
from ..kernels.exact.rows import FLOAT32, INT8, UINT8, Rows, view_rows
from ..kernels.runtime.limits import serial_blas
from ..kernels.runtime.threads import Team
from ..kernels.screening.cells import group_into_panels, runs_of
from ..kernels.screening.coding import CodedCenters
from ..kernels.screening.ordering import order_by_label
from ..kernels.screening.panels import (
    EXACT,
    Arena,
    empty_tallies,
    make_arena,
    make_panels,
    panel_bytes,
)
from ..kernels.screening.ranking import Ranking, rank_centers
from ..kernels.screening.screen import (
    LONGEST_HALF,
    MAX_CLAMPED_COLUMNS,
    MAX_INTEGER_COLUMNS,
    MOST_WIDE,
    NO_COLUMNS,
    Screen,
    make_screen,
    mirrored_screen,
    reflected,
    taking_bytes_verbatim,
    with_int16_blocks,
)
from ..kernels.simd.dots import INT16_BLOCK, INT16_BLOCK_COLUMNS, SHORT_MOST
from ..kernels.simd.target import BYTE_DOT, CENTER_LEVELS, SHORT_SUMS
from ..protocols import CellChoices, Distances
from .guessing import label_exactly, rank_by_sketches

#: With fewer columns or rows, bytes save less than their near calls and their trial cost.
INTEGER_COLUMNS, INTEGER_ROWS = 15, 512
_TRIAL_ROWS = 128
#: Values this many times the typical ones are clamped, and the screen reaches this much farther.
_DWARFED, _HEADROOM = 2.0**60, 2.0**24
#: A wide column reaches this many times as far as most. There is at most one among so many.
_WIDER, _COLUMNS_FOR_EACH_WIDE = 2, 8
#: A step this many times the usual one can rule out nothing.
_USELESS = 32
_WIDTH_ROWS = 512
#: Mirrors are tried from so many rows x k, if bytes leave this share of the near calls allowed.
_MIRRORED_PAIRS, _MIRRORED_CALLS = 1 << 20, 0.25
#: From so many columns on, float32 codes cost enough to excuse twice as many near calls.
_COSTLY_FLOATS = 64
#: In steps, the longest half int16 block of a row with a fitted step. On normal values, it leaves
#: the codes of rows and centres about as fine as without int16 blocks.
_LONGEST_FITTED = 224
#: Int16 blocks may make the centres' codes this many times as coarse.
_COARSER = 1.6
#: With more rows than this for each centre, looking for copies among the centres costs nothing.
_ROWS_A_CENTER = 4


class Labeller:
    """Labels one set of panels after another, recoding only the centres that moved."""

    def __init__(self, team: Team, screen: Screen, k: int) -> None:
        self.team, self.screen, self.arena = team, screen, make_arena(team, screen, k)
        self._centers = CodedCenters(team, screen, k)

    def label(self, rows: Rows, centers: Array) -> Array:
        panels = make_panels(self.team, rows, self.screen)
        return label_exactly(self.team, panels, self._centers.update(centers), self.arena)


def _first_copies(centers: Array, m: int) -> Array:
    """The centres that can be among a row's ``m`` nearest: the first ``m`` copies of each."""
    keys = np.add(centers, 0.0, order="C").view(f"V{centers[0].nbytes}").ravel()  # -0.0 is 0.0
    order = np.argsort(keys, kind="stable")
    return np.delete(np.arange(len(keys)), order[m:][keys[order[m:]] == keys[order[:-m]]])


def _sample_centers(data: DenseData, count: int, salt: int = 0) -> Array:
    """Without copies, which would make a near call of every row that is near them."""
    sample = data.sample(count, salt)
    return sample[_first_copies(sample, 1)]


def _sorted_columns(rows: Array) -> Array:
    """As rows: NumPy sorts those many times faster than it partitions columns."""
    return np.sort(rows.T.copy())


def _trimmed_mean(rows: Array) -> Array:
    """Each column's mean, with its outer quarters pulled in, so that odd values cannot move it."""
    ranked, cut = _sorted_columns(rows), len(rows) // 4
    return np.clip(rows, ranked[:, cut], ranked[:, -1 - cut]).mean(axis=0)


def _most_wide(d: int) -> int:
    return min(d // _COLUMNS_FOR_EACH_WIDE, MOST_WIDE)


def _best_count(near_calls: Array, d: int) -> int:
    """Given the near calls with 0, 1, ... wide columns. In the tile, one costs as much as eight."""
    return int((near_calls * (1.1 + 24 / d) ** np.arange(len(near_calls))).argmin())


def wide_columns(data: DenseData, origin: Array) -> Array:
    """The few columns without which the rows' steps would be much finer."""
    reaches = np.maximum(data.ranges.high - origin, origin - data.ranges.low)
    widest = np.argsort(-reaches)[: _most_wide(data.d)]
    widest = widest[reaches[widest] > _WIDER * np.median(reaches)]
    if not len(widest):
        return NO_COLUMNS
    sizes = np.abs(data.sample(_WIDTH_ROWS) - origin)
    widest = widest[np.argsort(-np.quantile(sizes[:, widest], 0.99, axis=0))]
    others = np.delete(sizes, widest, axis=1).max(axis=1)
    peaks = [others]  # each row's, with all of them wide, and then with one fewer each time
    for column in widest[::-1]:
        peaks.append(np.maximum(peaks[-1], sizes[:, column]))
    near_calls = np.square(np.minimum(peaks[::-1], _USELESS * np.median(others))).mean(axis=1)
    return np.sort(widest[: _best_count(near_calls, data.d)])


@serial_blas()
def mirrors_for(points: Array) -> Array:
    """Those that turn the few directions in which centred points spread most into columns."""
    d, (_, spreads, axes) = points.shape[1], np.linalg.svd(points, full_matrices=False)
    left = np.square(spreads[::-1]).cumsum()[::-1]  # without the first 0, 1, ... directions
    count = _best_count(left[: _most_wide(d) + 1], d)
    if not count:
        return axes[:0]
    mirrors = np.triu(np.linalg.qr(axes[:count].T, "raw")[0], 1) + np.eye(count, d)  # Householder's
    return mirrors * np.sqrt(2 / np.square(mirrors).sum(axis=1, keepdims=True))


def int16_blocks_if_they_pay(screen: Screen, sample: Array) -> Screen:
    """The same byte screen with int16 blocks, unless such rows would be coded too coarsely."""
    values = reflected(screen, sample) - screen.origin[: screen.d]
    values[:, screen.wide] = 0
    shifts = np.rint(values.mean(axis=0)) if screen.step else np.zeros(screen.d)
    squares = np.zeros((len(values), round_up(screen.d, INT16_BLOCK_COLUMNS)))
    squares[:, : screen.d] = np.square(values - shifts)
    halves = np.sqrt(
        squares.reshape(len(values), -1, INT16_BLOCK, 2, 2).sum(axis=(2, 4)).max(axis=(1, 2))
    )
    longest = _LONGEST_FITTED
    if screen.step:  # with some room for the rows that are not in the sample
        longest = np.clip(1.15 * halves.max(), CENTER_LEVELS, LONGEST_HALF)
    plain_step = np.median(np.abs(values).max(axis=1)) / CENTER_LEVELS
    if np.median(halves) * longest / SHORT_MOST > _COARSER * plain_step:
        return screen
    return with_int16_blocks(screen, float(longest), shifts)


def _try_bytes(team: Team, screen: Screen, trial: Array, centers: Array) -> tuple[float, Screen]:
    """The exact distances that it leaves for each row, and the screen with any int16 blocks."""
    if SHORT_SUMS and screen.d > INT16_BLOCK_COLUMNS // 2:
        screen = int16_blocks_if_they_pay(screen, trial)
    labeller = Labeller(team, screen, len(centers))
    labeller.label(view_rows(trial), centers)
    return labeller.arena.tally[:, EXACT].sum() / len(trial), screen


def _choose(data: DenseData, k: int, centers: Array | None, magnitude: float) -> Screen:
    """Bytes if a trial on a few rows leaves few near calls, and float32 otherwise."""
    low, high, grain = data.ranges
    trial = data.sample(_TRIAL_ROWS)
    origin = _sorted_columns(trial)[:, len(trial) // 2]  # outliers cannot move it
    peaks = np.abs(trial - origin).max(axis=1)
    typical = np.median(peaks)
    if 0 < typical * _DWARFED < magnitude and data.d <= MAX_CLAMPED_COLUMNS:
        magnitude = max(typical * _HEADROOM, SMALLEST)
        trial = trial[peaks <= magnitude]  # no screen helps the others
    floats = make_screen(origin, magnitude, integer=False)
    if not (BYTE_DOT and INTEGER_COLUMNS <= data.d <= MAX_INTEGER_COLUMNS) or data.n < INTEGER_ROWS:
        return floats
    if grain.min() >= 1 and (high - low).max() <= 255:  # the rows fit in bytes as they are
        middle = np.ceil((low + high) / 2)
        integers = make_screen(middle, max(magnitude, 256), integer=True, step=1.0)
        kind = data.rows.kind
        if kind == FLOAT32 and low.min() >= 0 and high.max() <= 255:
            kind = UINT8  # as pixels and SIFT descriptors are often kept
        if kind in (UINT8, INT8) and not data.spherical:
            integers = taking_bytes_verbatim(integers, kind)
    else:
        origin = _trimmed_mean(trial)
        integers = make_screen(origin, magnitude, True, wide=wide_columns(data, origin))
    centers = _sample_centers(data, min(k, 4096), _TRIAL_ROWS) if centers is None else centers
    calls, integers = _try_bytes(data.team, integers, trial, centers)
    allowed = (2 + len(centers) / 128) * (2 if data.d >= _COSTLY_FLOATS else 1)
    suits_mirrors = data.n * k >= _MIRRORED_PAIRS and data.d <= MAX_CLAMPED_COLUMNS
    if suits_mirrors and not integers.step and calls > _MIRRORED_CALLS * allowed:
        pivot = trial.mean(axis=0)
        if len(mirrors := mirrors_for(trial - pivot)):
            mirrored = mirrored_screen(pivot, mirrors, magnitude)
            fewer, mirrored = _try_bytes(data.team, mirrored, trial, centers)
            calls, integers = (fewer, mirrored) if 2 * fewer < calls else (calls, integers)
    return integers if calls < allowed else floats


def _screen_with_magnitude(
    data: DenseData, k: int, centers: Array | None, magnitude: float
) -> tuple[Screen, float]:
    return _choose(data, k, centers, magnitude), magnitude


def screen_for(
    data: DenseData, k: int, centers: Array | None = None, magnitude: float = 0.0
) -> Screen:
    """The data's screen, made anew if ``centers`` or a ``magnitude`` are too large for its own."""
    magnitude = max(magnitude, data.magnitude)
    if centers is not None:
        magnitude = max(magnitude, column_ranges(data.team, view_rows(centers)).magnitudes.max())

    def suits(made: tuple[Screen, float]) -> bool:
        return bool(made[1] / 1024 <= magnitude <= 16 * made[1])

    return data.of_values.get(_screen_with_magnitude, data, k, centers, magnitude, suits=suits)[0]


def _order_by_cells(data: DenseData, screen: Screen) -> Array:
    cells = _sample_centers(data, min(data.rows.n // 2048 + 1, 256))
    labels = Labeller(data.team, screen, len(cells)).label(data.rows, cells)
    return order_by_label(data.team, data.rows, labels, cells, bisect=True)


def spatial_order(data: DenseData, screen: Screen) -> Array:
    """An order for panels that owes nothing to any centres: by cells around sampled rows."""
    return data.of_rows.get(_order_by_cells, data, screen)


def fits(data: DenseData, screen: Screen, share: float = 1.0) -> bool:
    """Whether the codes of all rows may be stored in a share of the budget."""
    return panel_bytes(data.rows.n, screen) <= share * data.budget


def take_tally(arena: Arena) -> Distances:
    """The distances computed since this was last asked."""
    return Distances(*empty_tallies(arena.tally))


def _rank(
    data: DenseData, rows: Rows, centers: Array, m: int, within: CellChoices | None, measured: bool
) -> tuple[Ranking, Distances]:
    team, screen = data.team, screen_for(data, len(centers), centers)
    panels = make_panels(team, rows, screen)
    table = CodedCenters(team, screen, len(centers)).update(centers)
    ranking = Ranking(np.empty((rows.n, m), np.int32), np.empty((rows.n * measured, m)))
    may_sift = not (within or data.in_slabs)  # sifting visits the rows in any order
    if may_sift and (arenas := rank_by_sketches(team, panels, table, ranking)):
        return ranking, sum(map(take_tally, arenas), Distances())
    within = within or CellChoices(np.zeros(rows.n, np.int32), runs_of(np.array([len(centers)])))
    grouping, _ = group_into_panels(team, within.cells, within.choices)
    panels = panels._replace(order=grouping.order)
    return ranking, take_tally(rank_centers(team, panels, grouping, within.choices, table, ranking))


def rank_rows(
    data: DenseData,
    centers: Array,
    m: int,
    within: CellChoices | None = None,
    measured: bool = True,
) -> tuple[Ranking, Distances]:
    """Each original row's ``m`` nearest centres, and their distances if ``measured``.

    Where there are many rows, it spares the work on copies, of rows and of centres.
    """
    if within or data.n <= _ROWS_A_CENTER * len(centers):
        return _rank(data, data.original, centers, m, within, measured)
    kept = _first_copies(centers, m).astype(np.int32)
    (labels, distances), spent = _rank(data, data.rows, centers[kept], m, None, measured)
    labels = kept[labels] if len(kept) < len(centers) else labels
    if data.merged:
        labels = labels.take(data.copies.distinct_of, axis=0)
        distances = distances.take(data.copies.distinct_of, axis=0) if measured else distances
    return Ranking(labels, distances), spent
