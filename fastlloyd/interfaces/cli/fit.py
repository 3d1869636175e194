"""``fastlloyd fit``."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...seeding import INITS
from ...version import __version__
from ...workflows.checkpoint import Checkpoint
from ...workflows.kmeans import kmeans
from ...workflows.minibatch import minibatch_kmeans
from ...workflows.result import KMeansResult
from .arrays import read_array
from .blocks import fingerprint, fingerprint_of_chunks
from .console import Answer, say
from .dataset import Dataset, open_dataset
from .labels import write_centers, write_labels
from .publish import CHECKPOINT, FIT_RESULTS, staged
from .report import write_report


def _start(args: Namespace, data: Dataset) -> Any:
    if args.init in INITS:
        return args.init
    if not (args.init.lower().endswith(".npy") and Path(args.init).is_file()):
        raise ValueError(
            f"--init must be one of {', '.join(INITS)}, or a .npy file, not {args.init!r}"
        )
    centers = np.array(read_array(Path(args.init)))
    return (
        data.scaling.apply(centers)
        if data.scaling and centers.shape[1] == data.X.shape[1]
        else centers
    )


def _cluster(args: Namespace, data: Dataset, resuming: bool) -> KMeansResult:
    options = {
        "init": _start(args, data),
        "n_init": args.n_init,
        "max_iter": args.max_iter,
        "random_state": args.seed,
        "metric": args.metric,
    }
    running = {
        "sample_weight": data.weights,
        "n_threads": args.threads,
        "progress": sys.stderr.isatty(),
    }
    if args.mini_batch:
        for name in ("refine", "verify", "train_size", "scheduler", "workers"):
            if getattr(args, name):
                raise ValueError(f"--mini-batch cannot be combined with --{name.replace('_', '-')}")
        if (args.tol, args.algorithm, args.empty) != (1e-4, "auto", "relocate"):
            raise ValueError("--tol, --algorithm and --empty do not apply to --mini-batch")
        if args.device != "cpu" or resuming:
            raise ValueError(
                "--mini-batch runs on the CPU, and cannot go on from a full fit's checkpoint"
            )
        return minibatch_kmeans(data.X, args.k, args.mini_batch, **options, **running)
    options |= {
        "tol": args.tol,
        "empty": args.empty,
        "train_size": args.train_size,
        "refine": args.refine,
    }

    def identity(digest: Callable[[Any], str] = fingerprint) -> dict[str, Any]:
        return options | {
            "init": args.init if args.init in INITS else fingerprint(options["init"]),
            "k": args.k,
            "data": digest(data.X),
            "weights": None if data.weights is None else digest(data.weights[:, None]),
        }

    checkpoint = Checkpoint(args.out / CHECKPOINT, identity, args.checkpoint_every)
    if resuming:
        checkpoint.load(earlier=partial(identity, fingerprint_of_chunks))
        say(
            "Resuming after "
            f"{sum(len(history) for _, history in checkpoint.runs.values())} iterations."
        )
    return kmeans(
        data.X,
        args.k,
        algorithm=args.algorithm,
        verify=args.verify,
        device=args.device,
        _checkpoint=checkpoint,
        **options,
        **running,
    )


def run(args: Namespace) -> Answer:
    """Cluster the rows, and write labels, centres, a model and a report."""
    resuming = args.resume and (args.out / CHECKPOINT).exists()
    inputs = [*args.files, Path(args.init), *([args.weights] if args.weights else [])]
    with (
        staged(args.out, (CHECKPOINT, *FIT_RESULTS), inputs, args.force or resuming) as stage,
        open_dataset(args, stage) as data,
    ):
        model = replace(
            _cluster(args, data, resuming), labels=None, columns=data.columns, scaling=data.scaling
        )
        model.save(stage / "model.npz")
        write_centers(model, stage)
        labels = write_labels(data, model, None, args, stage)
        summary = {
            "version": __version__,
            "files": list(map(str, args.files)),
            **data.describe(),
            "settings": model.settings
            | {
                "init": args.init,
                "standardize": bool(data.scaling),
                "weights": args.weight_column or (args.weights and str(args.weights)),
            },
            "inertia": model.inertia,
            "n_iter": model.n_iter,
            "converged": model.converged,
            "sizes": np.bincount(labels, minlength=args.k).tolist(),
            "stats": asdict(model.stats) | {"saved": model.stats.saved},
        }
        (stage / "settings.json").write_text(json.dumps(summary, indent=2), encoding="utf-8")
        if args.report:
            try:
                write_report(stage / "report.html", replace(model, labels=labels), data, summary)
            except ImportError as error:
                say(f"No report was written, as {error}")
    ending = "converged after" if model.converged else "stopped before converging, at"
    return summary, (
        f"{summary['rows']:,} rows in {args.k:,} clusters: inertia {model.inertia:.6g}, "
        f"{ending} {model.n_iter} {'batches' if args.mini_batch else 'iterations'}. Results "
        f"are in {args.out}"
    )
