"""Which columns of a table to cluster on. Whatever is in doubt stops the run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.checks import LARGEST
from . import cells, doubts
from .column_stats import Profile, find_decimal, profile_columns
from .reading import Reading
from .tables import File, TableFiles
from .wording import listed, numbered

_ONLY_KEPT = "only copied to the output"


@dataclass
class Plan:
    """How to turn a table's cells into rows of numbers."""

    widths: dict[str, int]  # of the columns used, in order
    weight: str | None
    dtype: Any
    spherical: bool
    drop_missing: bool

    def _values(self, file: File) -> Iterator[tuple[Array, Array, Array]]:
        """Runs of rows, with any weights as a last column; their numbers; and which to keep."""
        widths = self.widths | ({self.weight: 1} if self.weight else {})
        for columns, numbers, decimal in file.batches(list(widths)):
            parts = zip(map(cells.unwrap, columns), widths.values(), strict=True)
            block = np.hstack([cells.to_numbers(part, decimal, width) for part, width in parts])
            kept = ~np.isnan(block).any(axis=1)
            if self.spherical and self.drop_missing:
                kept &= block[:, : self.width].any(axis=1)
            yield block, numbers, kept

    @property
    def width(self) -> int:
        return sum(self.widths.values())

    def kept(self, table: TableFiles) -> Array:
        return np.concatenate([kept for file in table.files for *_, kept in self._values(file)])

    def blocks(self, file: File) -> Iterator[tuple[Array, Array]]:
        """The rows that are kept, and their weights as a column (or as none)."""
        for block, numbers, kept in self._values(file):
            block, numbers = block[kept], numbers[kept]
            rows, weights = block[:, : self.width], block[:, self.width :]
            zeros = self.spherical & ~rows.any(axis=1)
            faults = {
                f"has a value beyond ±{LARGEST:g}": (np.abs(block) > LARGEST).any(axis=1),
                "has a negative weight": (weights < 0).any(axis=1),
                "is all zeros, so it has no direction: --drop-missing leaves it unlabelled": zeros,
            }
            for fault, found in faults.items():
                if found.any():
                    raise ValueError(f"in {file.path}, data row {numbers[found.argmax()]} {fault}")
            yield rows.astype(self.dtype), weights.copy()


def _choose(
    profiles: list[Profile],
    table: TableFiles,
    reading: Reading,
    left_out: dict[str, str],
    found: list[str],
) -> list[Profile]:
    """The columns to use. Adds the others to ``left_out``, and their doubts to ``found``.

    Keeping a column for the output leaves it in use, but settles any doubt about it.
    """
    vectors, numeric = [p for p in profiles if p.is_vector], []
    for profile in profiles:
        if not (profile.numbers or profile.words) or profile.is_flag:
            left_out[profile.name] = "true or false" if profile.is_flag else "empty"
        elif profile.numbers < profile.words:
            left_out[profile.name] = "text" if profile.stray else str(profile.kind)
            if profile.name not in reading.keep_columns:
                found += filter(None, [doubts.about_others(profile, bool(vectors))])
        elif reading.fitting and profile.is_constant:
            left_out[profile.name] = "constant"
        elif not profile.is_vector:
            numeric.append(profile)
    suspects = {profile.name: doubts.about_numbers(profile) for profile in numeric}
    trusted = [profile for profile in numeric if not suspects[profile.name]]
    if not vectors:
        for name, doubt in suspects.items():
            if doubt and name in reading.keep_columns:
                left_out[name] = _ONLY_KEPT
            elif doubt and table.lacking(name):  # such as the index that pandas saves at times
                left_out[name] = "in only some files"
            elif doubt:
                found.append(doubt)
        return trusted
    # A pair may be a place on a map, and a list shorter than the rest of its row a side column.
    if len(vectors) > 1 or (trusted and vectors[0].width <= max(2, len(trusted))):
        others = f", and numbers in {listed(p.name for p in trusted)}" if trusted else ""
        names = listed(profile.name for profile in vectors)
        found.append(f"there are vectors in {names}{others}: choose with --columns")
        return []
    left_out |= dict.fromkeys(suspects, f"the vectors in {vectors[0].name!r} are used instead")
    return vectors


def _about_shards(table: TableFiles, needed: list[str], carried: Sequence[str]) -> Iterator[str]:
    """Every file must have the columns that are needed, and the output one type for each."""
    absent: dict[Path, list[str]] = {}
    for name in needed:
        if lacking := table.lacking(name):
            absent.setdefault(lacking[0], []).append(name)
    for path, names in absent.items():
        other = next(file.path for file in table.filled if names[0] in file.types)
        yield (
            f"{other} and {path} differ in the columns {listed(names)}, which the second lacks: "
            "leave out that file, or --exclude them"
        )
    for name in carried:
        try:
            table.joint_type(name)
        except ValueError as error:
            yield str(error)


def _candidates(table: TableFiles, reading: Reading) -> tuple[list[str], dict[str, str]]:
    """The columns that the flags leave to cluster on, and why each other one is left out."""
    roles = {file.row_names: "the rows' names" for file in table.filled if file.row_names}
    roles |= dict.fromkeys(reading.exclude, "excluded")
    roles |= {reading.weight_column: "the weights"} if reading.weight_column else {}
    roles |= {reading.id_column: "the ID"} if reading.id_column else {}
    asked = dict.fromkeys([*roles, *reading.columns, *reading.include, *reading.keep_columns])
    if unknown := [name for name in asked if name not in table.types]:
        problem = f"no column named {listed(unknown)}; the table has {listed(table.types)}"
        raise ValueError(numbered([*table.doubts, problem]))
    for name in roles.keys() & reading.include:
        raise ValueError(f"--include names the column {name!r}, which is {roles[name]}")
    wanted = dict.fromkeys([*(reading.columns or table.types), *reading.include])
    names = [name for name in wanted if name not in roles]
    reasons = dict.fromkeys(reading.keep_columns, _ONLY_KEPT) | roles
    return names, {n: reasons.get(n, "not asked for") for n in table.types if n not in names}


def _plan(table: TableFiles, reading: Reading, used: list[Profile]) -> Plan:
    kinds = {kind for p in used for kind in table.kinds(p.name) if not cells.is_blank(kind)}
    single = all(str(getattr(kind, "value_type", kind)).endswith("float") for kind in kinds)
    widths, dtype = {p.name: p.width for p in used}, np.float32 if single else np.float64
    return Plan(widths, reading.weight_column, dtype, reading.spherical, reading.drop_missing)


def plan_columns(table: TableFiles, reading: Reading) -> tuple[Plan, dict[str, str], Array]:
    """The plan, why each other column is left out, and which rows are complete."""
    found, weight = [*table.doubts], [reading.weight_column] if reading.weight_column else []
    if not len(numbers := table.numbers()):
        raise ValueError(numbered([*found, f"{table.files[0].path} has no rows"]))
    if empty := numbers[-1] - len(numbers):
        table.notes.append(f"Empty rows skipped, but counted in row numbers: {empty:,}.")
    names, left_out = _candidates(table, reading)
    for file in table.filled:
        if reading.decimal:
            file.reading |= {"decimal": reading.decimal, "thousands": True}
        elif doubt := find_decimal(file, names + weight, reading.fitted):
            found.append(doubt)
    first = next(iter(table.types))
    profiles = profile_columns(table, [first, *names, *weight])
    if not reading.columns:
        undecided = [profiles[name] for name in names if name not in reading.include]
        chosen = {p.name for p in _choose(undecided, table, reading, left_out, found)}
        names = [name for name in names if name in chosen or name in reading.include]
    used, ids = [profiles[name] for name in names], [*filter(None, [reading.id_column])]
    needed, kept = used + [profiles[name] for name in weight], np.ones(len(numbers), np.bool_)
    for profile in needed:
        kept[np.concatenate(profile.gaps).astype(np.int64)] = False
        if len(profile.lengths) > 1:
            sizes = f"from {min(profile.lengths)} to {profile.width} values"
            found.append(f"the vectors in {profile.name!r} have {sizes}: mend or --exclude them")
        elif reading.fitting and not profile.numbers:
            found.append(f"column {profile.name!r} holds no numbers")
    found += _about_shards(table, names + weight + ids, [*ids, *reading.keep_columns])
    found += () if reading.drop_missing else doubts.about_gaps(needed, table)
    found += () if reading.keep_totals else doubts.about_totals(profiles[first], used, kept, table)
    found += doubts.about_scales(used) if reading.doubt_scales else ()
    if reading.fitting and not kept.any():
        found.append("every row has a missing value: leave out the emptiest columns with --exclude")
    if not used and (len(table.types) == 1 or not found):
        hint = "; if spaces part its fields, give --delimiter ' '" * (len(table.types) == 1)
        found.append(f"none of the columns {listed(table.types)} is left with varied numbers{hint}")
    if found:
        raise ValueError(numbered(found))
    plan = _plan(table, reading, used)
    if reading.spherical and reading.drop_missing and all(profile.has_zeros for profile in used):
        kept = plan.kept(table)
    return plan, left_out, kept
