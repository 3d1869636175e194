"""Sketches: a few bytes for each point, whose distances never exceed those of the points.

Take any matrix A that lengthens no vector, and let B = sqrt(I - A'A). Then |v|² = |Av|² + |Bv|²,
and by the triangle inequality

    |x - c|²  >=  |Ax - Ac|² + (|Bx| - |Bc|)²,    where |Bx|² = |x|² - |Ax|².

The bound is tight where A holds the leading principal axes, but A need not be orthonormal: it is
those axes rounded to bytes, and scaled down. A sketch is (Ax, |Bx|), clipped to a box, which
brings no two points farther apart, and rounded to whole steps. It is taken of a point's byte code,
so the code's error counts too. Wide columns are axes of their own, and come first.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from ...arrays import D1, D2, D3, Array, Float32, Float64, Int32, Shaped, aligned, round_up
from ..exact.rows import Rows
from ..runtime.compiler import expect, helper, parallel
from ..runtime.limits import serial_blas
from ..runtime.threads import Team
from ..simd.memory import Lanes, Pointer, at, load, store
from ..simd.products import BUNDLE, CENTER_LANE, LANE_BYTES, lane_products
from ..simd.target import CENTER_LEVELS, LANES, ROW_BIAS, SHORT_SUMS, STEP
from ..simd.tile import ERROR, NORM, SCALE, WIDE
from ..simd.vector import convert, maximum, minimum, splat, sqrt
from .coding import to_whole
from .panels import Arena, Panels, make_arena, make_panels, open_panel, panel_tasks, workspace
from .screen import FLOOR, Screen

#: The tile runs on so many centres before their results are looked at.
SIFTED = 256
#: The box reaches this many standard deviations along the widest axis.
_BOX = 2.25
#: With ``SHORT_SUMS``, sketches over 256 steps apart may rule nothing out. So nearly all centres'
#: are kept within so many steps of the box's middle.
_USUAL_LENGTH = 140
#: And the wide columns, which are mostly clipped, add no more than this to a squared length.
_WIDE_SQUARES = 2 * CENTER_LEVELS**2


class Sketcher(NamedTuple):
    """How to sketch the codes of one screen."""

    axes: Int32[D2]  # in bundles: the bytes of each component, and zeros for the last
    offsets: Int32[D1]  # what the rows' bias adds to each axis's product
    middles: Float32[D1]  # of the box, in whole steps
    units: Float64[D1]  # the factor of each of the ``axes`` in A
    step: float
    wide_levels: int  # how far the box reaches in a wide column

    @property
    def size(self) -> int:
        return len(self.axes)


def _round_axes(axes: Array) -> tuple[Array, Array]:
    """Each as bytes of its own step, and factors with which they lengthen no vector.

    Rounding leaves them not quite orthogonal, and all must shrink by the worst of that. So the
    steps are as fine as they can be.
    """
    peaks = np.maximum(np.abs(axes).max(axis=1), 2.0**-20)
    whole = np.rint(axes * (CENTER_LEVELS / peaks[:, None]))
    scales = 1 / np.maximum(np.linalg.norm(whole, axis=1), 1)
    units = whole * scales[:, None]
    return whole, scales / math.sqrt(np.linalg.eigvalsh(units @ units.T)[-1])


@serial_blas()
def make_sketcher(screen: Screen, axes: Array, sample: Array) -> Sketcher:
    """A sketcher with a box that suits ``sample``.

    It has a component for each wide column, for each of the ``axes``, and two more. The ``axes``
    are zero in the wide columns.
    """
    points, wide = (sample - screen.origin[: screen.d]) * screen.gain, len(screen.wide)
    size, wide_values = wide + len(axes) + 2, points[:, screen.wide]
    points[:, screen.wide] = 0
    # What the axes leave of the points' mean is an axis too, or it would swamp every |Bx|.
    offset = (mean := points.mean(axis=0)) - axes.T @ (axes @ mean)
    axes = np.vstack((axes, offset / max(np.linalg.norm(offset), 1.0)))
    whole, scales = _round_axes(axes)
    codes = aligned((size, round_up(screen.d, 4)), np.int8, zero=True)
    codes[wide:-1, : screen.d] = whole
    units = np.concatenate((np.zeros(wide), scales, [0]))
    leading = points @ whole.T * scales
    rest = np.square(points).sum(axis=1) - np.square(leading).sum(axis=1)
    sketches = np.column_stack((leading, np.sqrt(np.maximum(rest, 0))))
    middles = np.append(np.median(wide_values, axis=0), sketches.mean(axis=0))
    finest = np.abs(middles).max() * 2.0**-20 + 2.0**-20  # so that steps can be counted in float32
    wide_levels = CENTER_LEVELS
    if SHORT_SUMS:
        wide_levels = math.isqrt(_WIDE_SQUARES // max(wide, 2))
        lengths = np.linalg.norm(sketches - middles[wide:], axis=1)
        finest = max(finest, np.quantile(lengths, 0.98) / _USUAL_LENGTH)
    step = float(np.float32(max(_BOX * sketches.std(axis=0).max() / CENTER_LEVELS, finest)))
    offsets = codes @ screen.biases[: codes.shape[1]]
    bundles = codes.view(np.int32).reshape(size // STEP, STEP, -1).transpose(0, 2, 1).copy()
    middles = np.rint(middles / step).astype(np.float32)
    return Sketcher(bundles.reshape(size, -1), offsets, middles, units, step, wide_levels)


@helper
def sketch_panel(
    sketcher: Sketcher, screen: Screen, panel: Pointer, bias: int, out: Pointer
) -> tuple[Lanes, Lanes, Lanes]:
    """Write a panel's sketches as :func:`greatest_products` reads the rows'.

    ``out`` needs a word for each component. Returns each lane's sum of levels and of their
    squares, and a bound on its error in screen space.
    """
    size, depth, zeros = len(sketcher.axes), screen.words - screen.header, splat(np.int32(0), LANES)
    lane_products(at(panel, screen.header * LANES), at(sketcher.axes, 0), depth, size, out)
    scale, norm = load(panel, SCALE * LANES, LANES), load(panel, NORM * LANES, LANES)
    rest, misses, sums, squares, word = norm, norm * 0, zeros, zeros, zeros
    for j in range(size):
        value = convert(load(out, j * LANES, LANES) - sketcher.offsets[j], np.float32)
        value *= scale * sketcher.units[j]
        rest -= value * value
        if j < len(screen.wide):  # the code's error has 2 u of it to spare, for the steps
            value = load(panel, (WIDE + j) * LANES, LANES)
        elif j == size - 1:
            value = sqrt(maximum(rest, 0))
        middle, steps = sketcher.middles[j], value * (1 / sketcher.step)
        levels = sketcher.wide_levels if j < len(screen.wide) else CENTER_LEVELS
        steps = minimum(maximum(steps, middle - levels), middle + levels)
        level = to_whole(steps)
        misses += (steps - level) * (steps - level)
        whole = convert(level - middle, np.int32)
        sums, squares = sums + whole, squares + whole * whole
        word = word >> 8 & 0xFFFFFF | (whole + bias) << 24
        if (j + 1) % LANE_BYTES == 0:
            filled = word & -0x10000 | word >> 16 & 0xFFFF if SHORT_SUMS else word
            store(out, j // LANE_BYTES * LANES, filled)
    # With u = 2**-24, Ax errs by 7 u |x|, |Ax|² by (size + 10) u |x|², and the stored |x|² by
    # 20 u. If their difference errs by e, its root r errs by at most e / r, and at most sqrt(e).
    # As r <= |x|, the 34 u to spare cover the error of Ax too.
    doubt = norm * ((size + 64) * 2.0**-24) + FLOOR**2
    inexact = doubt / sqrt(maximum(rest, doubt))
    error = load(panel, ERROR * LANES, LANES) + inexact + sqrt(misses) * sketcher.step
    return sums, squares, error


class Sketches(NamedTuple):
    """Of the centres, padded to a multiple of ``SIFTED`` with copies of the last."""

    sketcher: Sketcher
    codes: Annotated[Shaped[D3], CENTER_LANE]  # (bundles, words, BUNDLE)
    #: -|c|² / 2, rounded up, less what the rows' bias adds to x·c
    terms: Annotated[Shaped[D1], CENTER_LANE]
    errors: Float32[D1]


NO_SKETCHES = Sketches(
    Sketcher(
        np.empty((0, 0), np.int32),
        np.empty(0, np.int32),
        np.empty(0, np.float32),
        np.empty(0),
        0.0,
        0,
    ),
    np.empty((0, 0, 0), CENTER_LANE),
    np.empty(0, CENTER_LANE),
    np.empty(0, np.float32),
)


@parallel
def _sketch_centers(
    task: int,
    worker: int,
    size: int,
    panels: Panels,
    arena: Arena,
    buffers: Int32[D2],
    out: Sketches,
) -> None:
    (bundles, words, lanes), sketcher = out.codes.shape, out.sketcher
    expect((lanes == BUNDLE) & (LANE_BYTES * words == len(sketcher.axes)))
    expect(len(out.terms) == len(out.errors) == len(panels.order) == bundles * BUNDLE)
    expect(buffers.shape[1] >= len(sketcher.axes) * LANES)
    work, sketch = workspace(arena, worker), at(buffers[worker], 0)
    for p in range(task * size, min(task * size + size, len(out.terms) // LANES)):
        panel, (bundle, lane) = open_panel(panels, p, work), divmod(p * LANES, BUNDLE)
        sums, squares, error = sketch_panel(sketcher, panels.screen, panel, 0, sketch)
        for word in range(words):
            values = convert(load(sketch, word * LANES, LANES), CENTER_LANE)
            store(out.codes[bundle], word * BUNDLE + lane, values)
        store(out.terms, p * LANES, convert(sums * -ROW_BIAS - (squares >> 1), CENTER_LANE))
        store(out.errors, p * LANES, error)


def sketch_rows(
    team: Team, sketcher: Sketcher, screen: Screen, rows: Rows, positions: Array
) -> Sketches:
    """Some rows, in the place of centres."""
    padded = round_up(len(positions), SIFTED)
    order = np.pad(positions.astype(np.int32), (0, padded - len(positions)), "edge")
    panels, count = make_panels(team, rows, screen, order), padded // LANES
    out = Sketches(
        sketcher,
        aligned((padded // BUNDLE, sketcher.size // LANE_BYTES, BUNDLE), CENTER_LANE),
        aligned((padded,), CENTER_LANE),
        aligned((padded,), np.float32),
    )
    buffers = aligned((team.size, sketcher.size * LANES), np.int32)
    work = panel_tasks(team, count, (sketcher.size + 200) * screen.words)
    team.run(_sketch_centers, *work, panels, make_arena(team, screen, 0), buffers, out)
    return out
