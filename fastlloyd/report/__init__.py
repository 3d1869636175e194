"""The profile and the HTML report of a fit."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import plots
from ..arrays import Array, spread_rows
from ..backends import local_source, make_team
from ..data.checks import is_sparse
from ..model.archive import atomic_file
from ..model.base import Model
from ..model.members import on_host
from ..model.pairing import result_for
from ..model.silhouette import distances_apart, silhouette
from ..version import __version__
from . import page
from .cards import has_telling_columns, profile_section
from .examples import examples_section, farthest_section
from .profile import profile_rows
from .rows import Rows, rows_of

if TYPE_CHECKING:
    from ..results import KMeansResult

#: The sample behind the PCA view and the silhouette has at most so many rows, and values.
SAMPLE_ROWS, SAMPLE_VALUES = 3000, 20_000_000
#: With fewer sampled rows for each cluster, a silhouette would mostly measure the sampling.
_SILHOUETTE_ROWS = 10
_NOTE_BYTES = 2000
_IMBALANCE = "The imbalance is 1 for equal sizes, and k if one cluster has every row."


def _silhouette(result: Model, rows: Rows, sample: Array) -> float:
    if len(sample) < min(_SILHOUETTE_ROWS * len(result.centers), len(result.labels)):
        return math.nan
    sample = sample if result.outliers is None else sample[~result.outliers[sample]]
    X = result._prepare(on_host(rows.X[sample]))
    source = local_source(X, None, result.metric, make_team(None))
    return silhouette(distances_apart(source), result.labels[sample])


def _summary(result: Model, rows: Rows, sample: Array) -> str:
    sizes, legend = result.sizes, _IMBALANCE
    facts = {
        "rows": f"{sizes.sum():,}",
        "rows a cluster": f"{sizes.min():,} to {sizes.max():,}",
        "imbalance": f"{result.imbalance:.2f}",
        "inertia": f"{result.inertia:.6g}",
    }
    if not math.isnan(score := _silhouette(result, rows, sample)):
        facts["silhouette"] = f"{score:.2f}"
        sampled = f", on {len(sample):,} rows," * (len(sample) < len(result.labels))
        legend += f" The silhouette{sampled} is near 1 if clusters lie apart, and 0 if they touch."
    if result.outliers is not None:
        facts["outliers"] = f"{np.count_nonzero(result.outliers):,}"
    if rows.dropped:
        facts["dropped for a missing value"] = f"{rows.dropped:,}"
    notes = "".join(page.note(page.text(note, _NOTE_BYTES)) for note in rows.notes)
    reading = page.folded("How the data was read", notes) if notes else ""
    return page.facts(facts.items()) + page.note(legend) + reading


def _work(result: "KMeansResult") -> dict[str, str]:
    stats = result.stats
    return {
        "algorithm": stats.algorithm,
        "distances of plain Lloyd": f"{stats.lloyd_distances:,}",
        **{
            f"{kind.replace('center', 'centre')} distances": f"{count:,}"
            for kind, count in vars(stats.distances).items()
            if count
        },
        "saved": f"{stats.saved:.1%}" if stats.saved > 0 else "none",
        "distances in seeding": f"{stats.seeding_distances.total:,}",
        **{f"seconds {phase}": f"{seconds:.3g}" for phase, seconds in stats.seconds.items()},
    }


def how_it_went(result: "KMeansResult") -> str:
    ending = "Converged after" if result.converged else "Stopped, without converging, after"
    settings = {
        name: value if isinstance(value, str | int | float) else "given"
        for name, value in result.settings.items()
        if value is not None
    }
    convergence = page.note(f"{ending} {result.n_iter} steps.")
    if result.history:
        convergence += page.picture(lambda ax: plots.convergence(result, ax), "Convergence")
    return page.side_by_side(
        page.section("Convergence", convergence),
        page.section("Distances saved", page.pairs(_work(result).items())),
    ) + page.section("Settings", page.pairs((settings | {"fastlloyd": __version__}).items()))


def write_report(path: Path, result: Model, X: Any, show: Any, ending: str) -> None:
    rows = rows_of(X, result)
    result = result_for(result, rows.X)
    (k, d), labels = result.centers.shape, result.labels
    sample = spread_rows(len(labels), min(SAMPLE_ROWS, max(100, SAMPLE_VALUES // d)))
    sampled, colors = on_host(rows.X[sample]), plots.cluster_colors(k)
    examples = examples_section(result, rows, show, colors)
    profile, cards = None, ""
    if has_telling_columns(rows.columns, d):
        profile = profile_rows(result, rows)
        cards = profile_section(
            profile, sampled.toarray() if is_sparse(sampled) else sampled, colors
        )
    sizes = page.picture(lambda ax: plots.sizes(result, ax), "Cluster sizes")
    view = page.picture(
        lambda ax: plots.pca(result, sampled, ax, labels=labels[sample]),
        "The rows on two principal components",
    )
    summary, pictures = _summary(result, rows, sample), page.side_by_side(sizes, view)
    farthest = farthest_section(result, rows, show, colors, profile)
    if profile:
        sections = [summary, pictures, cards, farthest, examples]
    else:  # embeddings, whose clusters are known only by their examples: the topics
        sections = [examples, summary, pictures, farthest]
    title = f"{k:,} cluster{'s' * (k > 1)}" + f" of {page.text(rows.source)}" * bool(rows.source)
    html = page.document(title, *sections, ending)
    with atomic_file(path) as file:
        file.write(html.encode())
