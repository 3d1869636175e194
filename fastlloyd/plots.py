"""Plots of models. Each draws on the given matplotlib axes, or on new ones, and returns them."""

import colorsys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import ceil_div, spread_rows
from .backends import local_source, make_team
from .data.checks import as_centers
from .data.containers import UnsupportedError
from .extras import require
from .model.base import require_model

if TYPE_CHECKING:
    from .selection.choose_k import KChoice

_CRITERIA = {
    "inertia": "inertia (elbow marked)",
    "silhouette": "silhouette (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
    "gap": "gap statistic (higher is better)",
    "stability": "stability, ARI (higher is better)",
    "ari": "ARI against known labels",
    "nmi": "NMI against known labels",
    "score": "your score",
}
#: With more clusters, a plot does not name each.
_FEW_CLUSTERS = 40
#: Steps of the golden angle keep each new hue far from all those before it.
_HUE_STEP = 0.381966
_LIGHTNESSES, _SATURATION = (0.45, 0.68, 0.32), 0.65


def cluster_colors(k: int) -> list[str]:
    """The colour of each cluster, in every plot and throughout the report."""
    matplotlib = require("matplotlib", "plot")
    colors = [*matplotlib.colormaps["tab10"].colors[:k]]
    for cluster in range(len(colors), k):
        lightness = _LIGHTNESSES[cluster % len(_LIGHTNESSES)]
        colors.append(colorsys.hls_to_rgb(cluster * _HUE_STEP % 1, lightness, _SATURATION))
    return list(map(matplotlib.colors.to_hex, colors))


def _axes(ax: Any) -> Any:
    return (
        ax or require("matplotlib.pyplot", "plot").subplots(figsize=(6, 4), layout="constrained")[1]
    )


def _whole_numbers(ax: Any) -> None:
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def criteria(choice: "KChoice") -> Any:
    """Each criterion of :func:`choose_k` against k, with its pick. Returns an array of axes."""
    names = [
        name for name in _CRITERIA if name in choice.table and np.isfinite(choice.table[name]).any()
    ]
    rows = ceil_div(len(names), 3)
    axes = (
        require("matplotlib.pyplot", "plot")
        .subplots(rows, 3, figsize=(11, 3 * rows), layout="constrained")[1]
        .ravel()
    )
    for ax, name in zip(axes, names, strict=False):
        errors = choice.table["gap_error"] if name == "gap" else None
        ax.errorbar(choice.table["k"], choice.table[name], errors, marker="o", markersize=3)
        if pick := choice.picks["elbow" if name == "inertia" else name]:
            ax.axvline(pick, color="tab:red", linestyle="--", linewidth=1, label=f"k = {pick}")
            ax.legend()
        ax.set(title=_CRITERIA[name], xlabel="k")
        _whole_numbers(ax)
    if choice.table["inertia"].all():
        axes[0].set_yscale("log")
    for ax in axes[len(names) :]:
        ax.set_visible(False)
    return axes[: len(names)]


def sizes(result: Any, ax: Any = None) -> Any:
    """The rows in each cluster: by number for a few clusters, and by rank for many."""
    model = require_model(result, "result")
    if model.labels is None:  # an estimator's are those of its last batch or fit
        model = replace(model, labels=getattr(result, "labels_", None))
    counts, k, ax = model.sizes, len(model.centers), _axes(ax)
    if k <= _FEW_CLUSTERS:
        ax.bar(range(k), counts, color=cluster_colors(k))
    else:
        ax.stairs(np.sort(counts)[::-1], fill=True, color="slategrey")
    ax.set(
        title="Cluster sizes",
        xlabel="cluster" if k <= _FEW_CLUSTERS else "clusters, largest first",
        ylabel="rows",
    )
    _whole_numbers(ax)
    return ax


def convergence(result: Any, ax: Any = None) -> Any:
    """The rows that moved in each iteration, and the inertia if it was tracked."""
    if (history := getattr(require_model(result, "result"), "history", None)) is None:
        raise UnsupportedError("only a result of kmeans, or a KMeans, has a history to plot")
    ax, steps = _axes(ax), [step.iteration for step in history]
    ax.plot(steps, [step.moved for step in history], marker="o", markersize=3)
    ax.set_yscale("symlog", linthresh=1)
    ax.set(title="Convergence", xlabel="iteration", ylim=(0, None))
    ax.set_ylabel("rows that moved", color="tab:blue")
    _whole_numbers(ax)
    if history and history[0].inertia is not None:
        twin = ax.twinx()
        twin.plot(steps, [step.inertia for step in history], color="tab:orange")
        twin.set_ylabel("inertia", color="tab:orange")
    return ax


def pca(result: Any, X: Any, ax: Any = None, sample_size: int = 3000, *, labels: Any = None) -> Any:
    """A sample of the rows of ``X`` on its first two principal components, coloured by cluster.

    The rows are given to their nearest centres, unless they come with ``labels``.
    """
    result, ax = require_model(result, "result"), _axes(ax)
    source = local_source(result._prepare(X), None, result.metric, make_team(None))
    centers = as_centers(result.centers, "result.centers", source.d)
    size = min(sample_size, source.n, max(100, 20_000_000 // source.d))
    sample = source.subset(positions := spread_rows(source.n, size))
    labels = sample.label(centers) if labels is None else np.asarray(labels)[positions]
    rows = sample.take(np.arange(size))
    mean = rows.mean(axis=0)
    rows -= mean
    _, spreads, axes = np.linalg.svd(rows, full_matrices=False)
    axes = np.pad(axes, ((0, 1), (0, 0)))[:2].T
    shares = np.append(spreads**2 / max((spreads**2).sum(), 1e-300), 0)
    points, centers = rows @ axes, (centers - mean) @ axes
    colors = np.array(cluster_colors(len(centers)))
    ax.scatter(*points.T, c=colors[labels], s=6, linewidths=0, rasterized=True)
    if len(centers) <= _FEW_CLUSTERS:
        for number, center in enumerate(centers):
            ax.annotate(
                str(number),
                center,
                ha="center",
                va="center",
                fontsize=8,
                bbox={"boxstyle": "circle,pad=0.2", "fc": "white", "alpha": 0.8},
            )
    ax.set(
        title=f"{size:,} rows, by cluster",
        xlabel=f"component 1 ({shares[0]:.0%} of the variance)",
        ylabel=f"component 2 ({shares[1]:.0%})",
    )
    return ax
