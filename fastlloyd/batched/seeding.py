"""The seeds of many small problems, a task for each, drawn as a lone fit would draw them."""

from typing import NamedTuple

import numpy as np

from ..arrays import D1, D2, D3, Array, Bool, Float64, Int64, UInt32
from ..kernels.exact.rows import Rows
from ..kernels.runtime.compiler import expect, helper, inlined, parallel
from ..kernels.runtime.threads import Team
from ..kernels.simd.memory import Pointer, at
from ..seeding.small import (
    TOO_CLOSE,
    Problem,
    add_seeds,
    draw,
    fill,
    make_scratch,
    open_problem,
    weigh,
)
from .mersenne_twister import STATE_SIZE, next_ticket


class Seeds(NamedTuple):
    """For each problem."""

    rows: Int64[D2]  # (problems, k), counted from its first row
    sure: Bool[D1]  # if not, a ticket was too close to call, and its rows mean nothing


@helper
def _draw_distinct(problem: Problem, generator: Pointer, seeds: Array) -> bool:
    """The draws of :func:`~fastlloyd.seeding.uniform.draw_distinct`, round by round."""
    allowed, unseen, found = problem.values, problem.trial, 0
    fill(problem, allowed, 1.0)
    fill(problem, unseen, 1.0)
    while found < len(seeds):
        mass, before = weigh(problem, allowed), found
        for _ in range(len(seeds) - before):
            ticket = next_ticket(generator)
            if mass == 0:  # too few rows have weight, so they are repeated
                seeds[found] = seeds[found - before]
                found += 1
                continue
            row = draw(problem, allowed, mass, ticket)
            if row == TOO_CLOSE:
                return False
            if unseen[row]:
                seeds[found], unseen[row] = row, 0.0
                found += 1
        for place in range(before, found):
            allowed[seeds[place]] = 0.0
    return True


@inlined
def _plus_plus(problem: Problem, generator: Pointer, tickets: Array, seeds: Array) -> bool:
    if not _draw_distinct(problem, generator, seeds[:1]):
        return False
    for place in range(tickets.size):
        at(tickets, place)[0] = next_ticket(generator)
    return add_seeds(problem, tickets, seeds)


@parallel
def _seed_one(
    p: int,
    worker: int,
    rows: Rows,
    starts: Int64[D1],
    generators: UInt32[D2],
    tickets: Float64[D3],
    scratch: Float64[D2],
    seeds: Seeds,
) -> None:
    count = len(starts) - 1
    expect((p < count) & (generators.shape == (count, STATE_SIZE)))
    expect((len(seeds.rows) == count) & (len(seeds.sure) == count))
    expect((worker < len(tickets)) & (worker < len(scratch)))
    problem = open_problem(rows, starts[p], starts[p + 1], scratch[worker])
    generator = at(generators[p], 0)
    if tickets.shape[2]:
        seeds.sure[p] = _plus_plus(problem, generator, tickets[worker], seeds.rows[p])
    else:
        seeds.sure[p] = _draw_distinct(problem, generator, seeds.rows[p])


def seed_each(
    team: Team, rows: Rows, starts: Array, generators: Array, k: int, trials: int
) -> Seeds:
    """k-means++ on the rows between each start and the next, or with no ``trials``, random rows."""
    count = len(generators)
    seeds = Seeds(np.zeros((count, k), np.int64), np.empty(count, np.bool_))
    tickets = np.empty((team.size, k - 1, trials))
    scratch = make_scratch(team.size, int(np.diff(starts).max()), rows.d)
    cycles = rows.n * (2 + k * trials * (1 + rows.d / 4))
    team.run(_seed_one, count, cycles, rows, starts, generators, tickets, scratch, seeds)
    return seeds
