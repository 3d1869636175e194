"""Where a text table's header and rows begin, given its first rows."""

import re
from itertools import pairwise
from pathlib import Path

from .cells import is_number

Row = list[str]


def count_titles(top: list[Row]) -> int:
    """A spreadsheet pads its titles to the table's width: rows with few cells filled.

    Such a row with a number is a title only if a header of words follows.
    """
    widest = max(sum(map(bool, row)) for row in top)
    first_full = next((i for i, row in enumerate(top) if 2 * sum(map(bool, row)) > widest), 0)
    if not any(map(is_number, top[first_full])):
        return first_full
    for count, row in enumerate(top):
        if 2 * sum(map(bool, row)) > widest or any(map(is_number, row)):
            unnamed_first = count and top[count - 1][-1] and any(map(is_number, row))
            return count - bool(unnamed_first)
    return 0


def _size(cell: str) -> float:
    """Roughly: the decimal mark is not yet known."""
    whole = cell.replace(",", ".").replace("−", "-").rsplit(".", 1)
    return float(".".join("".join(c for c in part if c in "0123456789eE+-") for part in whole))


def _stands_out(cell: str, below: Row) -> bool:
    sizes = [_size(other) for other in below if is_number(other)]
    if len(sizes) < 5 or not is_number(cell):
        return False
    return abs(_size(cell) - (min(sizes) + max(sizes)) / 2) > 2 * (max(sizes) - min(sizes))


def _are_years(row: Row) -> bool:
    return all(re.fullmatch(r"(19|20)\d\d", cell) for cell in row if is_number(cell))


def has_header(row: Row, below: list[Row], path: Path) -> bool:
    """Words above numbers are a header. So may be numbers that count, years, or odd ones out."""
    columns = [[other[j] for other in below] for j in range(len(row))]
    numbers = [cell for cell in row if is_number(cell)]
    named = [
        cell
        for cell, own in zip(row, columns, strict=True)
        if cell and not is_number(cell) and any(map(is_number, own))
    ]
    if not numbers or len(named) > len(numbers):
        return True
    steps = {b - a for a, b in pairwise(map(_size, numbers))}
    counted = numbers in (["0"], ["0", "1"]) or (
        len(numbers) > 2 and len(steps) == 1 and min(steps) > 0
    )
    years = _are_years(row) and not all(map(_are_years, below))
    if named or counted or years or 2 * sum(map(_stands_out, row, columns)) >= len(numbers):
        raise ValueError(
            f"the first row of {path} could be column names or data: give --header or --no-header"
        )
    return False
