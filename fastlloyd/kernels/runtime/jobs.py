"""Sharing the threads among jobs that have nothing to do with each other."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from ...arrays import Array
from .threads import Team, side_by_side

Job = TypeVar("Job")
T = TypeVar("T")


def run_jobs(
    team: Team, function: Callable[[Job, Team], T], jobs: Sequence[Job], short: bool = True
) -> Iterator[T]:
    """The results in order. Short jobs run side by side, and others in turn, on all the threads."""
    if not short or min(len(jobs), team.size) <= 1:
        return (function(job, team) for job in jobs)
    share = max(1, team.size // len(jobs))
    return side_by_side(team, lambda job: function(job, Team(share)), jobs)


def bundle(chosen: Array, costs: Array, limit: int) -> list[Array]:
    """Cut ``chosen`` into runs whose costs add up to about ``limit``."""
    runs = (np.cumsum(costs) - costs) // limit
    return np.split(chosen, np.flatnonzero(np.diff(runs)) + 1) if len(chosen) else []
