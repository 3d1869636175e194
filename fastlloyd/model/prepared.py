"""A model's centres, made ready once for any number of small batches of rows."""

from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..arrays import Array
from ..backends import InMemory
from ..data.checks import as_centers, check_magnitude
from ..data.dense import DenseData
from ..data.weights import Weights
from ..kernels.exact.csr import Index, compress, make_index
from ..kernels.exact.duplicates import same_bytes
from ..kernels.runtime.threads import Team
from ..kernels.screening.coding import CodedCenters
from ..kernels.screening.panels import make_arena, make_panels
from ..kernels.screening.screen import CenterTable, Screen, covers
from ..kernels.screening.search import label_rows
from ..search.screening import screen_for
from ..thresholds import speed

#: By model. Kept apart from it, so that no pickle or copy of a model carries one.
_PREPARED: WeakKeyDictionary[Any, "Prepared"] = WeakKeyDictionary()


class Prepared:
    """It is only read once made, so threads may share it."""

    def __init__(self, given: Array, size: int) -> None:
        self.given, self._size = np.array(given, order="C"), size
        self._centers = as_centers(self.given, "centers", given.shape[1])

    @cached_property
    def _coded(self) -> tuple[Screen, CenterTable]:
        team, centers = Team(self._size), self._centers
        screen = screen_for(DenseData(team, centers, Weights(), False), len(centers))
        return screen, CodedCenters(team, screen, len(centers)).update(centers)

    @cached_property
    def _index(self) -> Index:
        k, d = self._centers.shape
        return make_index(compress(Team(self._size), self._centers), np.arange(k), d)

    def label(self, source: InMemory) -> Array:
        check_magnitude(source.magnitude, "X and the centres", self._centers)
        if source.dense is None:
            return source.search(self._index, 1)[0]
        (screen, table), team = self._coded, source.team
        if not covers(screen, source.magnitude):
            return source.label(self._centers)
        panels = make_panels(team, source.original, screen)
        return label_rows(team, panels, table, make_arena(team, screen, len(table.exact)))


def label_for(model: Any, source: Any, centers: Array) -> Any:
    """``source.label``, with what ``model`` prepared before if its centres are still the same."""
    pays = isinstance(source, InMemory) and not (source.dense and source.n > speed.SMALL_BATCH)
    if not pays or centers.ndim != 2 or centers.size < speed.FEW_VALUES:
        return source.label(as_centers(centers, "centers", source.d))
    prepared = _PREPARED.get(model)
    if prepared is None or not same_bytes(
        source.team, prepared.given, np.ascontiguousarray(centers)
    ):
        prepared = _PREPARED[model] = Prepared(centers, source.team.size)
    return prepared.label(source)
