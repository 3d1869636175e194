"""Which rows each worker takes: an even share, and as far as possible those that it holds."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Array, ceil_div

#: A worker keeps a whole chunk that takes it this far over its share, rather than send a sliver.
SLACK = 0.02


class Piece(NamedTuple):
    """Rows ``start`` to ``stop`` of a chunk."""

    chunk: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


class Layout(NamedTuple):
    """Piece p holds rows ``edges[p]`` to ``edges[p + 1]``, and belongs to shard ``owners[p]``."""

    edges: Array
    owners: Array

    def pieces_of(self, shard: int) -> Array:
        return np.flatnonzero(self.owners == shard)

    def split(self, positions: Array) -> dict[int, Array]:
        """Which entries of ``positions`` lie in each shard."""
        owners = self.owners[np.searchsorted(self.edges, positions, side="right") - 1]
        return {int(shard): np.flatnonzero(owners == shard) for shard in np.unique(owners)}

    def subset(self, positions: Array) -> "Layout":
        """The layout of some rows, given in increasing order. Empty pieces and shards go."""
        edges = np.searchsorted(positions, self.edges)
        owners = np.unique(self.owners[np.diff(edges) > 0], return_inverse=True)[1]
        return Layout(np.unique(edges), owners)


def share_out(
    sizes: Sequence[int], holders: Sequence[Collection[str]], workers: Sequence[str]
) -> dict[str, list[Piece]]:
    """Each worker's pieces, in the order of the rows."""
    fair = ceil_div(sum(sizes), len(workers))
    room, slack = dict.fromkeys(workers, fair), SLACK * fair
    shares: dict[str, list[Piece]] = {worker: [] for worker in workers}

    def give(piece: Piece, candidates: Collection[str]) -> Piece:
        """Give what fits to the candidate with most room, and return the rest."""
        worker = max(candidates, key=room.__getitem__)
        size = piece.size if piece.size <= room[worker] + slack else max(room[worker], 0)
        if size:
            shares[worker].append(piece._replace(stop=piece.start + size))
        room[worker] -= size
        return piece._replace(start=piece.start + size)

    spare = []
    for chunk, size in enumerate(sizes):
        piece, present = Piece(chunk, 0, size), room.keys() & holders[chunk]
        spare.append(give(piece, present) if present else piece)
    for piece in spare:
        while piece.size:  # the rooms add up to at least the rows that are left
            piece = give(piece, workers)
    return {worker: sorted(pieces) for worker, pieces in shares.items() if pieces}


def cut_up(pieces: Sequence[Piece], most: int) -> list[list[Piece]]:
    """The fewest even runs of at most ``most`` rows."""
    total = sum(piece.size for piece in pieces)
    most = ceil_div(total, ceil_div(total, most))
    runs, room = list[list[Piece]](), 0
    for chunk, start, stop in pieces:
        while start < stop:
            if not room:
                runs.append([])
                room = most
            size = min(room, stop - start)
            runs[-1].append(Piece(chunk, start, start + size))
            start, room = start + size, room - size
    return runs
