"""Which columns of a table to cluster on. Whatever is in doubt stops the run."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Array
from ...data.checks import LARGEST
from . import cells, doubts
from .console import listed, numbered
from .profiles import Profile, find_decimal, profile_columns
from .tables import Table


@dataclass
class Plan:
    """How to turn a table's cells into rows of numbers."""

    widths: dict[str, int]  # of the columns used, in order
    weight: str | None
    dtype: Any
    spherical: bool

    def blocks(self, source: Any) -> Iterator[tuple[Array, Array]]:
        """The complete rows of a table or a file, and their weights as a column (or as none)."""
        widths = self.widths | ({self.weight: 1} if self.weight else {})
        d = sum(self.widths.values())
        for columns, numbers, decimal in source.batches(list(widths)):
            parts = zip(map(cells.unwrap, columns), widths.values(), strict=True)
            block = np.hstack([cells.to_numbers(part, decimal, width) for part, width in parts])
            complete = ~np.isnan(block).any(axis=1)
            block, numbers = block[complete], numbers[complete]
            pointless = self.spherical & ~block[:, :d].any(axis=1)
            faults = {
                f"has a value beyond ±{LARGEST:g}": (np.abs(block) > LARGEST).any(axis=1),
                "has a negative weight": (block[:, d:] < 0).any(axis=1),
                "is all zeros, so it has no direction for --cosine": pointless,
            }
            for fault, found in faults.items():
                if found.any():
                    raise ValueError(f"data row {numbers[found.argmax()]} {fault}")
            yield block[:, :d].astype(self.dtype), block[:, d:].copy()


def _choose(
    profiles: list[Profile], fitting: bool, left_out: dict[str, str], found: list[str]
) -> list[Profile]:
    """The columns to use. Adds the others to ``left_out``, and their doubts to ``found``."""
    vectors, numeric = [p for p in profiles if p.is_vector], []
    for profile in profiles:
        if not (profile.numbers or profile.words) or profile.is_flag:
            left_out[profile.name] = "true or false" if profile.is_flag else "empty"
        elif profile.numbers < profile.words:
            left_out[profile.name] = "text" if profile.stray else str(profile.kind)
            found += filter(None, [doubts.about_others(profile, bool(vectors))])
        elif fitting and profile.low == profile.high and not (profile.stray or profile.is_vector):
            left_out[profile.name] = "constant"
        elif not profile.is_vector:
            numeric.append(profile)
    suspects = {profile.name: doubts.about_numbers(profile) for profile in numeric}
    trusted = [profile for profile in numeric if not suspects[profile.name]]
    if not vectors:
        found += filter(None, suspects.values())
        return trusted
    # A pair may be a place on a map, and a list shorter than the rest of its row a side column.
    if len(vectors) > 1 or (trusted and vectors[0].width <= max(2, len(trusted))):
        others = f", and numbers in {listed(p.name for p in trusted)}" if trusted else ""
        names = listed(profile.name for profile in vectors)
        found.append(f"there are vectors in {names}{others}: choose with --columns")
        return []
    left_out |= dict.fromkeys(suspects, f"the vectors in {vectors[0].name!r} are used instead")
    return vectors


def plan_columns(table: Table, args: Namespace) -> tuple[Plan, dict[str, str], Array]:
    """The plan, why each other column is left out, and which rows are complete."""
    found, weight = [*table.doubts], [args.weight_column] if args.weight_column else []
    roles = dict.fromkeys(args.exclude, "excluded") | dict.fromkeys(weight, "the weights")
    roles |= {args.id_column: "the ID"} if args.id_column else {}
    if unknown := [name for name in (*roles, *(args.columns or ())) if name not in table.types]:
        found.append(f"no column named {listed(unknown)}; the table has {listed(table.types)}")
        raise ValueError(numbered(found))
    names = [name for name in dict.fromkeys(args.columns or table.types) if name not in roles]
    left_out = {name: roles.get(name, "not asked for") for name in table.types if name not in names}
    for file in table.files:
        if args.decimal:
            file.reading |= {"decimal": args.decimal, "thousands": True}
        elif doubt := find_decimal(file, names + weight, args.fitted):
            found.append(doubt)
    first = next(iter(table.types))
    profiles, numbers = profile_columns(table, [first, *names, *weight])
    if not len(numbers):
        raise ValueError(numbered([*found, f"{table.files[0].path} has no rows"]))
    if empty := numbers[-1] - len(numbers):
        table.notes.append(f"Empty rows skipped, but counted in row numbers: {empty:,}.")
    used = [profiles[name] for name in names]
    used = used if args.columns else _choose(used, args.fitting, left_out, found)
    needed, kept = used + [profiles[name] for name in weight], np.ones(len(numbers), np.bool_)
    for profile in needed:
        kept[np.concatenate(profile.gaps).astype(np.int64)] = False
        if len(profile.lengths) > 1:
            sizes = f"from {min(profile.lengths)} to {profile.width} values"
            found.append(f"the vectors in {profile.name!r} have {sizes}: mend or --exclude them")
        elif args.fitting and not profile.numbers:
            found.append(f"column {profile.name!r} holds no numbers")
    found += () if args.drop_missing else doubts.about_gaps(needed, numbers)
    found += () if args.keep_totals else doubts.about_totals(profiles[first], used, kept, numbers)
    found += doubts.about_scales(used) if args.standardize is None else ()
    if args.fitting and not kept.any():
        found.append("every row has a missing value: leave out the emptiest columns with --exclude")
    if not used and (len(table.types) == 1 or not found):
        hint = "; if spaces part its fields, give --delimiter ' '" * (len(table.types) == 1)
        found.append(f"none of the columns {listed(table.types)} is left with varied numbers{hint}")
    if found:
        raise ValueError(numbered(found))
    kinds = {file.types[profile.name] for file in table.files for profile in used}
    single = all(str(getattr(kind, "value_type", kind)).endswith("float") for kind in kinds)
    widths, dtype = {p.name: p.width for p in used}, np.float32 if single else np.float64
    spherical = args.metric == "cosine" and not args.standardize
    return Plan(widths, args.weight_column, dtype, spherical), left_out, kept
