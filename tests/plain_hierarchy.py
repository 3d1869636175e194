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
    stretches: tuple = (2, 12), (12, 96)
    hubs: tuple = 64, 16


def by_weight(weights, errors):
    return np.sqrt(np.clip(weights / (math.fsum(weights) / len(weights)), 1 / 4, 4))


def spreads_of(weights, errors):
    return np.array([e / w if w else 0.0 for w, e in zip(weights, errors, strict=True)])


def by_tightness(weights, errors):
    usual = np.median(spreads := spreads_of(weights, errors))
    return usual / np.clip(spreads, usual / 4, usual * 4) if usual else equally(weights, errors)


def equally(weights, errors):
    return np.ones(len(weights))


HEATS = [4, 3.5, 3, 2.5, 2, 1]
#: Each round's optimism, the fewest rounds, the emphasis, and the heats of the passes after them.
COOLING = {
    "labels": ([], 0, equally, [5, 3.5, 2]),
    "lloyd": ([1.2, 1], 2, by_weight, HEATS),
    "stuck": ([1], 1, equally, HEATS),
    "refining": ([2, 1.5, 1.2, *[1] * 13], 3, equally, HEATS),
}
#: The share tried, the parts for a mean error, the partners, the optimism, and the worthwhile gain.
BRISK, CAREFUL = (0.25, 1 / 8, 1, 2, 0.02), (1, 1, 12, 1, 0.008)


def mix(state):
    for mixer in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):
        state = state * mixer % 2**64
        state ^= state >> 32
    return state


def fingerprint(row):
    words = struct.unpack(f"{len(row)}Q", (row + 0.0).tobytes())
    terms = ((word ^ word >> 32) * (mix(j + 1) | 1) for j, word in enumerate(words))
    return sum(terms) % 2**64 >> 32


def priority(number, distance, weight, salt):
    return math.sqrt(distance) * weight / ((mix(int(number) ^ salt) % 2**52 + 1) / 2**52)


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


def hartigan_costs(distances, weight, own, totals, heat):
    """What one row would add to each cluster."""
    others = totals - weight * (np.arange(len(totals)) == own)
    pulls = weight / np.maximum(others, 16 * weight) if weight else 0 * others
    costs = distances / (1 + pulls)
    costs[own] = distances[own] * (1 + heat * pulls[own])
    return costs


class Rows:
    def __init__(self, X, weights, dtype, cosine):
        self.X, self.weights, self.dtype, self.cosine = X, weights, dtype, cosine
        self.fingerprints = np.array([fingerprint(row) for row in X])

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
        """With ``reseat``, this is a level: even and odd fingerprints take turns."""
        centers, turns = seeds.astype(self.dtype).astype(float), 2 if reseat else 1
        labels = np.full(len(cells), -1)
        for step, overshoot in enumerate(overshoots):
            if reseat and step == 2:
                reseat(centers, self.totals(labels, len(centers)))
            taking_part = self.fingerprints % turns == step % turns
            labels[taking_part] = self.label(cells, choices, centers)[taking_part]
            self.update(centers, labels, overshoot)
        if not overshoots[-1]:
            self.restore_lengths(centers)
        return centers, labels

    def update(self, centers, labels, overshoot):
        largest = np.finfo(self.dtype).max
        for c in np.flatnonzero(self.totals(labels, len(centers))):
            own = self.X[labels == c], self.weights[labels == c]
            mean = oracle.mean(*own, np.float64 if self.cosine else self.dtype)
            if self.cosine and not mean.any():
                continue
            mean = (oracle.unit(mean[None])[0] if self.cosine else mean).astype(self.dtype)
            beyond = mean + (mean.astype(float) - centers[c]) * overshoot
            centers[c] = beyond.clip(-largest, largest).astype(self.dtype)

    def take_turns(self, labels, choices, centers, heat):
        """One of Hartigan's passes, in place. Returns whether each centre moved."""
        moved = np.zeros(len(centers), bool)
        for parity in (0, 1):
            table, totals = oracle.distances(self.X, centers), self.totals(labels, len(centers))
            for i in np.flatnonzero(self.fingerprints % 2 == parity):
                own, listed = labels[i], sorted(choices[labels[i]])
                costs = hartigan_costs(table[i], self.weights[i], own, totals, heat)
                labels[i] = min(listed, key=costs.__getitem__, default=own)
            before = centers.copy()
            self.update(centers, labels, 0)
            moved |= [apart(*pair) > 0 for pair in zip(before, centers, strict=True)]
            self.restore_lengths(centers)
        return moved

    def restore_lengths(self, centers):
        for c, center in enumerate(centers if self.cosine else []):
            if center.any() and abs(apart(center, 0 * center) - 1) > 2**-22:
                centers[c] = oracle.unit(center[None])[0].astype(self.dtype)

    def totals(self, labels, k):
        return np.array([math.fsum(self.weights[labels == c]) for c in range(k)])

    def census(self, cells, centers):
        """Each row's distance, and each cell's error."""
        own = oracle.distances(self.X, centers)[np.arange(len(self.X)), cells]
        masses = oracle.exact(self.weights) * oracle.exact(own)
        return own, np.array([float(sum(masses[cells == c])) for c in range(len(centers))])

    def by_priority(self, members, own, salt):
        ranked = sorted((-priority(i, own[i], self.weights[i], salt), i) for i in members)
        best = {}
        for minus, i in ranked:
            if minus < 0:
                best.setdefault((own[i], self.fingerprints[i]), i)
        return list(best.values())

    def draw(self, labels, own, quotas, random):
        """For each cluster, up to its quota of rows."""
        seed, members = salt(random), children(labels, len(quotas))
        return [self.by_priority(members[c], own, seed)[:q] for c, q in enumerate(quotas)]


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
        quotas, seeds = share_out(size, errors, counts), []
        for best, quota in zip(rows.draw(cells, own, quotas, random), quotas, strict=True):
            seeds += [*rows.X[best], *[None] * quota][:quota]
        parents = np.repeat(np.arange(len(above)), quotas)
        steps, choices = [0.25, 0.75, 0.75, 0.75, 0.75, 0], children(parents, len(above))
        start = [above[p] if row is None else row for row, p in zip(seeds, parents, strict=True)]
        reseat = partial(reseat_starved, choices, seeds, rows.dtype)
        above, labels = rows.iterate(cells, choices, np.array(start), steps, reseat)
        levels.append((above, parents))
    return levels, labels


def regions_of(levels, sizes):
    """For each centre, those among which it seeks its neighbours."""
    k, parents = len(levels[-1][0]), levels[-1][1]
    if k <= sizes.region or len(levels) == 1:
        return [np.arange(k)] * k
    count = math.ceil(Fraction(sizes.region * len(levels[-2][0]), k))
    nearby = neighbours_of(levels[:-1], count, sizes)
    return [np.flatnonzero(np.isin(parents, nearby[parent])) for parent in parents]


def neighbours_of(levels, m, sizes):
    table, lists = oracle.distances(levels[-1][0], levels[-1][0]), []
    for distances, region in zip(table, regions_of(levels, sizes), strict=True):
        ranked = region[np.argsort(distances[region], kind="stable")].tolist()
        lists.append((ranked + ranked[-1:] * m)[: min(m, len(table))])
    return lists


def ward(a, b, weight, other):
    return weight / (weight + other) * other * apart(a, b) if weight else 0.0


def try_splits(rows, labels, centers, own, quotas, random, steps):
    """(gain, cluster, the part's centre and the heaviest part's) for each part."""
    splits = []
    for c, drawn in enumerate(rows.draw(labels, own, quotas, random)):
        if not drawn:
            continue
        start = np.array([*rows.X[drawn], 2 * centers[c] - rows.X[drawn[-1]]])
        members, choices = rows.subset(labels == c), [range(len(start))]
        parts, sides = members.iterate(0 * labels[labels == c], choices, start, steps)
        totals = members.totals(sides, len(start))
        for part in np.delete(np.arange(len(start)), heaviest := totals.argmax()):
            pair = [part, heaviest]
            splits.append((ward(*parts[pair], *totals[pair]), c, parts[pair]))
    return splits


def find_splits(rows, labels, centers, census, trials, each, random, steps=(0.25, 0)):
    (own, errors, emphasis), k = census, len(centers)
    worst = sorted(range(k), key=lambda c: -errors[c] * emphasis[c])[:trials]
    tried = [int(c in worst) for c in range(k)]
    splits = try_splits(rows, labels, centers, own, tried, random, steps)
    quotas = [0] * k
    for gain, c, _ in splits:
        count = min(int(errors[c] / max(2 * gain, math.fsum(errors) / k / each)), 256)
        quotas[c] = count if count > 1 else 0
    further = try_splits(rows, labels, centers, own, quotas, random, steps) if any(quotas) else []
    return [split for split in splits if not quotas[split[1]]] + further


def others_of(c, listed, count):
    return (listed[1:] if listed[0] == c else listed[:-1])[:count]


def find_merges(centers, weights, lists, partners):
    heirs, costs = [], []
    for c, listed in enumerate(lists):
        others = others_of(c, listed, partners)
        merges = [math.inf if h == c else ward(*centers[[c, h]], *weights[[c, h]]) for h in others]
        heirs.append(others[np.argmin(merges)])
        costs.append(min(merges))
    return heirs, costs


def find_swaps(weights, heirs, costs, splits, optimism, emphasis):
    """(freed, heir, split, halves, net gain) for each swap."""
    costs, splits = costs * emphasis, [(g * emphasis[c], c, halves) for g, c, halves in splits]
    k, tried = len(weights), [split[1] for split in splits]
    waiting, swaps = sorted(range(k), key=lambda c: (costs[c], weights[c])), []
    freed, inheriting, cut = set(), set(), set()
    for gain, split, halves in sorted(splits, key=lambda trial: -trial[0]):
        if split in freed or (split in inheriting and tried.count(split) == 1):
            continue
        cut.add(split)
        unfit = freed | {c for c in cut if tried.count(c) == 1}
        waiting = [c for c in waiting if c not in freed | inheriting | cut]
        able = [c for c in waiting if not (weights[c] and heirs[c] in unfit)]
        if not able or costs[c := able[0]] >= optimism * gain:
            break
        freed.add(c)
        inheriting |= {heirs[c]} if weights[c] else set()
        swaps.append((c, heirs[c], split, halves, gain - costs[c]))
    return swaps


def move_heirs(rows, centers, weights, swaps):
    for freed, heir, *_ in swaps:
        if weights[freed]:
            weights[heir] += weights[freed]
            centers[heir] += (centers[freed] - centers[heir]) * (weights[freed] / weights[heir])
            centers[heir] = centers[heir].astype(rows.dtype)
    rows.restore_lengths(centers)


def are_stuck(centers, lists, errors, splits, sizes):
    if not (tried := math.fsum(errors[c] for c in {split[1] for split in splits})):
        return False
    lone = np.mean(errors * len(errors) <= math.fsum(errors) / 1024)
    coarseness = math.fsum(split[0] for split in splits) / tried + lone
    table = np.take_along_axis(oracle.distances(centers, centers), np.array(lists), axis=1)
    medians = [None, *np.median(table, axis=0)]
    level = (medians[far] < (1 + 2.5 * coarseness) * medians[near] for near, far in sizes.stretches)
    return lone > 0.5 or any(level)


def fill_empty(rows, labels, centers, parents, random):
    k = before = len(centers)
    while 0 < len(empty := np.flatnonzero(rows.totals(labels, k) == 0).tolist()) < before:
        (own, errors), before, quotas = rows.census(labels, centers), len(empty), [0] * k
        worst = sorted(np.flatnonzero(errors), key=lambda c: -errors[c])
        for turn in range(before if worst else 0):
            quotas[worst[turn % len(worst)]] += 1
        choices = [[c] for c in range(k)]
        for donor, drawn in enumerate(rows.draw(labels, own, quotas, random)):
            for row in drawn:
                choices[donor].append(moved := empty.pop(0))
                centers[moved], parents[moved] = rows.X[row], parents[donor]
        if len(empty) < before:
            centers[:], labels = rows.iterate(labels, choices, centers, [0])
    return labels


def reseed(rows, labels, levels, random, sizes):
    centers, parents = levels[-1]
    labels = fill_empty(rows, labels, centers, parents, random)
    own = rows.census(labels, centers)[0]
    for c, drawn in enumerate(rows.draw(labels, own, [1] * len(centers), random)):
        centers[c] = rows.X[drawn[0]] if drawn else centers[c]
    centers[:], labels = rows.iterate(labels, regions_of(levels, sizes), centers, [0])
    return labels


def make_swaps(levels, swaps, sizes):
    """The new lists of neighbours, and the choices in the next pass."""
    centers, parents = levels[-1]
    for freed, _, split, halves, _ in swaps:
        centers[[freed, split]], parents[freed] = halves, parents[split]
    lists = neighbours_of(levels, sizes.neighbours, sizes)
    choices = list(lists)
    for freed, heir, split, *_ in swaps:
        choices[freed], choices[split] = lists[heir], [*choices[split], freed]
    return lists, choices


def removal_costs(rows, labels, centers, lists, errors):
    others = [others_of(c, listed, 48) for c, listed in enumerate(lists)]
    masses = oracle.exact(rows.weights) * oracle.exact(
        rows.census(rows.label(labels, others, centers), centers)[0]
    )
    return [float(sum(masses[labels == c])) - error for c, error in enumerate(errors)]


def cool(rows, labels, levels, lists, random, sizes, effort):
    """In place. Returns the number of swaps."""
    centers, k, swapped = levels[-1][0], len(levels[-1][0]), 0
    (optimisms, fewest, emphasise, heats), moved = COOLING[effort], [True] * k
    for number, optimism in enumerate(optimisms, 1):
        census, weights = rows.census(labels, centers), rows.totals(labels, k)
        census += (emphasise(weights, census[1]),)
        heirs, wards = find_merges(centers, weights, lists, 12)
        removals = removal_costs(rows, labels, centers, lists, census[1])
        costs = np.minimum(wards, removals)
        splits = find_splits(rows, labels, centers, census, k, 1 / 8, random, (0.25, 0.75, 0))
        swaps = find_swaps(weights, heirs, costs, splits, optimism, census[2])
        merged = [swap for swap in swaps if wards[swap[0]] < removals[swap[0]]]
        move_heirs(rows, centers, weights, merged)
        (lists, choices), swapped = make_swaps(levels, swaps, sizes), swapped + len(swaps)
        centers[:], labels[:] = rows.iterate(labels, choices, centers, [0])
        moved = rows.take_turns(labels, lists, centers, 6)
        gain = math.fsum(swap[-1] for swap in swaps)
        if number >= fewest and gain <= 0.001 * math.fsum(census[1]):
            break
    for number, heat in enumerate(heats):
        if number == 3:
            lists = neighbours_of(levels, sizes.neighbours, sizes)
        choices = [listed if awake else [] for listed, awake in zip(lists, moved, strict=True)]
        moved = rows.take_turns(labels, choices, centers, heat)
    return swapped


def stretch(rows, labels, centers):
    spreads = spreads_of(rows.totals(labels, len(centers)), rows.census(labels, centers)[1])
    middle = np.median(centers, axis=0)
    looseness = np.zeros(len(centers))
    for c in np.flatnonzero(spreads):
        looseness[c] = spreads[c] / max(apart(centers[c], middle), spreads[c] / 8)
    factors, largest = np.sqrt(1 + looseness / 2), np.finfo(rows.dtype).max
    for c, most in enumerate(np.sqrt(looseness) / 2):
        share = min(max(factors[c] / np.median(factors) - 1, -most), most)
        moved = centers[c] + (centers[c] - middle) * share
        centers[c] = moved.clip(-largest, largest).astype(rows.dtype)


def rows_of(X, weights, cosine):
    dtype = np.float32 if X.dtype in ("f4", "f2", "u1", "i1") else np.float64
    X = oracle.unit(X.astype(float)) if cosine else X.astype(float)
    return Rows(X, np.ones(len(X)) if weights is None else weights, dtype, cosine)


class Outcome(NamedTuple):
    levels: list  # of (centres, parents)
    labels: np.ndarray
    swaps: int
    reseeded: bool


def hierarchy(X, k, seed, passes, weights=None, cosine=False, sizes=Sizes(), aim="index"):  # noqa: B008
    rows, random = rows_of(X, weights, cosine), np.random.RandomState(seed)
    levels, labels = grow(rows, k, random, sizes)
    centers, parents = levels[-1]
    lists, swaps, trials, swapped, careful, inertias = [], [], k, 0, False, []
    limit = 0 if k == 1 else 64 if passes == "auto" else passes
    for number in range(limit):
        if number == limit:
            break
        steps = [0.75 if number % 2 == 0 and number + 1 < limit else 0]
        if number % 2:
            centers[:], labels = rows.iterate(labels, lists, centers, steps)
            continue
        if number:
            share, each, partners, optimism, worthwhile = CAREFUL if careful else BRISK
            (own, errors), count = rows.census(labels, centers), min(trials, math.ceil(share * k))
            totals = rows.totals(labels, k)
            emphasis = (by_tightness if aim == "index" else equally)(totals, errors)
            splits = find_splits(
                rows, labels, centers, (own, errors, emphasis), count, each, random
            )
            may = passes == "auto" and k > sizes.neighbours and not careful and trials >= k / 4
            if may and are_stuck(centers, lists, errors, splits, sizes):
                labels = reseed(rows, labels, levels, random, sizes)
                swaps, trials, careful, inertias = [], k, True, []
            else:
                merges = find_merges(centers, totals, lists, partners)
                swaps = find_swaps(totals, *merges, splits, optimism, emphasis)
                if careful:
                    move_heirs(rows, centers, totals, swaps)
                trials, swapped = max(2 * len(swaps), 8), swapped + len(swaps)
                inertias.append(math.fsum(errors))
                gain = math.fsum(swap[-1] for swap in swaps)
                stalled = len(inertias) > 2 and inertias[-1] >= inertias[-3]
                if (
                    passes == "auto"
                    and number >= (2 if aim in COOLING else 4)
                    and (gain <= worthwhile * inertias[-1] or stalled)
                ):
                    limit = number + 2
        lists, choices = make_swaps(levels, swaps, sizes)
        centers[:], labels = rows.iterate(labels, choices, centers, steps)
    if aim in COOLING:
        effort = "stuck" if careful and aim == "lloyd" else aim
        cool(rows, labels, levels, lists, random, sizes, effort)
    labels = fill_empty(rows, labels, centers, parents, random)
    if aim == "index" and limit and not cosine and np.all(np.array(centers.shape) >= sizes.hubs):
        stretch(rows, labels, centers)
    return Outcome(levels, labels, swapped, careful)


def refined(X, centers, labels, seed, weights, cosine, sizes):
    """The swaps of ``refine=True``, from a finished run."""
    rows, random, k = rows_of(X, weights, cosine), np.random.RandomState(seed), len(centers)
    centers, labels = rows.iterate(labels, [[c] for c in range(k)], centers, [0])
    levels = [(centers, parents := np.zeros(k, int))]
    lists = neighbours_of(levels, sizes.neighbours, sizes)
    swapped = cool(rows, labels, levels, lists, random, sizes, "refining")
    return Outcome(levels, fill_empty(rows, labels, centers, parents, random), swapped, False)
