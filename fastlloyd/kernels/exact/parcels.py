"""Exact sums in few bytes, to be sent to another process.

Limbs leave room for every row of the data set, but a change to a cluster mostly fits in one
float64 a column. So a cluster's limbs are added together for as long as no addition rounds.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, D3, D4, Array, Float64, Int32, Int64
from ..runtime.compiler import expect, serial
from ..simd.memory import at, load, store
from ..simd.vector import bits, splat
from .sums import Sums


class Parcel(NamedTuple):
    """A cluster's sum is the exact sum of the rows of ``terms`` that name it."""

    clusters: Array
    terms: Array


@serial
def _pack(limbs: Float64[D4], touched: Int64[D1], clusters: Int32[D1], terms: Float64[D2]) -> int:
    copies, _, count, width = limbs.shape
    expect((len(clusters) >= len(touched) * count) & (terms.shape == (len(clusters), width)))
    last = -1
    for c in touched:
        for limb in range(count):
            term, before = at(terms[last + 1], 0), at(terms[max(last, 0)], 0)
            rounds = limb == 0
            for j in range(0, width, 8):
                value = splat(0.0, 8)
                for copy in range(copies):
                    value += load(limbs[copy, c, limb], j, 8)
                    store(limbs[copy, c, limb], j, splat(0.0, 8))
                store(term, j, value)
                # Taking the larger addend from a rounded sum is exact (Dekker), and so gives
                # back the smaller only if nothing was lost.
                other = load(before, j, 8)
                both = other + value
                rounds |= bits((both - other != value) | (both - value != other)) != 0
            if rounds:
                last += 1
                clusters[last] = c
                continue
            for j in range(0, width, 8):
                store(before, j, load(before, j, 8) + load(term, j, 8))
    return last + 1


@serial
def _unpack(
    limbs: Float64[D3], cutters: Float64[D2], clusters: Int32[D1], terms: Float64[D2]
) -> None:
    """A term is below 2**51 first quanta, as any sum of rows is, so the cutters can cut it.

    Unlike a row's, its pieces are never taken away again. So each limb carries to the one above,
    which keeps it within that one's quantum however many terms arrive.
    """
    count, width = cutters.shape
    expect((limbs.shape[1:] == cutters.shape) & (terms.shape == (len(clusters), width)))
    for i in range(len(clusters)):
        expect(0 <= clusters[i] < len(limbs))
        own = at(limbs[clusters[i]], 0)
        for j in range(0, width, 8):
            rest = load(terms[i], j, 8)
            for place in range(j, (count - 1) * width, width):
                piece = (rest + load(cutters, place, 8)) - load(cutters, place, 8)
                store(own, place, load(own, place, 8) + piece)
                rest -= piece
            for place in range((count - 2) * width + j, -1, -width):
                value = load(own, place + width, 8) + rest
                rest = (value + load(cutters, place, 8)) - load(cutters, place, 8)
                store(own, place + width, value - rest)
            store(own, j, load(own, j, 8) + rest)


def pack(sums: Sums) -> Parcel:
    """Take out all that the touched clusters hold."""
    touched, (count, width) = np.flatnonzero(sums.touched.any(axis=0)), sums.grid.cutters.shape
    clusters = np.empty(len(touched) * count, np.int32)
    terms = np.empty((len(touched) * count, width))
    used = _pack(sums.limbs, touched, clusters, terms)
    sums.touched[:] = False
    return Parcel(clusters[:used], terms[:used])


def unpack(parcel: Parcel, sums: Sums) -> None:
    """Add a parcel that was packed from sums on the same grid."""
    _unpack(
        sums.limbs[0],
        sums.grid.cutters,
        *(np.require(part, None, ("C", "W", "A")) for part in parcel),
    )
    sums.touched[0, parcel.clusters] = True
