"""Help with choosing k: several criteria side by side, and whether they agree."""

import html
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.checks import as_count, is_sparse
from ..inputs import take_in
from ..options import Metric, Options
from ..progress import progress_bar
from ..randomness import RandomStateLike
from ..results import KMeansResult
from .criteria import pick_greatest
from .metrics import Evaluator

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
    repeat: str  #: a sentence on how to get the fit of any k again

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
        return "\n".join((*rows, verdict, *self.notes, self.repeat))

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
    for k in ks[1:][np.diff(table["inertia"]) > 0]:
        notes.append(f"Inertia rises at k = {k}, so that fit is a poor one: try a larger n_init.")
    if best == ks[-1] and len(ks) > 1:
        notes.append("The suggestion is the largest k tried: try larger ones too.")
    return picks, picks.get("score") or best


def _how_to_repeat(options: Options, weighted: bool) -> str:
    """A call of ``kmeans``, with the options that differ from its defaults."""
    defaults, given = Options().settings(n_init="auto"), options.settings(n_init=options.n_init)
    changed = {name: value for name, value in given.items() if repr(value) != repr(defaults[name])}
    if all(map(np.isscalar, changed.values())):
        arguments = ["k", *(f"{name}={value!r}" for name, value in changed.items())]
    else:
        arguments = ["**choice.results[k].settings"]
    arguments += ["sample_weight=sample_weight"] * weighted
    return f"The fit of each k is results[k], or fastlloyd.kmeans(X, {', '.join(arguments)})."


def choose_k(
    X: Any,
    ks: Iterable[int],
    *,
    labels: Any = None,
    score: Callable[[KMeansResult], float] | None = None,
    sample_size: int = 3000,
    n_repeats: int = 4,
    sample_weight: Any = None,
    metric: Metric = "euclidean",
    random_state: RandomStateLike = None,
    n_threads: int | None = None,
    progress: bool = False,
    **options: Any,
) -> KChoice:
    """Fit each k in ``ks``, and judge the fits by several criteria, never by lowest inertia.

    Each fit is that of :func:`kmeans` with the same ``random_state`` and options. Nothing in a k's
    row of the table depends on which others are tried.

    Args:
        labels: Known classes of the rows, to add the adjusted Rand index and NMI.
        score: Your downstream measure of a fit, higher being better.
        sample_size: Rows used for the silhouette and the gap statistic, and to compare fits.
        n_repeats: Refits for stability, each with a new seed and a random half of the rows.
        options: Passed to :func:`kmeans`. ``refine`` is on unless you turn it off, as a poor local
            optimum would count against its k.
    """
    options = {"refine": not options.get("batch_size"), **options}
    settled = Options(**options, metric=metric, random_state=random_state, n_threads=n_threads)
    settled.refuse_conflicts("choose_k", rows=X)
    inputs = take_in(X, sample_weight, settled.standardize)
    evaluator = Evaluator(
        inputs, settled, as_count(sample_size, "sample_size"), as_count(n_repeats, "n_repeats")
    )
    ks, n = sorted({as_count(k, "each of ks") for k in ks}), evaluator.source.n
    if not ks or ks[-1] >= n:
        raise ValueError(f"ks must hold at least one k, each below the {n} rows of X")
    if labels is not None and np.shape(labels) != (n,):
        raise ValueError(f"labels has shape {np.shape(labels)}, but X has {n} rows")
    results, rows, structured = {}, [], False
    with progress_bar(progress, "choosing k", len(ks)) as advance:
        for k in ks:
            results[k] = evaluator.fit(k)
            row = evaluator.measure(k)
            if labels is not None:
                row |= evaluator.agreement(k, np.asarray(labels))
            if score:
                row["score"] = float(score(results[k]))
            rows.append(row | evaluator.shape(k))
            structured = structured or evaluator.shows_structure(k)
            advance()
    table, notes = {name: np.array([row[name] for row in rows]) for name in rows[0]}, []
    if (size := evaluator.sample_size(ks[0])) < n:
        notes.append(
            f"The silhouette, gap and stability are measured on a sample of {size:,} of the "
            f"{n:,} rows{', or of 3 k if that is more' * (evaluator.sample_size(ks[-1]) > size)}."
        )
    if sparse := is_sparse(inputs.X):
        notes.append("Sparse rows have no gap statistic, which needs dense reference data.")
    picks, best = _conclude(table, not (structured or sparse), notes)
    repeat = _how_to_repeat(evaluator.options, sample_weight is not None)
    return KChoice(table, picks, best, notes, results, repeat)
