"""The distances that each algorithm saves, and how near the screen comes to the CPU's peak."""

import numpy as np
from numba import njit

import fastlloyd
from fastlloyd.kernels.exact.rows import view_rows
from fastlloyd.kernels.runtime.threads import Team
from fastlloyd.kernels.screening.coding import CodedCenters
from fastlloyd.kernels.screening.panels import make_arena, make_panels, open_panel, workspace
from fastlloyd.kernels.screening.screen import make_screen
from fastlloyd.kernels.screening.sweep import list_every_center, score
from fastlloyd.kernels.simd.target import BYTE_DOT, LANES, SHORT_SUMS
from fastlloyd.search.screening import int16_blocks_if_they_pay

from .datasets import CLUSTERS, common_start, load
from .timing import fixed, row, take_turns

PRUNING = ["hamerly", "yinyang", "elkan", "cohort"]


def _fit(X, k, algorithm, **options):
    return fastlloyd.kmeans(X, algorithm=algorithm, **fixed(common_start(X, k)), **options)


def savings():
    """The share of Lloyd's distances computed, by algorithm: against k, d and the iteration."""
    X, ks, ds = load("sift")[:100_000], [16, 64, 256, 1024, 4096], [2, 4, 8, 16, 32, 64, 128]
    turned = np.float32((X - X.mean(axis=0)) @ np.linalg.eigh(np.cov(X.T))[1][:, ::-1])
    return {
        "k (128 columns)": {a: (ks, [1 - _fit(X, k, a).stats.saved for k in ks]) for a in PRUNING},
        "principal components kept (k = 1,024)": {
            a: (
                own := ds[:3] if a == "boxes" else ds,
                [1 - _fit(turned[:, :d].copy(), 1024, a).stats.saved for d in own],
            )
            for a in [*PRUNING, "boxes"]
        },
        "iteration (128 columns, k = 1,024)": {
            a: (
                range(1, 26),
                [step.distances.total / len(X) / 1024 for step in _fit(X, 1024, a).history],
            )
            for a in PRUNING
        },
    }


def algorithms():
    """Seconds and distances saved for each algorithm, all checked to give the same bits."""
    names = ["lloyd", *PRUNING, "boxes"]
    row("data", *names)
    for name, k in CLUSTERS.items():
        X = load(name)
        options = fixed(common_start(X, k))
        runs = take_turns(
            {
                a: lambda a=a, X=X, options=options: fastlloyd.kmeans(X, algorithm=a, **options)
                for a in names
                if a != "boxes" or X.shape[1] <= 8
            },
            2,
        )
        assert (
            len(
                {
                    (fit.centers.tobytes(), fit.labels.tobytes(), fit.inertia)
                    for _, fit in runs.values()
                }
            )
            == 1
        )
        row(
            name,
            *(f"{seconds:.3g} s, {max(fit.stats.saved, 0):.0%}" for seconds, fit in runs.values()),
        )


@njit
def _spin(panels, table, arena, repeats):
    work, k = workspace(arena, 0), len(table.exact)
    list_every_center(work, k)
    panel = open_panel(panels, 0, work)
    for _ in range(repeats):
        score(panels.screen, table, panel, work.listed, k, work.scores, work.errors, work)


def peak():
    """One thread's operations a second, as a share of the bare tile's on data in the L1 cache."""
    team, points, repeats = Team(1), np.random.default_rng(0).normal(size=(LANES, 768)), 200_000
    screen = make_screen(np.zeros(768), 10.0, integer=bool(BYTE_DOT))
    if SHORT_SUMS:
        screen = int16_blocks_if_they_pay(screen, points)
    args = (
        make_panels(team, view_rows(points), screen, stored=True),
        CodedCenters(team, screen, 8).update(points[:8]),
        make_arena(team, screen, 8),
    )
    row("data", "tile alone, G operations/s", "lloyd", "cohort")
    for name in ("sift", "text", "fashion"):
        X, k = load(name), CLUSTERS[name]
        fits = {a: lambda a=a, X=X, k=k: _fit(X, k, a, n_threads=1) for a in ("lloyd", "cohort")}
        runs = take_turns({"tile": lambda: _spin(*args, repeats), **fits}, 2)
        top = 2 * 768 * 8 * LANES * repeats / runs.pop("tile")[0]
        row(
            name,
            top / 1e9,
            *(
                f"{2 * X.shape[1] * fit.stats.distances.screened / seconds / top:.0%}"
                for seconds, fit in runs.values()
            ),
        )
