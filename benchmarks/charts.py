"""The charts in docs/figures."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

FOLDER = Path(__file__).parents[1] / "docs/figures"


def _save(figure, name):
    FOLDER.mkdir(exist_ok=True)
    figure.savefig(FOLDER / name, dpi=110)


def draw_race(results):
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    ax, runners = figure.subplots(), list(max(results.values(), key=len))
    for place, (runner, color) in enumerate(
        zip(runners, ("#d9541e", "#9aa5b1", "#52606d", "#7fb3d5"), strict=False)
    ):
        seconds = [times.get(runner, np.nan) for times in results.values()]
        bars = ax.bar(
            np.arange(len(results)) + 0.21 * place - 0.3, seconds, 0.2, label=runner, color=color
        )
        ax.bar_label(
            bars, ["" if np.isnan(value) else f"{value:.2f}" for value in seconds], fontsize=7
        )
    ratios = [min(peers) / ours for ours, *peers in map(dict.values, results.values())]
    ax.set_xticks(
        range(len(results)),
        [
            f"{name}\n{ratio:.1f}× the fastest peer"
            for name, ratio in zip(results, ratios, strict=True)
        ],
        fontsize=8,
    )
    ax.set(yscale="log", ylabel="seconds (log scale)", title="25 iterations and the final labels")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    _save(figure, "race.png")


def draw_savings(panels):
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    axes = figure.subplots(1, 3, sharey=True)
    for ax, (title, lines) in zip(axes, panels.items(), strict=True):
        for name, (x, shares) in lines.items():
            ax.semilogy(x, shares, marker="o", markersize=3, label=name)
        ax.set_xlabel(title)
    for ax in axes[:2]:
        ax.set_xscale("log", base=2)
    axes[0].set_ylabel("share of Lloyd's distances")
    axes[1].legend()
    _save(figure, "savings.png")


def draw_large(results):
    figure = Figure(figsize=(10, 6), layout="constrained")
    axes = figure.subplots(2, len(results), sharex="col")
    styles = {
        "`": ("#d9541e", "fastlloyd"),
        "S": ("#2a78b5", "SuperKMeans"),
        "f": ("#52606d", "faiss"),
        "e": ("#3a9d5d", "faiss's e-means"),
    }
    for (name, runs), (top, bottom) in zip(results.items(), axes.T, strict=True):
        peer = runs["SuperKMeans"][1]
        for initial, (color, library) in styles.items():
            own = {title.strip("`"): run for title, run in runs.items() if title[0] == initial}
            seconds, inertias, recalls = np.transpose(list(own.values()))
            excess = 100 * (inertias / peer - 1)
            top.plot(seconds, excess, "o:", color=color, label=library)
            bottom.plot(seconds, recalls, "o:", color=color)
            for turn, (title, *point) in enumerate(zip(own, seconds, excess, strict=True)):
                ours = library == "fastlloyd"  # their line falls to the right, which is free
                offset, side = ((6, 2), "left") if ours else ((0, (7, -13)[turn % 2]), "center")
                top.annotate(title, point, offset, textcoords="offset points", fontsize=7, ha=side)
        top.set(title=name, xscale="log", ylabel="inertia against SuperKMeans's, %")
        top.margins(0.15)
        bottom.set(xlabel="seconds (log scale)", ylabel="recall, scanning 0.3% of the rows")
        bottom.xaxis.set_major_formatter("{x:g}")
        bottom.xaxis.set_minor_formatter("")
        bottom.set_xlim(left=0.3)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    _save(figure, "large.png")
