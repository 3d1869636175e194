"""From a table's cells, as Arrow arrays, to numbers. Whatever is not a finite number is NaN."""

import ast
import base64
import re
from contextlib import suppress
from typing import Any

import numpy as np

from ..arrays import Array
from ..extras import require

pa, pc = require("pyarrow", "cli"), require("pyarrow.compute", "cli")

BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
OTHER_MARK = {".": ",", ",": "."}
_GROUPING = " \xa0\u202f'’"
_FULL_WIDTH = "[-+－＋]?[.,．，]?[０-９][０-９.,．，]*"  # a number as East Asian keyboards type it
_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_VECTOR = rf"[\[({{]\s*{_PLAIN}((,{_PLAIN})+|(\s*,\s+{_PLAIN})+|(\s+{_PLAIN})+)\s*[\])}}]"


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, and perhaps the other mark or spaces between thousands."""
    mark, other = re.escape(decimal), re.escape(OTHER_MARK[decimal])
    grouped = rf"[1-9]\d{{0,2}}(({other}\d{{3}})+|([{_GROUPING}]\d{{3}})+)({mark}\d*)?"
    return rf"[-+−]?((\d+({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?|{grouped})"


def is_number(text: str) -> bool:
    return any(re.fullmatch(form, text) for form in (*map(number_pattern, ".,"), _VECTOR))


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string())


def is_numeric(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_vector(kind: Any) -> bool:
    return pa.types.is_nested(kind) and is_numeric(getattr(kind, "value_type", kind))


def is_blank(kind: Any) -> bool:
    """Whether this is the type that Arrow gives to nothing but nulls and empty lists."""
    return getattr(kind, "value_type", kind) == pa.null()


def numbers_in(kind: Any) -> float:
    """How many numbers or flags a cell of this type can hold."""
    kind = getattr(kind, "storage_type", kind)
    inner = sum(numbers_in(kind.field(j).type) for j in range(kind.num_fields))
    if pa.types.is_nested(kind):
        return np.inf if inner and not pa.types.is_struct(kind) else inner
    return is_numeric(kind) or kind == pa.bool_()


def mask(flags: Any) -> Array:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(cells: Any, pattern: str) -> Array:
    return mask(pc.match_substring_regex(cells, f"^({pattern})$"))


def unwrap(cells: Any) -> Any:
    """Categories, tensors and views as the plain text or lists that they hold."""
    if is_blank(cells.type):
        return pa.nulls(len(cells))
    if isinstance(cells, pa.ExtensionArray) and not is_numeric(cells.type.storage_type):
        cells = cells.storage
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    return cells.cast(pa.string()) if cells.type in (pa.string_view(), pa.bool_()) else cells


def holds_text(kind: Any) -> bool:
    """Whether cells of this type are text once they are unwrapped."""
    return is_text(unwrap(pa.nulls(0, kind)).type)


def tidy(cells: Any) -> Any:
    """Text trimmed and with plain digits; null where it is blank or says that it is missing."""
    if not is_text(cells.type):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    if (wide := matches(cells, _FULL_WIDTH)).any():
        cells = pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(BLANKS)), None, cells)


def trimmed(cells: Any) -> Any:
    """As text without spaces around it, and null where that leaves nothing."""
    cells = pc.utf8_trim_whitespace(unwrap(cells))
    return pc.if_else(pc.equal(cells, ""), None, cells)


def are_flags(cells: Any) -> bool:
    return is_text(cells.type) and bool(matches(tidy(cells).drop_null(), "(?i)true|false").all())


def to_vectors(cells: Any) -> Any:
    """Lists of numbers, from a list column or text such as "[1, 2]". None for other types."""
    if is_text(cells.type):
        cells = tidy(cells)
        cells = pc.utf8_trim(pc.if_else(matches(cells, _VECTOR), cells, None), "[](){} \t\r\n")
        return pc.split_pattern_regex(cells, r"[\s,]+")
    return cells if is_vector(cells.type) else None


def to_bytes(text: str) -> bytes:
    """Those that a text spells in hexadecimal, in base64 or as Python shows them, if any."""
    with suppress(ValueError, SyntaxError):
        if re.fullmatch(r"(\\x|0x)?[\da-fA-F]+", text):
            return bytes.fromhex(text.rpartition("x")[2])
        if re.fullmatch(r"[\w+/-]+=*", text):
            return base64.urlsafe_b64decode(text + "==")
        if text.startswith(("b'", 'b"')) and isinstance(raw := ast.literal_eval(text), bytes):
            return raw
    return b""


def are_floats(raw: bytes) -> bool:
    """Whether bytes read as several floats of everyday sizes, as 1 in 4 random float32s does."""
    for size in (4, 8):
        if len(raw) > 2 * size and not len(raw) % size:
            sizes = np.abs(np.frombuffer(raw, f"<f{size}"))
            if ((sizes == 0) | ((sizes > 1e-12) & (sizes < 1e6))).all():
                return True
    return False


def _finite(cells: Any) -> Array:
    if pa.types.is_decimal(cells.type):  # Arrow rounds text to the nearest float, but not these
        cells = cells.cast(pa.string())
    values = pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def plain_numbers(cells: Any) -> Array | None:
    """The numbers, if every cell is one as programs write them, or null."""
    try:
        return _finite(cells)
    except pa.ArrowInvalid:
        return None


def to_numbers(cells: Any, decimal: str, width: int = 1) -> Array:
    """A row for each cell: ``width`` numbers from a vector, and otherwise one."""
    if width == 1 and is_numeric(cells.type):
        return _finite(cells)[:, None]
    if width > 1 or not is_text(cells.type):
        out = np.full((len(cells), width), np.nan)
        if (vectors := to_vectors(cells)) is not None:
            whole = mask(pc.equal(pc.list_value_length(vectors), width))
            out[whole] = _finite(vectors.filter(whole).flatten()).reshape(-1, width)
        return out
    if decimal == "." and (values := plain_numbers(cells)) is not None:
        return values[:, None]
    cells = tidy(cells)
    if not (readable := matches(cells, number_pattern(decimal))).any() and are_flags(cells):
        return _finite(cells.cast(pa.bool_()))[:, None]
    cells = pc.if_else(readable, cells, None)
    cells = pc.replace_substring_regex(cells, f"[{_GROUPING}{OTHER_MARK[decimal]}]", "")
    return _finite(pc.replace_substring(pc.replace_substring(cells, "−", "-"), ",", "."))[:, None]
