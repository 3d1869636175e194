"""``fastlloyd fit``."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..data.containers import UnsupportedError
from ..files.arrays import read_matrix
from ..files.dataset import Dataset
from ..files.folders import CHECKPOINT, CURATED, FIT_RESULTS
from ..files.wording import listed
from ..fit.kmeans import fit, warn_of_empty_clusters
from ..fit.refine import fresh_starts
from ..loading import load_model
from ..model.base import Model
from ..options import INITS, Options
from ..thresholds.answer import UNASKED_VALUES
from .console import Answer, say
from .flags import options_of
from .inputs import files_read, inputs_of, open_data
from .publish import staged
from .results import model_file, write_results
from .resuming import open_checkpoint


def _start_file(init: str | None) -> Path | None:
    if init is None or init in INITS:
        return None
    if not model_file(Path(init)).is_file():
        raise ValueError(
            f"--init must be one of {', '.join(INITS)}, a .npy file, a model or the folder of a "
            f"fit, not {init!r}"
        )
    return model_file(Path(init))


def _inherit(args: Namespace, model: Model) -> None:
    """Where no flag says otherwise, a fit that starts from a model measures rows as that does."""
    args.metric = args.metric or model.metric
    args.standardize = bool(model.scaling) if args.standardize is None else args.standardize


def _read_start(path: Path, model: Model | None, data: Dataset) -> Array:
    """Centres in the units of the input, and in the order of its columns."""
    centers = model.centers if model else np.array(read_matrix(path))
    if centers.shape[1] != data.X.shape[1]:
        raise ValueError(f"{path} has {centers.shape[1]} columns, but the data {data.X.shape[1]}")
    try:
        return model._as_start(data.columns) if model else centers
    except ValueError as error:
        raise ValueError(f"{path}: {error}: name the same ones in --columns") from None


def _searches_unasked(options: Options, data: Dataset) -> bool:
    """One start often misses the best clusters of a small table, and a search costs it little.

    Whoever picks a start, or cuts the iterations short, wants the run that follows from that.
    """
    (n, d), k = data.X.shape, options.n_clusters
    picked = options.given_centers or options.init != "auto" or options.max_iter < Options.max_iter
    small = fresh_starts(n, k) > 0 and n * d <= UNASKED_VALUES
    return small and not (picked or options.batch_size)


def _check_limits(options: Options, data: Dataset) -> None:
    """With weights, a limit that no cluster could pass was meant for their sum."""
    if data.weights is None or not (options.size_min or options.size_max):
        return
    for flag, limit in (("--size-min", options.size_min), ("--size-max", options.size_max)):
        if (least := min(limit) if isinstance(limit, list) else limit or 0) > data.X.shape[0]:
            raise ValueError(
                f"{flag} counts rows, not weight, and {least:,} is more than all "
                f"{data.X.shape[0]:,} of them: use {flag.replace('size', 'weight')} for weight"
            )
    say("The size limits count rows, not weight.")


def run(args: Namespace) -> Answer:
    """Cluster the rows, and write labels, centres, a model and a report."""
    start = _start_file(args.init)
    if model := load_model(start) if start and start.suffix.lower() != ".npy" else None:
        _inherit(args, model)
    options = options_of(args)
    resuming = args.resume and (args.out / CHECKPOINT).exists()
    if options.batch_size and (args.scheduler or args.workers or resuming):
        raise UnsupportedError(
            "--mini-batch cannot be combined with --scheduler, --workers or --resume"
        )
    sources = [*files_read(args), *filter(None, [start])]
    with (
        staged(args.out, (CHECKPOINT, *FIT_RESULTS), sources, args.force or resuming) as stage,
        open_data(args, stage, model) as data,
    ):
        _check_limits(options, data)
        options = replace(options, init=_read_start(start, model, data)) if start else options
        if args.refine is None:
            options = replace(options, refine=_searches_unasked(options, data))
        inputs = inputs_of(data, args, stage)
        checkpoint, options = open_checkpoint(args, inputs, options, resuming)
        result = fit(inputs, options, checkpoint)
        warn_of_empty_clusters(result)
        summary = write_results(result, data, inputs.scaling, args, stage)
    if stale := [name for name in CURATED if (args.out / name).exists()]:
        say(f"{listed(stale)} in {args.out} came from an earlier model")
    left_out = f" ({count:,} outliers)" if (count := summary["outliers"]) else ""
    ending = "converged after" if result.converged else "stopped before converging, at"
    steps = f"{result.n_iter} {'batches' if options.batch_size else 'iterations'}"
    return summary, (
        f"{summary['rows']:,} rows{left_out} in {options.n_clusters:,} clusters: inertia "
        f"{result.inertia:.6g}, {ending} {steps}. Results are in {args.out}"
    )
