"""From a table's cells, as Arrow arrays, to numbers. Whatever is not a finite number is NaN."""

import contextlib
import re
from typing import Any

import numpy as np

from ...arrays import Array
from ...extras import require

pa, pc = require("pyarrow", "cli"), require("pyarrow.compute", "cli")

_BLANKS = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none"])
_GROUPING = " \xa0\u202f'’"
_DIGITS = r"\d[\d.,\s\xa0]*"
#: An amount of money, a percentage, a measure or the like.
WITH_UNIT = (
    rf"[-+(]?\s*(([A-Z]{{0,2}}\p{{Sc}}\s*-?|[A-Z]{{3}}\s-?[\d.,]+[.,]){_DIGITS}\)?"
    rf"|{_DIGITS}([-%)]|\p{{Sc}}|°?\pL{{1,3}})"
    r"|\d\d?(,\d\d)+,\d{3}(\.\d+)?)"  # lakhs and crores
)
#: How accounts write zero.
DASH = "[-–—]"


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, and perhaps the other mark or spaces between thousands."""
    mark, other = re.escape(decimal), "," if decimal == "." else r"\."
    whole = rf"(\d+|[1-9]\d{{0,2}}({other}\d{{3}})+|[1-9]\d{{0,2}}([{_GROUPING}]\d{{3}})+)"
    return rf"[-+−]?({whole}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?"


def is_number(text: str) -> bool:
    return any(re.fullmatch(number_pattern(mark), text) for mark in ".,")


def is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_numeric(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def is_vector(kind: Any) -> bool:
    listed = (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )
    return bool(listed and is_numeric(kind.value_type))


def mask(flags: Any) -> Array:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def tidy(cells: Any) -> Any:
    """Text trimmed, and null where it is blank or says that the value is missing."""
    if not is_text(cells.type):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _BLANKS), None, cells)


def matches(cells: Any, pattern: str) -> Array:
    return mask(pc.match_substring_regex(cells, f"^({pattern})$"))


def _finite(cells: Any) -> Array:
    values = pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def plain_numbers(cells: Any) -> Array | None:
    """The numbers, if every cell is one as programs write them, or null."""
    with contextlib.suppress(pa.ArrowInvalid):
        return _finite(cells)
    return None


def to_numbers(cells: Any, decimal: str, width: int = 1) -> Array:
    """A row for each cell: ``width`` numbers from a vector, and otherwise one."""
    if is_vector(cells.type):
        whole = mask(pc.equal(pc.list_value_length(cells), width))
        out = np.full((len(cells), width), np.nan)
        out[whole] = _finite(cells.filter(whole).flatten()).reshape(np.count_nonzero(whole), width)
        return out
    if not is_text(cells.type):
        return (
            _finite(cells)[:, None] if is_numeric(cells.type) else np.full((len(cells), 1), np.nan)
        )
    if decimal == "." and (values := plain_numbers(cells)) is not None:
        return values[:, None]
    cells = tidy(cells)
    cells = pc.if_else(matches(cells, number_pattern(decimal)), cells, None)
    cells = pc.replace_substring_regex(cells, f"[{_GROUPING}{',' if decimal == '.' else '.'}]", "")
    return _finite(pc.replace_substring(pc.replace_substring(cells, "−", "-"), ",", "."))[:, None]
