"""The files that a fit leaves in its folder."""

import json
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...version import __version__
from ...workflows.result import MODEL_FILE, KMeansResult
from .console import say
from .dataset import Dataset
from .labels import write_centers, write_labels
from .report import write_report


def model_file(path: Path) -> Path:
    return path / MODEL_FILE if path.is_dir() else path


def write_results(
    result: KMeansResult, data: Dataset, args: Namespace, stage: Path
) -> dict[str, Any]:
    """Returns the summary that ``settings.json`` holds."""
    settings = result.settings | {"standardize": data.scaling is not None}
    origin: dict[str, Any] = {
        "columns": data.columns,
        "scaling": data.scaling,
        "reading": data.reading,
    }
    model = replace(result, labels=None, settings=settings, **origin)
    model.save(stage / MODEL_FILE)
    write_centers(model, stage)
    labels = write_labels(data, model, None, args, stage)
    named = {
        "init": settings["init"] if isinstance(settings["init"], str) else args.init,
        "weights": args.weight_column or (args.weights and str(args.weights)),
    }
    summary = {
        "version": __version__,
        "files": list(map(str, args.files)),
        **data.describe(),
        "settings": settings | named,
        "inertia": model.inertia,
        "n_iter": model.n_iter,
        "converged": model.converged,
        "sizes": np.bincount(labels, minlength=len(model.centers)).tolist(),
        "stats": asdict(model.stats) | {"saved": model.stats.saved},
    }
    (stage / "settings.json").write_text(json.dumps(summary, indent=2), encoding="utf-8")
    if args.report:
        try:
            write_report(stage / "report.html", replace(model, labels=labels), data, summary)
        except ImportError as error:
            say(f"No report was written, as {error}")
    return summary
