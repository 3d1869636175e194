"""``fastlloyd dedupe`` and ``fastlloyd sample``."""

from argparse import Namespace

import numpy as np

from ..arrays import Array
from ..curation.near_duplicates import check_threshold, near_duplicates
from ..files.dataset import Dataset
from ..files.folders import DUPLICATES, SAMPLE, in_every_format
from ..files.output import References, write_array, write_table
from ..model.base import Model
from ..randomness import resolve_random_state
from .assign import labelled
from .console import Answer
from .results import label_columns, table_file


def _representatives(data: Dataset, result: Model, args: Namespace) -> Array:
    if not data.X.shape[0]:
        raise ValueError("every row has a missing value or only zeros")
    return near_duplicates(data.X, result, args.threshold, n_threads=args.n_threads)


def dedupe(args: Namespace) -> Answer:
    """Find each cluster's near duplicates, and give every row the row that stands for it."""
    check_threshold(args.threshold)
    with labelled(args, in_every_format(DUPLICATES), spherical=True) as (data, result, stage):
        representatives = _representatives(data, result, args)
        duplicate = representatives != np.arange(len(representatives))
        if data.table:
            found: dict[str, Array | References]
            found = {"duplicate": duplicate, "representative": References(representatives)}
            if data.id_column:  # IDs may repeat
                numbers = data._numbers(np.arange(len(representatives)))
                found |= {"row": numbers, "representative_row": numbers[representatives]}
            name = table_file(DUPLICATES, args)
            write_table(stage / name, data, {**label_columns(result), **found})
        else:
            numbers = data._with_dropped(data._numbers(representatives), -1)
            write_array(stage / (name := f"{DUPLICATES}.npy"), numbers)
    count, rows = int(duplicate.sum()), len(duplicate)
    summary = {**data._describe(), "threshold": args.threshold, "duplicates": count}
    return summary, (
        f"{count:,} of {rows:,} rows ({count / rows:.1%}) are near duplicates. "
        f"The results are in {args.out / name}"
    )


def sample(args: Namespace) -> Answer:
    """Draw rows evenly from the clusters, if you wish without their near duplicates."""
    random, _ = resolve_random_state(args.random_state)
    if deduplicating := args.threshold is not None:
        check_threshold(args.threshold)
    with labelled(args, in_every_format(SAMPLE), deduplicating) as (data, result, stage):
        among = None
        if deduplicating:
            among = _representatives(data, result, args) == np.arange(data.X.shape[0])
        rows = result.sample(args.n_rows, random_state=random, among=among)
        if data.table:
            name = table_file(SAMPLE, args)
            write_table(stage / name, data, label_columns(result), rows)
        else:
            write_array(stage / (name := f"{SAMPLE}.npy"), data._numbers(rows))
    sizes = np.bincount(result.labels[rows], minlength=len(result.centers))
    summary = {**data._describe(), "sampled": len(rows), "sizes": sizes.tolist()}
    return summary, (
        f"{len(rows):,} of {summary['rows']:,} rows, from {np.count_nonzero(sizes):,} clusters and "
        f"at most {sizes.max():,} from each. The sample is in {args.out / name}"
    )
