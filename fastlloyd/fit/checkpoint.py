"""Saving a fit's progress, so that a killed one can go on to the same bits."""

import time
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path

from ..arrays import Array
from ..loop.iterate import Iteration
from ..model.archive import read_archive, read_history, reporting_damage, write_archive


class Checkpoint:
    """The centres and history of each restart so far. Bounds are only a cache, and are rebuilt.

    ``identity`` describes the data and the settings, and is called only if needed.
    Loading refuses a file made for others.
    """

    def __init__(self, path: Path, identity: Callable[[], dict[str, object]], every: float) -> None:
        self.path, self._identity, self._every = path, cache(identity), every
        self.runs: dict[int, tuple[Array, list[Iteration]]] = {}
        self._written = time.monotonic()

    def load(self) -> None:
        """The centres are checked against the data when their run is resumed."""
        header, arrays = read_archive(self.path, "checkpoint")
        with reporting_damage(self.path, "checkpoint"):
            saved = dict(header["identity"])
            runs = {
                int(restart): (arrays[restart], read_history(history))
                for restart, history in header["runs"].items()
            }
        if changed := [
            name for name, value in self._identity().items() if saved.get(name) != value
        ]:
            raise ValueError(
                f"{self.path} is from a fit with different {', '.join(changed)}, so it "
                "cannot be resumed"
            )
        self.runs = runs

    def record(self, restart: int, centers: Array, step: Iteration) -> None:
        history = self.runs[restart][1] if restart in self.runs else []
        self.runs[restart] = centers, [*history, step]
        if time.monotonic() - self._written >= self._every:
            self.write()

    def write(self) -> None:
        runs = {restart: list(map(asdict, history)) for restart, (_, history) in self.runs.items()}
        arrays = {str(restart): centers for restart, (centers, _) in self.runs.items()}
        write_archive(self.path, "checkpoint", {"identity": self._identity(), "runs": runs}, arrays)
        self._written = time.monotonic()
