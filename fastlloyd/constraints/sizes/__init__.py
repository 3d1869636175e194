"""The assignment step under size limits: optimal, and the same however it is found."""

from .limits import SizeLimits
from .prices import Assigner, Problem
from .sifting import ScreenedSieve, Sieve, TabledSieve

__all__ = ["Assigner", "Problem", "ScreenedSieve", "Sieve", "SizeLimits", "TabledSieve"]
