"""Sharing chunks out among workers."""

from itertools import chain

import numpy as np
import pytest

from fastlloyd.backends.dask.layout import SLACK, Layout, Piece, cut_up, share_out


def rows_of(pieces):
    return [(piece.chunk, row) for piece in pieces for row in range(piece.start, piece.stop)]


@pytest.mark.parametrize("seed", range(40))
def test_every_row_goes_once_and_evenly_and_few_travel(seed):
    random = np.random.default_rng(seed)
    workers = list("abcde"[: 1 + seed % 5])
    sizes = [1, *(random.integers(4, size=seed % 9) ** 5).tolist()]
    holders = [[random.choice([*workers, "gone"])] for _ in sizes]
    shares, fair = share_out(sizes, holders, workers), -(-sum(sizes) // len(workers))
    everything = rows_of(Piece(chunk, 0, size) for chunk, size in enumerate(sizes))
    assert sorted(rows_of(chain(*shares.values()))) == everything
    for worker, pieces in shares.items():
        rows = rows_of(pieces)
        assert rows == sorted(rows) and len(rows) <= fair * (1 + SLACK)
        held, kept = (sum(worker in holders[c] for c, _ in some) for some in (everything, rows))
        assert kept >= min(held, fair)
        runs = cut_up(pieces, 50)
        assert rows_of(chain(*runs)) == rows and len(runs) == -(-len(rows) // 50)
        assert all(0 < len(rows_of(run)) <= 50 for run in runs)


def test_no_sliver_is_sent():
    shares = share_out([101, 99], ["a", "b"], "ab")
    assert shares == {"a": [Piece(0, 0, 101)], "b": [Piece(1, 0, 99)]}


def test_a_subset_drops_empty_pieces_and_shards():
    layout = Layout(np.array([0, 10, 20, 30, 40]), np.array([2, 0, 1, 2]))
    subset = layout.subset(np.array([3, 9, 20, 39]))
    assert (subset.edges.tolist(), subset.owners.tolist()) == ([0, 2, 3, 4], [1, 0, 1])
