"""The base of partitions that change one step of another."""

from typing import Any, cast

from ..protocols import Partition


class Wrapper:
    """Whatever a subclass does not define is left to the ``inner`` partition."""

    def __init__(self, inner: Partition) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def as_partition(self) -> Partition:
        """For type checkers, which cannot see what is forwarded."""
        return cast(Partition, self)
