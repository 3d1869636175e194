"""How many rows a cluster may have."""

from typing import NamedTuple

from ...arrays import ceil_div


class SizeLimits(NamedTuple):
    least: int = 0
    most: int | None = None

    def check(self, n: int, k: int) -> None:
        if self.least * k > n:
            raise ValueError(
                f"size_min={self.least} cannot hold: {k:,} clusters x {self.least:,} need "
                f"{k * self.least:,} rows, and X has {n:,}. It can be at most {n // k}"
            )
        if self.most is not None and self.most * k < n:
            raise ValueError(
                f"size_max={self.most} cannot hold: {k:,} clusters x {self.most:,} take "
                f"{k * self.most:,} rows, and X has {n:,}. It must be at least {ceil_div(n, k)}"
            )

    def for_sample(self, size: int, n: int) -> "SizeLimits":
        """In proportion, for ``size`` of ``n`` rows. Rounding outward keeps them possible."""
        return SizeLimits(self.least * size // n, self.most and ceil_div(self.most * size, n))
