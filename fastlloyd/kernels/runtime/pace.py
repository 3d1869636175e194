"""Using fewer threads for as long as other programs hold the cores.

A launch ends when its last thread does, so a thread that loses its core *stalls* all the others
for the scheduler's time slice. That can be a hundred launches' worth.
"""

import math
import time

#: In seconds. Waking a thread takes less than this, and a time slice more.
_SHORTEST_STALL = 0.0005
#: One stall may be chance.
_STALLS_TO_ACT_ON = 2
#: A rest from some threads lasts this many times what stalls cost, or the last rest if it failed.
_BACK_OFF = 4
_LONGEST_REST = 1.0


class Pace:
    """Threads may share it without a lock: a lost update changes only speed."""

    def __init__(self) -> None:
        self._most, self._shed = 1, 0
        self._loss, self._stalls = 0.0, 0
        self._rest, self._rest_ends = 0.0, -math.inf

    def allow(self, threads: int) -> int:
        if self._shed and time.monotonic() > self._rest_ends:
            self._shed = 0
        return min(threads, self._most) if self._shed else threads

    def record(self, threads: int, wall: float, busiest: float) -> None:
        """Set a launch's stall against half of what the last of its threads saved.

        ``busiest`` is the most CPU time that any one thread took.
        """
        if wall - busiest > _SHORTEST_STALL:
            self._loss += wall - busiest
            self._stalls += 1
        elif not self._stalls:
            return
        self._loss -= busiest / (threads - 1) / 2
        if self._loss <= 0:
            self._loss, self._stalls = 0.0, 0
        elif self._stalls >= _STALLS_TO_ACT_ON:
            self._shed_some_of(threads)

    def _shed_some_of(self, threads: int) -> None:
        """One thread goes at first, and twice as many each time that the stalls go on."""
        now = time.monotonic()
        if not self._shed:
            failed = self._rest if now < self._rest_ends + self._rest else 0.0
            self._rest = min(_BACK_OFF * max(self._loss, failed), _LONGEST_REST)
        shed = max(2 * self._shed, 1)
        self._most, self._shed = max(threads - shed, threads // 2), shed
        self._loss, self._stalls, self._rest_ends = 0.0, 0, now + self._rest
