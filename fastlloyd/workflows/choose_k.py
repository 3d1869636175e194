"""Help with choosing k: several criteria side by side, and whether they agree."""

import html
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import local_source, make_team
from ..data.checks import as_count, is_sparse
from ..extras import require
from ..seeding.uniform import draw_sample
from .criteria import davies_bouldin, elbow_strengths, gap_statistic, pick_greatest
from .kmeans import kmeans
from .progress import progress_bar
from .randomness import RandomStateLike, resolve_random_state
from .result import KMeansResult

#: Structure shows if some gap beats that of one cluster by this much, and by 3 standard errors.
CLEAR_GAP = 0.05
#: Kaufman and Rousseeuw read a silhouette below this as no substantial structure.
WEAK_SILHOUETTE = 0.25
_VOTERS = ("elbow", "silhouette", "davies_bouldin", "gap", "stability")


@dataclass(repr=False, eq=False)
class KChoice:
    table: dict[str, Array]  #: a column for k and each measure; ``pandas.DataFrame`` takes it
    picks: dict[str, int | None]  #: each criterion's k
    best: int | None  #: the pick of ``score`` if given, else the commonest; None with no structure
    notes: list[str]  #: sampling, disagreement, and lack of structure
    results: dict[int, KMeansResult]

    def __repr__(self) -> str:
        columns = [
            [
                name,
                *(
                    f"{value:.5g}{'*' if self.picks.get(name) == k else ' '}"
                    for k, value in zip(self.table["k"], values, strict=True)
                ),
            ]
            for name, values in self.table.items()
        ]
        widths = [max(map(len, column)) + 1 for column in columns]
        rows = [" ".join(map(str.rjust, row, widths)) for row in zip(*columns, strict=True)]
        verdict = f"* marks each criterion's pick. Suggested k: {self.best or 'none'}."
        return "\n".join((*rows, verdict, *self.notes))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def _conclude(
    table: dict[str, Array], flat: bool, notes: list[str]
) -> tuple[dict[str, int | None], int | None]:
    ks = table["k"]
    picks: dict[str, int | None] = {
        "elbow": pick_greatest(ks, table["elbow"]),
        "silhouette": pick_greatest(ks, table["silhouette"]),
        "davies_bouldin": pick_greatest(ks, -table["davies_bouldin"]),
        "gap": pick_greatest(ks, table["gap"], within=table["gap_error"]),
        "stability": pick_greatest(ks, table["stability"], within=0.01, last=True),
        **{
            name: pick_greatest(ks, table[name])
            for name in ("ari", "nmi", "score")
            if name in table
        },
    }
    votes = Counter(pick for name in _VOTERS if (pick := picks[name]))
    if len(set(picks.values()) - {None}) > 1:
        notes.append(
            "The criteria disagree: "
            + ", ".join(f"{name} picks {k}" for name, k in picks.items() if k)
            + "."
        )
    best = votes.most_common(1)[0][0] if votes and not flat else None
    if flat:
        notes.append(
            "No cluster structure shows: any k only cuts up one cloud, so choose it by its use."
        )
    elif not (table["silhouette"] >= WEAK_SILHOUETTE).any():
        notes.append(f"The structure is weak: no silhouette reaches {WEAK_SILHOUETTE}.")
    if best == ks[-1] and len(ks) > 1:
        notes.append("The suggestion is the largest k tried: try larger ones too.")
    return picks, picks.get("score") or best


def choose_k(
    X: Any,
    ks: Iterable[int],
    *,
    labels: Any = None,
    score: Callable[[KMeansResult], float] | None = None,
    sample_size: int = 3000,
    n_repeats: int = 4,
    sample_weight: Any = None,
    metric: str = "euclidean",
    random_state: RandomStateLike = None,
    n_threads: int | None = None,
    progress: bool = False,
    **options: Any,
) -> KChoice:
    """Fit each k in ``ks``, and judge the fits by several criteria, never by lowest inertia.

    Args:
        labels: Known classes of the rows, to add the adjusted Rand index and NMI.
        score: Your downstream measure of a fit, higher being better.
        sample_size: Rows used for the silhouette and the gap statistic, and to compare fits.
        n_repeats: Refits for stability, each with a new seed and a random half of the rows.
        options: Passed to :func:`kmeans`. ``refine`` is on unless you turn it off, as a poor local
            optimum would count against its k.
    """
    metrics = require("sklearn.metrics", "sklearn")
    source = local_source(X, sample_weight, metric, make_team(n_threads))
    ks = sorted({as_count(k, "each of ks") for k in ks})
    if not ks or ks[-1] >= source.n:
        raise ValueError(f"ks must hold at least one k, each below the {source.n} rows of X")
    if labels is not None and np.shape(labels) != (source.n,):
        raise ValueError(f"labels has shape {np.shape(labels)}, but X has {source.n} rows")
    random, repeats = resolve_random_state(random_state)[0], as_count(n_repeats, "n_repeats")
    size = min(max(as_count(sample_size, "sample_size"), 3 * ks[-1]), source.n)
    if source.weighted:  # drawn in proportion to weight, the sample needs none
        chosen = source.draw_weighted(random.random_sample(size), np.empty(0, np.int64))
    else:
        chosen = draw_sample(source.n, size, random)
    if chosen is None:
        raise ValueError("every row of X is empty")
    sample = source.subset(chosen, weighted=False)
    apart = np.sqrt(
        np.hstack(
            [
                sample.table(sample.take(part))
                for part in np.array_split(np.arange(size), size // 256 + 1)
            ]
        )
    )
    options = {
        "refine": True,
        **options,
        "sample_weight": sample_weight,
        "metric": metric,
        "n_threads": n_threads,
        "_quiet": True,
    }

    def fit(rows: Any, k: int, **changes: Any) -> KMeansResult:
        return kmeans(rows, k, **{**options, **changes}, random_state=random.randint(2**31))

    results, rows = {}, []
    with progress_bar(progress, "choosing k", len(ks)) as advance:
        for k in ks:
            result = results[k] = fit(X, k)
            own = result.labels[chosen]
            half = max((result.settings["train_size"] or source.n) // 2, k)
            split = 1 < len(np.unique(own)) < size
            others = (fit(X, k, train_size=half).labels[chosen] for _ in range(repeats))
            row = {
                "k": k,
                "inertia": result.inertia,
                "silhouette": metrics.silhouette_score(apart, own, metric="precomputed")
                if split
                else math.nan,
                "davies_bouldin": davies_bouldin(source, result.centers.astype(np.float64)),
                "stability": np.mean([metrics.adjusted_rand_score(own, other) for other in others])
                if split
                else math.nan,
            }
            if labels is not None:
                row["ari"] = metrics.adjusted_rand_score(labels, result.labels)
                row["nmi"] = metrics.normalized_mutual_info_score(labels, result.labels)
            rows.append(row | ({"score": float(score(result))} if score else {}))
            advance()
    table = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    table["elbow"] = elbow_strengths(table["k"], table["inertia"])
    notes = [
        f"The silhouette, gap and stability are measured on a sample of {size:,} of the "
        f"{source.n:,} rows."
    ] * (size < source.n)
    if is_sparse(X):
        table["gap"] = table["gap_error"] = np.full(len(ks), np.nan)
        notes.append("Sparse rows have no gap statistic, which needs dense reference data.")
        return KChoice(table, *_conclude(table, False, notes), notes, results)

    def inertia(points: Array, k: int) -> float:
        return fit(points, k, sample_weight=None, metric="euclidean", train_size=None).inertia

    gaps, errors = gap_statistic(sample.take(np.arange(size)), [1, *ks], inertia, random)
    table["gap"], table["gap_error"] = gaps[1:], errors[1:]
    flat = not (gaps > gaps[0] + np.maximum(CLEAR_GAP, 3 * np.hypot(errors, errors[0]))).any()
    return KChoice(table, *_conclude(table, flat, notes), notes, results)
