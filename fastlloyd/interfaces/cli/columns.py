"""Which columns of a table to cluster on. Whatever is in doubt stops the run."""

import re
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Array
from ...data.checks import LARGEST
from . import cells
from .console import listed
from .profiles import Profile, find_decimal, profile_columns
from .tables import Table

#: One unscaled column with this share of the variance would decide the clusters alone.
DOMINANT_SHARE = 0.9
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])u?id([\W_]|$)|^(row|index|idx|key|no\.?|nr\.?|#)$)|[a-z]I[dD]$"
    r"|^Unnamed: 0$|^unnamed1$|^__index_level_\d+__$"
)
_TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum|average):?\s*")
_LIKE_TOTALS = "so it looks like totals rather than data: remove it, or give --keep-totals"


@dataclass
class Plan:
    """How to turn a table's cells into rows of numbers."""

    widths: dict[str, int]  # of the columns used, in order
    weight: str | None
    dtype: Any
    spherical: bool

    def blocks(self, table: Table) -> Iterator[tuple[Array, Array]]:
        """The complete rows, and their weights as a column (or as none)."""
        widths = self.widths | ({self.weight: 1} if self.weight else {})
        d = sum(self.widths.values())
        for batch in table.batches(list(widths)):
            block = np.hstack(
                [
                    cells.to_numbers(column, batch.decimal, width)
                    for column, width in zip(batch.columns, widths.values(), strict=True)
                ]
            )
            complete = ~np.isnan(block).any(axis=1)
            block, numbers = block[complete], batch.numbers[complete]
            faults = {
                f"has a value beyond ±{LARGEST:g}": (np.abs(block) > LARGEST).any(axis=1),
                "has a negative weight": (block[:, d:] < 0).any(axis=1),
                "is all zeros, so it has no direction for --cosine": self.spherical
                & ~block[:, :d].any(axis=1),
            }
            for fault, found in faults.items():
                if found.any():
                    raise ValueError(f"data row {numbers[found.argmax()]} {fault}")
            yield block[:, :d].astype(self.dtype), block[:, d:].copy()


def _why_not(profile: Profile) -> str | None:
    if not profile.filled:
        return "empty"
    if 2 * profile.numbers >= profile.filled:
        return (
            "constant"
            if profile.low == profile.high and not profile.is_vector and not profile.stray
            else None
        )
    amounts = profile.numbers + profile.with_units
    if profile.stray and amounts and 2 * amounts >= profile.filled - profile.dashes:
        raise ValueError(
            f"column {profile.name!r} has numbers in a form that cannot be read, such as "
            f"{profile.stray[1][:40]!r}: save plain numbers, or leave it out with --exclude"
        )
    return "text" if cells.is_text(profile.kind) else str(profile.kind)


def _looks_like_id(profile: Profile) -> bool:
    """Whole numbers named like an ID, or all different and counted, sorted or of one length."""
    if profile.whole and _ID_NAME.search(profile.name):
        return True
    if not profile.values or profile.numbers < 5:
        return False
    values = np.concatenate(profile.values)
    n = profile.numbers
    span = profile.high - profile.low + 1
    codes = profile.low >= 1e5 and len(f"{profile.low:.0f}") == len(f"{profile.high:.0f}")
    telling = span == n or (n >= 30 and (codes or span <= 20 * n or (np.diff(values) > 0).all()))
    return bool(telling and len(np.unique(values)) == n)


def _choose(
    profiles: list[Profile], left_out: dict[str, str], keep_constant: bool
) -> list[Profile]:
    vectors = [profile.name for profile in profiles if profile.is_vector and profile.filled]
    if len(vectors) > 1:
        raise ValueError(f"the columns {listed(vectors)} all hold vectors: choose with --columns")
    for profile in profiles:
        name = profile.name
        if vectors and name not in vectors:
            left_out[name] = f"the vectors in {vectors[0]!r} are used instead"
        elif (reason := _why_not(profile)) and not (keep_constant and reason == "constant"):
            left_out[name] = reason
        elif _looks_like_id(profile):
            raise ValueError(
                f"column {name!r} looks like a row ID: give --id-column {name!r}, "
                "leave it out with "
                "--exclude, or name it in --columns to cluster on it"
            )
    return [profile for profile in profiles if profile.name not in left_out]


def _complete_rows(needed: list[Profile], numbers: Array, dropping: bool) -> Array:
    kept = np.ones(needed[0].rows, np.bool_)
    for profile in needed:
        if not profile.numbers:
            raise ValueError(f"column {profile.name!r} holds no numbers")
        gaps = np.concatenate(profile.gaps)
        kept[gaps] = False
        if len(gaps) and not dropping:
            row, what = (
                (profile.stray[0], f"{profile.stray[1][:40]!r}, which is not a number,")
                if profile.stray
                else (gaps[0], "a missing value")
            )
            raise ValueError(
                f"column {profile.name!r} has {what} in data row {numbers[row]} (rows "
                "without a number "
                f"there: {len(gaps):,}): --drop-missing leaves such rows unlabelled"
            )
    if not kept.any():
        raise ValueError(
            "every row has a missing value: leave out the emptiest columns with --exclude"
        )
    return kept


def _refuse_sums(used: list[Profile], kept: Array, numbers: Array) -> None:
    """Stop if, in half of the columns, the last number is the sum of the others."""
    rows = []
    for profile in used:
        row, value = profile.last_number
        others = profile.mean * profile.numbers - value
        if profile.numbers > 5 and kept[row] and abs(value - others) < 1e-3 * abs(value):
            rows += [] if profile.is_vector else [row]
    if 2 * len(rows) >= len(used):
        raise ValueError(f"data row {numbers[rows[0]]} adds up the rows above it, {_LIKE_TOTALS}")


def _refuse_dominance(used: list[Profile]) -> None:
    variances = {
        profile.name: profile.scatter / profile.numbers for profile in used if not profile.is_vector
    }
    for name, variance in variances.items():
        if len(variances) > 1 and variance > DOMINANT_SHARE * (whole := sum(variances.values())):
            raise ValueError(
                f"column {name!r} has {variance / whole:.1%} of the variance, so it "
                "alone would decide "
                "the clusters: give --standardize, or --no-standardize if that is what you want"
            )


def plan_columns(table: Table, args: Namespace) -> tuple[Plan, dict[str, str], Array]:
    """The plan, why each other column is left out, and which rows are complete."""
    roles = dict.fromkeys(args.exclude, "excluded")
    roles |= {
        name: role
        for name, role in ((args.id_column, "the ID"), (args.weight_column, "the weights"))
        if name
    }
    if unknown := [name for name in (*roles, *(args.columns or ())) if name not in table.types]:
        raise ValueError(f"no column named {listed(unknown)}; the table has {listed(table.types)}")
    names = [name for name in dict.fromkeys(args.columns or table.types) if name not in roles]
    left_out = {name: roles.get(name, "not asked for") for name in table.types if name not in names}
    weight = [args.weight_column] if args.weight_column else []
    for file in table.files:
        file.decimal = args.decimal or find_decimal(table, file, names + weight)
    profiles, numbers = profile_columns(
        table, list(dict.fromkeys([next(iter(table.types)), *names, *weight]))
    )
    first = next(iter(profiles.values()))
    if not first.rows:
        raise ValueError(f"{table.files[0].path} has no rows")
    if isinstance(first.last, str) and _TOTAL.fullmatch(first.last) and not args.keep_totals:
        raise ValueError(f"the last row is labelled {first.last!r}, {_LIKE_TOTALS}")
    if empty := numbers[-1] - len(numbers):
        table.notes.append(f"Empty rows skipped, but counted in row numbers: {empty:,}.")
    used = [profiles[name] for name in names]
    used = used if args.columns else _choose(used, left_out, args.keep_constant)
    if not used:
        raise ValueError(
            f"no column left holds numbers that vary; the table has {listed(table.types)}"
            + "; if spaces part its fields, give --delimiter ' '" * (len(table.types) == 1)
        )
    kept = _complete_rows(used + [profiles[name] for name in weight], numbers, args.drop_missing)
    if not args.keep_totals:
        _refuse_sums(used, kept, numbers)
    if args.standardize is None:
        _refuse_dominance(used)
    kinds = {
        str(getattr(kind, "value_type", kind))
        for file in table.files
        for kind in (file.types[p.name] for p in used)
    }
    dtype = np.float32 if kinds == {"float"} else np.float64
    return (
        Plan(
            {profile.name: profile.width for profile in used},
            args.weight_column,
            dtype,
            args.metric == "cosine" and not args.standardize,
        ),
        left_out,
        kept,
    )
