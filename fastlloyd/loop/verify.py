"""``verify=True``: a plain Lloyd runs in step, and the first difference is an error."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..protocols import Outlier, Partition
from .empty import choose_rows
from .wrapper import Wrapper


class VerificationError(RuntimeError):
    """A fast algorithm disagreed with plain Lloyd. That is a bug, or faulty hardware."""


class Verified(Wrapper):
    """A partition that checks each step against a reference."""

    def __init__(self, fast: Partition, plain: Partition, relocate: bool) -> None:
        super().__init__(fast)
        self._plain, self._relocate, self._iteration = plain, relocate, 0

    def assign(self, centers: Array) -> int:
        self._iteration += 1
        moved = self.inner.assign(centers)
        self._plain.assign(centers)
        got, expected = self.inner.labels(), self._plain.labels()
        for row in np.flatnonzero(got != expected)[:1]:
            raise VerificationError(
                f"iteration {self._iteration}, row {row}: label {got[row]}, "
                f"but plain Lloyd gives {expected[row]}"
            )
        return moved

    def update(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        expected = centers.copy()
        self._plain.update(expected, choose_rows(self._plain, expected) if self._relocate else [])
        shifts = self.inner.update(centers, taken)
        for row, column in np.argwhere(centers != expected)[:1]:
            raise VerificationError(
                f"iteration {self._iteration}, row {row} of the centres, column {column}: "
                f"{centers[row, column]}, but plain Lloyd gives {expected[row, column]}"
            )
        return shifts
