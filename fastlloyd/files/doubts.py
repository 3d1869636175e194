"""What a table leaves in doubt. Each doubt is a sentence that names the flag that settles it."""

import re
from collections.abc import Iterator

import numpy as np

from ..arrays import Array
from . import cells
from .column_stats import Profile
from .tables import TableFiles
from .wording import listed

#: One unscaled column with this share of the variance would decide the clusters alone.
DOMINANT_SHARE = 0.9
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])u?id([\W_]|$)|^(row|index|idx|key|no\.?|nr\.?|#)$)|[a-z]I[dD]$"
    r"|^Unnamed: 0$|^unnamed1$|^__index_level_\d+__$"
)
_CALENDAR = r"((19|20)\d\d[01]\d([0-3]\d(\d{4}|\d{6})?)?|[0-3]?\d[0-3]\d(19|20)\d\d)(\.0+)?"
#: A spreadsheet's days from 1930 to 2050; Unix seconds from 2000 to 2040; the ticks in a second.
_DAYS, _SECONDS, _TICKS = (10_959, 54_789), (946_684_800, 2_208_988_800), (1, 1e3, 1e6, 1e9)
_LISTS = (  # three decimals in a row; whole numbers in a list; an object of numbers
    r"(?s)(.*[^\d.])?(\d*\.\d+(e[-+]?\d+)?[\s,;|'\"\[\]]+(\.{3}\s|\w+['\"]?[:=,]\s*)?-?){2}\d*\.\d.*",
    r".*[\[{]['\s]*-?\d+[,\s']+-?\d.*|(-?\d[\d.]*[,;|]\s*){2,}-?[\d.]+|(-?[\d.,]+\s+){7,}.?[\d.,]+",
    r"\{(.*:\s*-?\d){3}.*",
)
_LONGEST_DIGEST = 64  # in bytes
_DIGITS = r"\d[\d.,\s\xa0]*"
#: An amount of money, a percentage, a measure or the like.
_WITH_UNIT = (
    rf"[-+(]?\s*(([A-Z]{{0,2}}\p{{Sc}}\s*-?|[A-Z]{{3}}\s-?[\d.,]+[.,]){_DIGITS}\)?"
    rf"|{_DIGITS}([-%)]|\p{{Sc}}|°?\pL{{1,3}})"
    r"|\d\d?(,\d\d)+,\d{3}(\.\d+)?)"  # lakhs and crores
)
_DASH = "[-–—]"  # how accounts write zero
_TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum|average):?\s*")
_LIKE_TOTALS = "so it looks like totals rather than data: remove it, or give --keep-totals"


def _count(profile: Profile, *patterns: str) -> int:
    return int(cells.matches(cells.pa.array(profile.sample), "|".join(patterns)).sum())


def _looks_like_id(profile: Profile) -> bool:
    """Whole numbers named like an ID, or all different and counted, sorted or of one length."""
    if profile.whole and _ID_NAME.search(profile.name):
        return True
    if not profile.values or profile.numbers < 5:
        return False
    values, n = np.concatenate(profile.values), profile.numbers
    span = profile.high - profile.low + 1
    codes = profile.low >= 1e5 and len(f"{profile.low:.0f}") == len(f"{profile.high:.0f}")
    telling = span == n or (n >= 30 and (codes or span <= 20 * n or (np.diff(values) > 0).all()))
    return bool(telling and len(np.unique(values)) == n)


def _looks_like_dates(profile: Profile) -> bool:
    """Digits such as 20240131, Unix times, or a spreadsheet's days that are no round amounts."""
    low, high, values = profile.low, profile.high, np.unique(profile.first_numbers)
    if _DAYS[0] <= low and high <= _DAYS[1]:
        rounded = np.mean((values % 10 == 0) | np.isin(values % 100, (25, 75, 95, 99))) >= 0.6
        cents = (values.round(2) == values).all() and (values % 0.25).any()
        times = not cents and np.abs((values * 86_400 + 0.5) % 1 - 0.5).max() < 0.05  # in seconds
        return bool(not rounded if profile.whole else times and high - low < 10 * 365)
    unix = any(_SECONDS[0] <= low / tick and high / tick <= _SECONDS[1] for tick in _TICKS)
    return unix or _count(profile, _CALENDAR) >= 0.9 * len(profile.sample)


def about_numbers(profile: Profile) -> str | None:
    """Of a column of numbers that would be used."""
    name, remedy = repr(profile.name), "--exclude it, or name it in --include or --columns"
    if _looks_like_id(profile):
        also = ", or like dates" if _looks_like_dates(profile) else ""
        return f"column {name} looks like a row ID{also}: give --id-column {name}, {remedy}"
    as_dates = f"column {name} looks like dates, such as {profile.sample[0]}: {remedy}"
    return as_dates if _looks_like_dates(profile) else None


def about_others(profile: Profile, beside_vectors: bool) -> str | None:
    """Of a column that would be left out, though it may hold the data that was meant."""
    column, remedy = f"column {profile.name!r}", "or leave it out with --exclude"
    amounts = _count(profile, _WITH_UNIT, *map(cells.number_pattern, ".,"))
    others = len(profile.sample) - amounts - _count(profile, _DASH)
    if profile.stray and amounts >= max(others, 1) and not beside_vectors:
        form = f"a form that cannot be read, such as {profile.stray[1][:40]!r}"
        return f"{column} has numbers in {form}: save plain numbers, {remedy}"
    raw = list(map(cells.to_bytes, profile.sample))
    packed = len(set(map(len, raw))) == 1 and len(raw[0]) > _LONGEST_DIGEST
    spelled = 2 * (_count(profile, *_LISTS) + sum(map(cells.are_floats, raw))) >= len(raw)
    if packed or spelled or cells.numbers_in(profile.kind) > 2:  # a pair may be a place on a map
        flat = "save them as flat lists of numbers, such as [0.1, 0.2]"
        return f"{column} may hold vectors in a form that cannot be read: {flat}, {remedy}"
    return None


def about_gaps(needed: list[Profile], table: TableFiles) -> Iterator[str]:
    if gappy := [p for p in needed if p.numbers < p.rows and not table.lacking(p.name)]:
        first, *others = gappy
        index, word = first.stray or (np.concatenate(first.gaps)[0], None)
        what = f"{word[:40]!r}, which is not a number," if word else "a missing value"
        also = f"; there are gaps in {listed(p.name for p in others)} too" if others else ""
        path, row = table.place(int(index))
        yield (
            f"in {path}, column {first.name!r} has {what} in data row {row} (rows without a number "
            f"there: {first.rows - first.numbers:,}{also}): --drop-missing leaves them unlabelled"
        )


def about_totals(
    first: Profile, used: list[Profile], kept: Array, table: TableFiles
) -> Iterator[str]:
    """A last row that says so, or whose numbers, in half of the columns, add up the others."""
    rows = []
    for profile in used:
        row, value = profile.last_number
        others = profile.mean * profile.numbers - value
        if profile.numbers > 5 and kept[row] and abs(value - others) < 1e-3 * abs(value):
            rows += [] if profile.is_vector else [row]
    if first.last and _TOTAL.fullmatch(first.last):
        yield f"the last row of {table.filled[-1].path} is labelled {first.last!r}, {_LIKE_TOTALS}"
    elif rows and 2 * len(rows) >= len(used):
        path, row = table.place(rows[0])
        yield f"in {path}, data row {row} adds up the rows above it, {_LIKE_TOTALS}"


def about_scales(used: list[Profile]) -> Iterator[str]:
    variances = {p.name: p.scatter / p.numbers for p in used if p.numbers and not p.is_vector}
    whole = sum(variances.values())
    for name, variance in variances.items():
        if len(variances) > 1 and variance > DOMINANT_SHARE * whole:
            yield (
                f"column {name!r} has {variance / whole:.1%} of the variance, so it alone would "
                "decide the clusters: give --standardize, or --no-standardize if you want that"
            )
