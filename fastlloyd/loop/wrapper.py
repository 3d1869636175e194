"""The base of partitions that change one step of another."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from ..arrays import Array
from ..protocols import Distances, Outlier, Partition


class Wrapper:
    """Whatever a subclass does not define is left to the ``inner`` partition."""

    def __init__(self, inner: Partition) -> None:
        self.inner = inner

    def assign(self, centers: Array) -> int:
        return self.inner.assign(centers)

    def weights(self) -> Array:
        return self.inner.weights()

    def sizes(self) -> Array:
        return self.inner.sizes()

    def outliers(self, centers: Array) -> Iterator[Outlier]:
        return self.inner.outliers(centers)

    def update(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        return self.inner.update(centers, taken)

    def inertia(self, centers: Array) -> Fraction:
        return self.inner.inertia(centers)

    def score(self, centers: Array) -> tuple[Fraction, Any]:
        return self.inner.score(centers)

    def errors(self, centers: Array, limit: Fraction | None) -> Array | None:
        return self.inner.errors(centers, limit)

    def draw(self, centers: Array, tickets: Array) -> Array | None:
        return self.inner.draw(centers, tickets)

    def labels(self) -> Any:
        return self.inner.labels()

    def left_out(self) -> Array | None:
        return self.inner.left_out()

    def spent(self) -> Distances:
        return self.inner.spent()
