"""``fastlloyd dedupe`` and ``fastlloyd sample``."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..curation.near_duplicates import check_threshold, count_probes, near_duplicates
from ..files.dataset import Dataset
from ..files.folders import DUPLICATES, SAMPLE, SIMILARITIES, find_files, in_every_format
from ..files.formats import are_tables
from ..files.output import References, write_array, write_table
from ..files.shards import STEM, shard_names, write_shards
from ..model.base import Model
from ..randomness import resolve_random_state
from .assign import Labelled, labelled
from .console import Answer, say
from .inputs import open_data
from .publish import staged
from .results import label_columns, table_file


class _Search(NamedTuple):
    representatives: Array
    similarities: Array
    probes: int | None  #: None for all
    scope: str  #: what was searched, in words

    @property
    def duplicate(self) -> Array:
        return self.representatives != np.arange(len(self.representatives))


def _search(
    data: Dataset, result: Model, args: Namespace, corpus: Dataset | None = None
) -> _Search:
    if not data.X.shape[0]:
        raise ValueError("every row has a missing value or only zeros")
    old, k = corpus.X.shape[0] if corpus else 0, len(result.centers)
    probes = count_probes(args.probes, data.X.shape, old, k)
    scope = "Every pair of rows was compared"
    if probes:
        scope = f"Rows were compared if they share one of their {probes} nearest of {k:,} clusters"
    scope += f", with the {old:,} rows of the corpus" * bool(corpus)
    scope += "; --probes all misses none." if probes else "."
    how = {"against": corpus.X if corpus else None, "n_threads": args.n_threads}
    found = near_duplicates(
        data.X, result, args.threshold, args.probes, return_similarity=True, **how
    )
    return _Search(found[0], found[1], probes, scope)


def _read_corpus(args: Namespace, model: Model, scratch: Path) -> Dataset | None:
    """As the batch is read, but for what is only about its output."""
    if not args.against:
        return None
    files, notes = find_files(args.against)
    if both := {path.resolve() for path in files} & {path.resolve() for path in args.files}:
        raise ValueError(
            f"{min(both)} is in --against too, so each of its rows would be a duplicate"
        )
    own: dict[str, Any] = {"files": files, "notes": notes}
    own |= dict.fromkeys(("keep_columns", "labels_format", "weights", "weight_column"))
    own["id_column"] = args.id_column if are_tables(files) else None
    with open_data(
        Namespace(**vars(args) | own), scratch, model, fitting=False, spherical=True
    ) as corpus:
        return corpus


def _write_verdicts(
    work: Labelled, search: _Search, corpus: Dataset | None, args: Namespace
) -> str:
    """Returns the file's name."""
    (data, result, stage), positions, n = work, search.representatives, len(search.representatives)
    in_corpus = positions >= n
    if not data.table:
        numbers = data._numbers(np.where(in_corpus, 0, positions))
        if corpus:
            theirs = corpus._numbers(positions[in_corpus] - n) - bool(corpus.table)
            numbers[in_corpus] = sum(data.file_rows) + theirs
        write_array(stage / SIMILARITIES, data._with_dropped(search.similarities, np.nan))
        write_array(stage / (name := f"{DUPLICATES}.npy"), data._with_dropped(numbers, -1))
        return name
    found: dict[str, Array | References] = {**label_columns(result), "duplicate": search.duplicate}
    found |= {"representative": References(positions, corpus), "similarity": search.similarities}
    if corpus:
        found["in_corpus"] = in_corpus
    if data.id_column:  # IDs may repeat
        found["row"] = data._numbers(np.arange(n))
        found["representative_row"] = References(positions, corpus, by_number=True)
    write_table(stage / (name := table_file(DUPLICATES, args)), data, found)
    return name


@contextmanager
def _shard_stage(args: Namespace, inputs: list[Path]) -> Iterator[Path | None]:
    """For ``--write``. The shards of an earlier run all go, or it is refused before the work."""
    if not args.write:
        yield None
        return
    if args.write.resolve() == args.out.resolve():
        raise ValueError("--write needs a folder of its own, as the shards are data")
    earlier = (path.name for path in args.write.glob(f"{STEM}-{'[0-9]' * 5}.*"))
    names = dict.fromkeys([*earlier, *shard_names(args.files, are_tables(args.files))])
    with staged(args.write, tuple(names), inputs, args.force) as stage:
        yield stage


def dedupe(args: Namespace) -> Answer:
    """Find the near duplicates, and give every row the row that stands for it."""
    check_threshold(args.threshold)
    args.write = args.out / STEM if args.write is True else args.write
    inputs = [*args.files, *find_files(args.against)[0]]
    outputs = *in_every_format(DUPLICATES), SIMILARITIES
    with labelled(args, outputs, spherical=True) as work, _shard_stage(args, inputs) as shards:
        corpus = _read_corpus(args, work.result, work.stage)
        search = _search(work.data, work.result, args, corpus)
        name = _write_verdicts(work, search, corpus, args)
        if shards:
            write_shards(shards, work.data, np.flatnonzero(~search.duplicate))
    if not shards and (args.out / STEM).exists():
        say(f"The shards in {args.out / STEM} came from an earlier run: --write replaces them")
    count, rows = int(search.duplicate.sum()), len(search.duplicate)
    summary = work.data._describe() | {
        "threshold": args.threshold,
        "probes": search.probes or "all",
        "against": corpus._describe() if corpus else None,
        "duplicates": count,
    }
    kept = f", and the {rows - count:,} kept rows in {args.write}" * bool(shards and count < rows)
    return summary, (
        f"{count:,} of {rows:,} rows ({count / rows:.1%}) are near duplicates. {search.scope} "
        f"The results are in {args.out / name}{kept}"
    )


def sample(args: Namespace) -> Answer:
    """Draw rows evenly from the clusters, if you wish without their near duplicates."""
    random, _ = resolve_random_state(args.random_state)
    if deduplicating := args.threshold is not None:
        check_threshold(args.threshold)
    with labelled(args, in_every_format(SAMPLE), deduplicating) as (data, result, stage):
        among = None
        if deduplicating:
            among = ~(search := _search(data, result, args)).duplicate
            say(search.scope)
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
