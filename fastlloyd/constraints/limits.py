"""How many rows, or how much weight, each cluster may have."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..compatibility import BY_SIZE, BY_WEIGHT

#: One number for all the clusters, or a list with one for each.
Limit = Any
#: Decimal weights do not add up exactly, so a total this close to a limit keeps it.
TOLERANCE = 2.0**-46


def _written(number: Any) -> str:
    return f"{number:,}" if isinstance(number, int) else f"{float(number):,.15g}"


class Limits(NamedTuple):
    least: Limit = None
    most: Limit = None
    by_weight: bool = False

    @property
    def names(self) -> tuple[str, str]:
        return BY_WEIGHT if self.by_weight else BY_SIZE

    @property
    def differ(self) -> bool:
        """Whether it matters which cluster has which number."""
        return any(len(set(limit)) > 1 for limit in self[:2] if isinstance(limit, list))

    def arrays(self, k: int) -> tuple[Array, Array]:
        """As float64. There is one for each cluster."""
        for name, limit in zip(self.names, self, strict=False):
            if isinstance(limit, list) and len(limit) != k:
                raise ValueError(f"{name} has {len(limit):,} values, but there are {k:,} clusters")
        least, most = self.least or 0, np.inf if self.most is None else self.most
        return np.full(k, np.array(least, np.float64)), np.full(k, np.array(most, np.float64))

    def check_order(self) -> None:
        if self.least is None or self.most is None:
            return
        least, most = self.arrays(max(np.size(self.least), np.size(self.most)))
        for c in np.flatnonzero(least > most)[:1]:
            low, high = (f"{limits[c]:.15g}" for limits in (least, most))
            where = f" for cluster {c}" * (len(least) > 1)
            raise ValueError(f"{self.names[0]}={low} is more than {self.names[1]}={high}{where}")

    def check(self, total: int | float, k: int, whose: str = "X has") -> None:
        """``total`` is the number of rows, or their weight."""
        self.arrays(k)
        slack = Fraction(total) * Fraction(TOLERANCE) * self.by_weight
        for name, limit, sign in zip(self.names, self, (1, -1), strict=False):
            if limit is None:
                continue
            in_all = sum(limit) if isinstance(limit, list) else limit * k
            if sign * (in_all - total) <= slack:
                continue
            unit, verb = "in weight" if self.by_weight else "rows", "need" if sign > 0 else "take"
            sums = f"{verb} {_written(in_all)} {unit}, and {whose} {_written(total)}"
            if isinstance(limit, list):
                raise ValueError(f"{name} cannot hold: its {k:,} clusters {sums}")
            best = total / k if self.by_weight else sign * (sign * total // k)
            raise ValueError(
                f"{name}={limit} cannot hold: {k:,} clusters x {_written(limit)} {sums}. "
                f"It {'can be at most' if sign > 0 else 'must be at least'} {best:.15g}"
            )

    def in_proportion(self, part: int | float, whole: int | float, heaviest: float) -> "Limits":
        """For a sample. They stay possible: rounded outward, or widened by its heaviest row."""

        def scaled(limit: Limit, sign: int) -> Limit:
            if isinstance(limit, list):
                return [scaled(own, sign) for own in limit]
            if limit is None:
                return None
            if self.by_weight:
                return max(limit * (part / whole) - sign * heaviest, 0.0)
            return sign * (sign * limit * part // whole)

        return self._replace(least=scaled(self.least, 1), most=scaled(self.most, -1))
