"""The HTML report of a fit: one file, with no script and nothing to fetch."""

import base64
import io
from collections.abc import Callable, Iterable
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from ... import plots
from ...data.checks import is_remote, is_sparse
from ...extras import require
from ...workflows.result import KMeansResult
from .dataset import Dataset

MOST_CLUSTERS, MOST_COLUMNS, SAMPLE_ROWS = 50, 14, 3000
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1150px; margin: 2em auto }
body { padding: 0 1em; color: #1d2330 } .grid { display: grid; gap: 0 2em }
h2 { margin: 1.6em 0 .3em } p { margin: .3em 0; overflow-wrap: anywhere } img { width: 100% }
.grid { grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)) }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; border-bottom: 1px solid #dde; text-align: right }
th { font-size: 12px; vertical-align: bottom } .pairs th { text-align: left; font: inherit }
"""


def _picture(draw: Callable[[Any], object], description: str) -> str:
    figure = require("matplotlib.figure", "plot").Figure(figsize=(6, 4), layout="constrained")
    buffer = io.BytesIO()
    draw(figure.subplots())
    figure.savefig(buffer, format="png", dpi=130)
    image = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{image}">'


def _pairs(pairs: Iterable[tuple[str, Any]]) -> str:
    rows = (
        f"<tr><th>{escape(name)}</th><td>{escape(str(value))}</td></tr>" for name, value in pairs
    )
    return f'<table class="pairs">{"".join(rows)}</table>'


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def _shaded(value: float, offset: float) -> str:
    color, strength = "230, 110, 30" if offset > 0 else "40, 120, 220", min(abs(offset) / 3, 0.6)
    return f'<td style="background: rgba({color}, {strength:.2f})">{_number(value)}</td>'


def _profiles(model: KMeansResult, sizes: Any, sample: Any) -> str:
    """The largest clusters' centres, in the columns where clusters differ most for their spread."""
    d, shown = model.centers.shape[1], np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLUSTERS])
    mean = sizes / sizes.sum() @ model.centers
    between = np.sqrt(sizes[shown] / sizes.sum() @ np.square(model.centers[shown] - mean))
    comparable = is_sparse(sample) or model.settings["metric"] == "cosine"
    spread = (
        np.full(d, between.max())
        if comparable
        else np.maximum(sample.std(axis=0, dtype=np.float64), between)
    )
    spread[spread == 0] = 1
    columns = np.argsort(-between / spread, kind="stable")[:MOST_COLUMNS]
    names = model.columns if model.columns and len(model.columns) == d else None
    head = "".join(
        f"<th>{escape(names[j]).replace('_', '_<wbr>') if names else f'column {j}'}</th>"
        for j in columns
    )

    def row(title: Any, size: int, center: Any) -> str:
        values = model.scaling.undo(center) if model.scaling else center
        offsets = (center - mean) / spread
        cells = (_shaded(values[j], offsets[j]) for j in columns)
        return f"<tr><td>{title}</td><td>{size:,}</td>{''.join(cells)}</tr>"

    rows = [*(row(c, sizes[c], model.centers[c]) for c in shown), row("all", sizes.sum(), mean)]
    return (
        f"<p>The centres of {len(shown)} of the {len(sizes):,} clusters, in the {len(columns)} of "
        f"{d:,} columns that "
        "tell them apart best. Orange is above the overall mean, and blue below.</p>"
        f'<div class="scroll"><table><tr><th>cluster</th><th>rows</th>{head}</tr>'
        f"{''.join(rows)}</table></div>"
    )


def write_report(path: Path, model: KMeansResult, data: Dataset, summary: dict[str, Any]) -> None:
    n, stats, scaled = summary["rows"], model.stats, replace(model, scaling=None)
    sample = data.X[np.sort(np.random.default_rng(0).choice(n, min(n, SAMPLE_ROWS), replace=False))]
    sample = sample.compute() if is_remote(sample) else sample
    files = ", ".join(Path(name).name for name in summary["files"][:3])
    title = escape(f"{len(model.centers):,} clusters of {files}") + ", ..." * (
        len(summary["files"]) > 3
    )
    view = _picture(
        lambda ax: plots.pca(scaled, sample, ax), "The rows on two principal components"
    )
    ending = "Converged after" if model.converged else "Stopped, without converging, after"
    work = {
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
    settings = {name: value for name, value in summary["settings"].items() if value is not None} | {
        "fastlloyd": summary["version"]
    }
    convergence = (
        _picture(lambda ax: plots.convergence(model, ax), "Convergence")
        if model.history
        else "<p>A mini-batch fit keeps no history.</p>"
    )
    path.write_text(
        f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title><style>{_STYLE}</style></head><body><h1>{title}</h1>
<p>{n:,} rows, inertia {model.inertia:.6g}. {ending} {model.n_iter} steps.</p>
{"".join(f"<p>{escape(note)}</p>" for note in data.notes)}
<div class="grid">
<div><h2>Sizes</h2>{_picture(lambda ax: plots.sizes(model, ax), "Cluster sizes")}</div>
<div><h2>PCA view</h2>{view}</div>
</div>
<h2>Cluster profiles</h2>{_profiles(model, np.array(summary["sizes"]), sample)}
<div class="grid">
<div><h2>Convergence</h2>{convergence}</div>
<div><h2>Distances saved</h2>{_pairs(work.items())}</div>
</div>
<h2>Settings</h2>{_pairs(settings.items())}
</body></html>
""",
        encoding="utf-8",
    )
