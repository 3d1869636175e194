"""Choosing the screen for a data set, and the panels that several runs can share."""

import numpy as np

from ..arrays import Array, round_up
from ..kernels.exact.rows import Rows, view_rows
from ..kernels.runtime.threads import Team
from ..kernels.screening.ordering import order_by_label
from ..kernels.screening.panels import EXACT, make_arena, make_panels, panel_bytes
from ..kernels.screening.screen import MAX_INTEGER_COLUMNS, CodedCenters, Screen, make_screen
from ..kernels.screening.search import label_rows
from ..kernels.simd.target import BYTE_DOT, LANES
from .dense import DenseData

#: With fewer columns or rows, bytes save less than their near calls and their trial cost.
INTEGER_COLUMNS, INTEGER_ROWS = 15, 512
_TRIAL_ROWS = 128


class Labeller:
    """Labels one set of panels after another, recoding only the centres that moved."""

    def __init__(self, team: Team, screen: Screen, k: int) -> None:
        self.team, self.screen, self.arena = team, screen, make_arena(team, screen, k)
        self._centers = CodedCenters(team, screen, k)

    def label(self, rows: Rows, centers: Array) -> Array:
        labels, table = np.empty(round_up(rows.n, LANES), np.int32), self._centers.update(centers)
        label_rows(self.team, make_panels(self.team, rows, self.screen), table, self.arena, labels)
        return labels[: rows.n]


def _choose(data: DenseData, k: int, centers: Array | None, magnitude: float) -> Screen:
    """Bytes if a trial on a few rows leaves few near calls, and float32 otherwise."""
    low, high, grain = data.ranges
    trial = data.sample(_TRIAL_ROWS)
    origin = np.partition(trial, len(trial) // 2, axis=0)[
        len(trial) // 2
    ]  # outliers cannot move it
    floats = make_screen(origin, magnitude, integer=False)
    if not (BYTE_DOT and INTEGER_COLUMNS <= data.d <= MAX_INTEGER_COLUMNS) or data.n < INTEGER_ROWS:
        return floats
    if grain.min() >= 1 and (high - low).max() <= 255:  # the rows fit in bytes as they are
        integers = make_screen(np.ceil((low + high) / 2), magnitude, integer=True, step=1.0)
    else:
        integers = make_screen(trial.mean(axis=0), magnitude, integer=True)
    centers = data.sample(min(k, 4096), salt=_TRIAL_ROWS) if centers is None else centers
    labeller = Labeller(data.team, integers, len(centers))
    labeller.label(view_rows(trial), centers)
    tally = labeller.arena.tally.sum(axis=0)
    return integers if tally[EXACT] < len(trial) * (2 + len(centers) / 128) else floats


def screen_for(data: DenseData, k: int, centers: Array | None = None) -> Screen:
    """The data's screen, made anew if ``centers`` lie too far out for the one it has."""
    magnitude = (
        data.magnitude if centers is None else max(data.magnitude, centers.max(), -centers.min())
    )
    for screen in data.screens:
        if 2.0**30 <= magnitude * screen.gain <= 2.0**44:
            return screen
    data.screens[:] = [screen := _choose(data, k, centers, magnitude)]
    return screen


def spatial_order(data: DenseData, screen: Screen) -> Array:
    """An order for panels that owes nothing to any centres: by cells around sampled rows."""
    if "order" not in data.shared:
        cells = data.sample(min(data.rows.n // 2048 + 1, 256))
        labels = Labeller(data.team, screen, len(cells)).label(data.rows, cells)
        data.shared["order"] = order_by_label(data.team, data.rows, labels, cells, bisect=True)
    return data.shared["order"]


def fits(data: DenseData, screen: Screen, share: float = 1.0) -> bool:
    """Whether the codes of all rows may be stored in a share of the budget."""
    return panel_bytes(data.rows.n, screen) <= share * data.budget
