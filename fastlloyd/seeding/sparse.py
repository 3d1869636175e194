"""k-means++'s state on sparse rows, where exact distances are cheap enough to need no screen."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..arrays import D1, D2, Array, Float64, aligned, ceil_div, round_up
from ..kernels.exact.accumulator import exact_dot
from ..kernels.exact.csr import (
    BLOCK,
    Csr,
    compress,
    dense_distance,
    distances_from_dots,
    has_cancelled,
    is_whole,
    padded,
)
from ..kernels.exact.weighted_sampling import Masses, WeightedSampler, lower_value
from ..kernels.runtime.compiler import expect, parallel
from ..kernels.runtime.threads import Team
from ..kernels.simd.memory import at, load, store
from ..kernels.simd.vector import bits, maximum, splat
from ..protocols import Distances
from .potential import UNSEEDED, could_be_greatest


class _Candidates(NamedTuple):
    compressed: Csr
    by_column: Float64[D2]  # (d, their number rounded up to whole vectors)
    squares: Float64[D1]  # padded likewise


@parallel
def _try(
    task: int,
    worker: int,
    rows: Csr,
    candidates: _Candidates,
    masses: Masses,
    out: Float64[D2],
    savings: Float64[D2],
) -> None:
    """Write each row's distance to each candidate, and add up what the candidates would save."""
    compressed, by_column, squares = candidates
    width = len(squares)
    expect(is_whole(rows) and len(rows.squares) == len(masses.values) == len(out))
    expect(width % 8 == 0 and width == by_column.shape[1] == out.shape[1] == savings.shape[1])
    expect(len(compressed.squares) <= width and worker < len(savings))
    for t in range(0, width, 8):
        saved = splat(0.0, 8)
        for i in range(task * BLOCK, min(task * BLOCK + BLOCK, len(out))):
            dots = splat(0.0, 8)
            for entry in range(rows.starts[i], rows.starts[i + 1]):
                dots += at(rows.values, entry)[0] * load(
                    by_column, at(rows.columns, entry)[0] * width + t, 8
                )
            values = distances_from_dots(rows.squares[i], dots, load(squares, t, 8))
            store(out, i * width + t, values)
            if bits(has_cancelled(values, rows.squares[i])):
                for c in range(t, t + 8):
                    if has_cancelled(out[i, c], rows.squares[i]):
                        out[i, c] = dense_distance(rows, i, compressed, c)
                values = load(out, i * width + t, 8)
            saved += maximum(masses.values[i] - values, 0.0) * (
                masses.weights[i] if len(masses.weights) else 1.0
            )
        store(savings, worker * width + t, load(savings, worker * width + t, 8) + saved)


@parallel
def _adopt(task: int, worker: int, tried: Float64[D2], t: int, masses: Masses) -> None:
    expect(len(tried) == len(masses.values) and t < tried.shape[1])
    for i in range(task * BLOCK, min(task * BLOCK + BLOCK, len(tried))):
        if tried[i, t] < masses.values[i]:
            lower_value(masses, worker, i, tried[i, t])


class SparsePotential:
    def __init__(self, team: Team, rows: Csr, weights: Array, trials: int, first: Array) -> None:
        n, width = len(rows.squares), round_up(trials, 8)
        self._team, self._rows, self._tasks, self._count = team, rows, ceil_div(n, BLOCK), 0
        self.sampler = WeightedSampler(team, np.full(n, UNSEEDED), weights)
        self._tried = aligned((n, width), np.float64)
        self._by_column = aligned((first.shape[1], width), np.float64, zero=True)
        self.contenders(first)
        self.adopt(0)

    def contenders(self, candidates: Array) -> list[int]:
        count = len(candidates)
        width = self._tried.shape[1]
        compressed = compress(self._team, candidates)
        entries = compressed.columns, np.repeat(np.arange(count), np.diff(compressed.starts))
        savings = aligned((self._team.size, width), np.float64, zero=True)
        self._by_column[entries] = compressed.values
        self._team.run(
            _try,
            self._tasks,
            len(self._rows.values) * width,
            self._rows,
            _Candidates(compressed, self._by_column, padded(compressed.squares, width)),
            self.sampler.masses,
            self._tried,
            savings,
        )
        self._by_column[entries] = 0
        self._count += len(self._tried) * count
        totals = savings.sum(axis=0)[:count].tolist()
        return could_be_greatest(totals, totals)

    def saving(self, t: int) -> Fraction:
        before, weights = self.sampler.masses[:2]
        return self.sampler.total() - exact_dot(
            self._team, weights, np.minimum(before, self._tried[:, t])
        )

    def adopt(self, t: int) -> None:
        self._team.run(
            _adopt, self._tasks, 5 * len(self._tried), self._tried, t, self.sampler.masses
        )

    def distances(self) -> Distances:
        return Distances(exact=self._count)
