"""The contract's rules for a hierarchy, in plain Python. It shares no code with fastlloyd."""

import math
import struct
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np
import oracle


class Sizes(NamedTuple):
    """The contract's numbers. Tests shrink them, so that small data meets every rule."""

    flat: int = 32
    branching: int = 256
    sample: int = 160
    neighbours: int = 96
    region: int = 4096


def priority(distance, weight, salt):
    state = struct.unpack("Q", struct.pack("d", distance))[0] ^ salt
    for mixer in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):
        state = state * mixer % 2**64
        state ^= state >> 32
    return math.sqrt(distance) * weight / ((state % 2**52 + 1) / 2**52)


def share_out(k, errors, sizes):
    quotas, claims = np.ones(len(errors), int), np.sqrt(errors * sizes)
    if claims.any():
        claims = np.minimum(claims, 16 * np.median(claims[claims > 0]))
    while quotas.sum() < k and (averages := claims / quotas * (quotas < sizes)).any():
        quotas[averages.argmax()] += 1
    for turn in range(k - quotas.sum()):
        quotas[turn % len(quotas)] += 1
    return quotas


def apart(a, b):
    return oracle.distances([a], [b])[0, 0]


class Rows:
    def __init__(self, X, weights, dtype, cosine):
        self.X, self.weights, self.dtype, self.cosine = X, weights, dtype, cosine

    def drawn(self, count, random):
        masses = oracle.exact(self.weights)
        return np.unique([oracle.winner(masses, u) for u in random.random_sample(count)])

    def subset(self, rows):
        return Rows(self.X[rows], self.weights[rows], self.dtype, self.cosine)

    def label(self, cells, choices, centers):
        labels = np.full(len(self.X), -1)
        for cell in np.unique(cells):
            if len(own := np.unique(choices[cell])):
                nearest = oracle.distances(self.X[cells == cell], centers[own]).argmin(axis=1)
                labels[cells == cell] = own[nearest]
        return labels

    def iterate(self, cells, choices, seeds, overshoots, reseat=None):
        """With ``reseat``, this is a level: even and odd rows take turns."""
        centers, turns = seeds.astype(self.dtype).astype(float), 2 if reseat else 1
        largest, labels = np.finfo(self.dtype).max, np.full(len(cells), -1)
        for step, overshoot in enumerate(overshoots):
            if reseat and step == 2:
                reseat(centers, self.totals(labels, len(centers)))
            taking_part = slice(step % turns, None, turns)
            labels[taking_part] = self.label(cells, choices, centers)[taking_part]
            for c in np.flatnonzero(self.totals(labels, len(centers))):
                own = self.X[labels == c], self.weights[labels == c]
                mean = oracle.mean(*own, np.float64 if self.cosine else self.dtype)
                if self.cosine and not mean.any():
                    continue
                mean = (oracle.unit(mean[None])[0] if self.cosine else mean).astype(self.dtype)
                beyond = mean + (mean.astype(float) - centers[c]) * overshoot
                centers[c] = beyond.clip(-largest, largest).astype(self.dtype)
        return centers, labels

    def totals(self, labels, k):
        return np.array([math.fsum(self.weights[labels == c]) for c in range(k)])

    def census(self, cells, centers):
        """Each row's distance, and each cell's exact error."""
        own = oracle.distances(self.X, centers)[np.arange(len(self.X)), cells]
        masses = oracle.exact(self.weights) * oracle.exact(own)
        return own, np.array([sum(masses[cells == c], Fraction()) for c in range(len(centers))])

    def by_priority(self, members, own, salt):
        ranked = sorted((-priority(own[i], self.weights[i], salt), i) for i in members)
        best = {}
        for minus, i in ranked:
            if minus < 0:
                best.setdefault(own[i], i)
        return list(best.values())


def children(parents, cells):
    return [np.flatnonzero(parents == cell) for cell in range(cells)]


def salt(random):
    return int(random.randint(2**62, dtype=np.int64))


def reseat_starved(choices, rows, dtype, centers, weights):
    """``rows`` has each centre's seed, or None."""
    for own in choices:
        ranked = sorted(own, key=lambda c: weights[c])
        for light, heavy in zip(ranked, reversed(ranked), strict=True):
            if rows[heavy] is None or 8 * weights[light] >= weights[heavy]:
                continue
            cost = weights[light] * apart(centers[light], centers[heavy])
            if 8 * cost < weights[heavy] * apart(rows[heavy], centers[heavy]):
                centers[light] = (centers[heavy] + (rows[heavy] - centers[heavy]) / 8).astype(dtype)


def grow(everything, k, random, sizes):
    depth = 1 if k <= sizes.flat else next(d for d in range(2, 99) if sizes.branching**d >= k)
    levels, above = [], everything.X[everything.drawn(1, random)]
    for level in range(1, depth + 1):
        size = max(m for m in range(1, 2 * k + 1) if m**depth <= (2 * k) ** level)
        size, rows = min(size, k), everything
        if size < k and 2 * sizes.sample * size < len(rows.X):
            rows = rows.subset(rows.drawn(sizes.sample * size, random))
        cells = np.zeros(len(rows.X), int)
        for centers, parents in levels:
            cells = rows.label(cells, children(parents, parents.max() + 1), centers)
        own, errors = rows.census(cells, above)
        counts = np.bincount(cells[rows.weights > 0], minlength=len(above))
        quotas, seeds, seed = share_out(size, errors.astype(float), counts), [], salt(random)
        for cell, quota in enumerate(quotas):
            best = rows.by_priority(np.flatnonzero(cells == cell), own, seed)
            seeds += [*rows.X[best], *[None] * quota][:quota]
        parents = np.repeat(np.arange(len(above)), quotas)
        steps, choices = [0.25, 0.75, 0.75, 0.75, 0.75, 0], children(parents, len(above))
        start = [above[p] if row is None else row for row, p in zip(seeds, parents, strict=True)]
        reseat = partial(reseat_starved, choices, seeds, rows.dtype)
        above, labels = rows.iterate(cells, choices, np.array(start), steps, reseat)
        levels.append((above, parents))
    return levels, labels


def neighbours_of(levels, m, sizes):
    centers, parents = levels[-1]
    k, lists = len(centers), []
    if far := k > sizes.region and len(levels) > 1:
        count = math.ceil(Fraction(sizes.region * len(levels[-2][0]), k))
        nearby = neighbours_of(levels[:-1], count, sizes)
    for c, distances in enumerate(oracle.distances(centers, centers)):
        region = np.flatnonzero(np.isin(parents, nearby[parents[c]])) if far else np.arange(k)
        ranked = region[np.argsort(distances[region], kind="stable")].tolist()
        lists.append((ranked + ranked[-1:] * m)[: min(m, k)])
    return lists


def ward(a, b, weight, other):
    return weight / (weight + other) * other * apart(a, b) if weight else 0.0


def find_swaps(rows, labels, centers, lists, census, trials, random):
    """(freed, heir, split, halves, net gain) for each swap."""
    (own, errors), k, seed = census, len(centers), salt(random)
    tried = sorted(c for c in sorted(range(k), key=lambda c: -errors[c])[:trials] if errors[c])
    splits = []
    for c in tried:
        members = np.flatnonzero(labels == c)
        row = rows.X[rows.by_priority(members, own, seed)[0]]
        start, part = np.array([row, 2 * centers[c] - row]), rows.subset(members)
        halves, sides = part.iterate(np.zeros(len(members), int), [[0, 1]], start, [0.25, 0])
        splits.append((ward(*halves, *part.totals(sides, 2)), c, halves))
    weights = rows.totals(labels, k)
    heirs = [lists[c][1] if lists[c][0] == c else lists[c][0] for c in range(k)]
    costs = [ward(centers[c], centers[h], weights[c], weights[h]) for c, h in enumerate(heirs)]
    waiting, used, swaps = sorted(range(k), key=lambda c: (costs[c], weights[c])), set(), []
    for gain, split, halves in sorted(splits, key=lambda trial: -trial[0]):
        if split in used:
            continue
        used.add(split)
        involved = {c: {c, heirs[c]} if weights[c] else {c} for c in waiting}
        waiting = [c for c in waiting if heirs[c] != c and not involved[c] & used]
        if not waiting or costs[waiting[0]] >= 2 * gain:
            break
        used |= involved[waiting[0]]
        swaps.append((waiting[0], heirs[waiting[0]], split, halves, gain - costs[waiting[0]]))
    return swaps


def hierarchy(X, k, seed, passes, weights=None, cosine=False, sizes=Sizes()):  # noqa: B008
    """The levels as (centres, parents), the labels, and the number of swaps."""
    dtype, random = np.float32 if X.dtype == np.float32 else np.float64, np.random.RandomState(seed)
    X = oracle.unit(X.astype(float)) if cosine else X.astype(float)
    rows = Rows(X, np.ones(len(X)) if weights is None else weights, dtype, cosine)
    levels, labels = grow(rows, k, random, sizes)
    centers, parents = levels[-1]
    lists, swaps, trials, swapped = [], [], k, 0
    limit = 0 if k == 1 else 64 if passes == "auto" else passes
    for number in range(limit):
        if number == limit:
            break
        steps = [0.75 if number % 2 == 0 and number + 1 < limit else 0]
        if number % 2:
            centers, labels = rows.iterate(labels, lists, centers, steps)
            continue
        if number:
            census = rows.census(labels, centers)
            trials = min(trials, math.ceil(k / 4))
            swaps = find_swaps(rows, labels, centers, lists, census, trials, random)
            trials, swapped = max(2 * len(swaps), 8), swapped + len(swaps)
            gain = sum(swap[-1] for swap in swaps)
            if passes == "auto" and number >= 4 and gain <= census[1].sum() / 50:
                limit = number + 2
            for freed, _, split, halves, _ in swaps:
                centers[[split, freed]], parents[freed] = halves, parents[split]
        lists = neighbours_of([*levels[:-1], (centers, parents)], sizes.neighbours, sizes)
        choices = list(lists)
        for freed, heir, split, *_ in swaps:
            choices[freed] = lists[heir]
            choices[split] = lists[split] if freed in lists[split] else [*lists[split][:-1], freed]
        centers, labels = rows.iterate(labels, choices, centers, steps)
    return [*levels[:-1], (centers, parents)], labels, swapped
