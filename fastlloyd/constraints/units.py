"""Weights, and the limits on them, as whole numbers of units."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import InMemory
from ..data.checks import RowError
from .flow.network import Quota, loads_of
from .limits import TOLERANCE, Limits

#: The weight of all rows is about 2**this units at most.
UNIT_BITS = 60


class Units(NamedTuple):
    amounts: Array  #: of each row, with no common factor
    unit: Fraction  #: in the user's units of weight
    remainders: Array | None  #: what rounding left of each weight, unless all are whole numbers

    @classmethod
    def of(cls, source: InMemory) -> "Units":
        weights = source.given_weights() if source.weighted else np.ones(source.n)
        exponent = math.frexp(total := source.total_weight())[1] - UNIT_BITS
        scaled = np.ldexp(weights, -exponent)
        amounts = np.maximum(np.rint(scaled), weights > 0).astype(np.int64)
        whole = (weights % 1 == 0).all() and (amounts == scaled).all()
        amounts //= (factor := int(np.gcd.reduce(amounts)))
        if whole:
            return cls(amounts, factor * Fraction(2) ** exponent, None)
        unit = Fraction(total) / int(amounts.sum())  # so that the roundings cancel in all
        return cls(amounts, unit, weights - amounts * float(unit))

    def written(self, amount: int) -> str:
        return f"{float(int(amount) * self.unit):,.15g}"

    def quota(self, limits: Limits, amounts: Array, k: int, whose: str) -> Quota:
        """An error unless rows that could be split would keep the limits."""
        total, slack = int(amounts.sum()), Fraction(2 * TOLERANCE * (self.remainders is not None))
        limits.check(float(total * self.unit), k, whose)
        lows, highs = limits.arrays(k)
        least = [math.ceil(Fraction(low) * (1 - slack) / self.unit) for low in lows.tolist()]
        finite = np.minimum(highs, float(2 * total * self.unit)).tolist()
        most = [min(Fraction(high) * (1 + slack) // self.unit, total) for high in finite]
        if amounts.max() > max(most):
            row = int(amounts.argmax())
            raise RowError(
                f"weight_max cannot hold: row {row} alone weighs {self.written(amounts[row])}, and "
                f"no cluster may have more than {highs.max():,.15g}",
                row,
            )
        start = f"the limits by weight cannot hold: every weight is a multiple of {self.written(1)}"
        for c in np.flatnonzero(np.greater(least, most))[:1]:
            raise ValueError(f"{start}, and none lies between the limits of cluster {c}")
        if not sum(least) <= total <= sum(most):
            verb, in_all = ("need", sum(least)) if total < sum(least) else ("take", sum(most))
            sums = f"{verb} {self.written(in_all)} in all, and {whose} {self.written(total)}"
            raise ValueError(f"{start}, so the clusters {sums}")
        return Quota(np.array(least), np.array(most))

    def confirm(self, limits: Limits, labels: Array, amounts: Array, k: int) -> None:
        """An error if limits that hold in units do not hold in the weights themselves."""
        if self.remainders is None:
            return
        loads = loads_of(labels, amounts, k) * float(self.unit)
        loads += np.bincount(labels, self.remainders * (amounts > 0), k)
        (lows, highs), slack = limits.arrays(k), 4 * TOLERANCE
        for c in np.flatnonzero((loads < lows * (1 - slack)) | (loads / (1 + slack) > highs))[:1]:
            raise ValueError(
                f"no labels were found that keep the limits by weight: cluster {c} got "
                f"{loads[c]:,.17g}. Weights count in steps of {self.written(1)}, so as to hold "
                "their total, and its limits are too fine for that"
            )
