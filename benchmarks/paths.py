"""What each costly path gains: the same call with it, and with it switched off."""

from functools import partial
from unittest import mock

import numpy as np

import fastlloyd
from fastlloyd.constraints.flow import hubs
from fastlloyd.constraints.transport import approach
from fastlloyd.data.dense import DenseData
from fastlloyd.fit import refine
from fastlloyd.hierarchical import build
from fastlloyd.kernels.screening.screen import NO_COLUMNS
from fastlloyd.search import screening, sketching

from .datasets import common_start, load
from .timing import row, take_turns

NEVER = 1 << 62


def _iterations(X, k, count=10):
    return partial(fastlloyd.kmeans, X, k, init=common_start(X, k), max_iter=count, tol=0)


def _fit(X, k, **options):
    return partial(fastlloyd.kmeans, X, k, random_state=0, **options)


def _cases():
    """A path, the data that it is for, a call, and the names and values that switch it off."""
    sift, text = load("sift"), load("text")
    noisy = sift[:50_000] + np.random.default_rng(0).random((50_000, 128), np.float32)
    wide, apart = noisy.copy(), noisy + np.float32(np.arange(50_000) % 3 * 3000)[:, None]
    wide[:, 0] *= 100
    no_sketches = sketching, {"FEWEST_CENTERS": NEVER}
    no_mirrors = {"_MIRRORED_PAIRS": NEVER}
    no_wide = no_mirrors | {"wide_columns": lambda *_: NO_COLUMNS}
    uncooled = {"cool": lambda *args: args[3][0], "FEWEST_BEFORE_COOLING": build.FEWEST_PASSES}
    unmerged = DenseData, {"merge_duplicates": lambda _: None}
    yield "sketches", "sift, k = 16,384", _iterations(sift, 16_384, 5), *no_sketches
    yield "byte codes", "text", _iterations(text, 1024), screening, {"INTEGER_ROWS": NEVER}
    yield "wide columns", "sift, one column x 100", _iterations(wide, 1024), screening, no_wide
    yield "mirrors", "sift in three far groups", _iterations(apart, 1024), screening, no_mirrors
    yield "merging copies", "pixels", _iterations(load("pixels"), 256), *unmerged
    yield "Hartigan's passes and their swaps", "sift", _fit(sift, 1024), build, uncooled
    refining = _fit(text[:30_000], 256, refine=True)
    breathing = refine, {"SWAP_CLUSTERS": NEVER}
    yield "swaps in place of breathing", "30,000 of text", refining, *breathing
    yield from _under_limits()


def _under_limits():
    random = np.random.default_rng(0)
    cities = _fit(random.permutation(load("cities"))[:50_000], 500, size_max=105, max_iter=0)
    yield "the auction", "50,000 cities", cities, approach, {"_AUCTION_VALUES": 0}
    yield "samples", "50,000 cities", cities, approach, {"_BIDDERS_EACH": NEVER}
    X = random.normal(size=(50_000, 32))
    zeros = _fit(X * (np.arange(len(X)) % 5 > 0)[:, None], 500, size_max=110, max_iter=5)
    yield "hubs", "50,000 x 32, 20% zeros", zeros, hubs, {"CLUSTERS_FILLED": len(X)}
    X[:2500] *= 10
    blob = _fit(X, 100, size_min=500, max_iter=15)
    yield "prices that follow", "50,000 x 32, one blob", blob, approach, {"_WORTH_FOLLOWING": NEVER}


def paths():
    row("path", "data", "seconds", "without it", "gain", "inertia against that without it")
    for path, data, call, owner, values in _cases():
        without = mock.patch.multiple(owner, **values)(lambda call=call: call())
        (on, fit), (off, other) = take_turns({"on": call, "off": without}, rounds=2).values()
        row(path, data, on, off, f"{off / on:.1f}x", f"{fit.inertia / other.inertia - 1:+.2%}")
