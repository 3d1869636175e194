"""What sets each cluster apart: its means, and the commonest values of its text columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..data.blocks import blocks_of
from ..data.checks import is_sparse
from ..model.base import Model
from ..model.members import nearest_members, on_host
from ..model.pairing import result_for
from .rows import Rows, rows_of

#: The values that are kept for each cluster.
COMMONEST = 3
#: A column with more different values, or with one for most rows, names rows and not groups.
MOST_VALUES = 100_000
BLANK = "(blank)"
_PRINTED_CLUSTERS, _PRINTED_COLUMNS, _PRINTED_WIDTH = 20, 9, 14

#: Values, commonest first, each with its share of the rows.
Shares = list[tuple[str, float]]


class Commonest(NamedTuple):
    by_cluster: list[Shares]
    overall: Shares


@dataclass(repr=False, eq=False)
class Profile:
    """Print it, or pass ``table`` to a data frame."""

    sizes: Array
    columns: list[str]
    means: Array  #: (k, d), in the units of X; weighted, without outliers; NaN for no rows
    overall: Array  #: (d,): the same over all clusters
    commonest: dict[str, Commonest]  #: for each text column whose values repeat

    @property
    def table(self) -> dict[str, Any]:
        """A row for each cluster. A text column has its commonest value."""
        table: dict[str, Any] = {"cluster": np.arange(len(self.sizes)), "rows": self.sizes}
        columns: list[tuple[str, Any]] = list(zip(self.columns, self.means.T, strict=True))
        for name, values in self.commonest.items():
            columns.append(
                (name, [shares[0][0] if shares else None for shares in values.by_cluster])
            )
        for name, column in columns:
            while name in table:
                name += "_"
            table[name] = column
        return table

    def __repr__(self) -> str:
        table, printed = self.table, []
        for name, values in list(table.items())[:_PRINTED_COLUMNS]:
            cells = [name, *(map(as_figure, values[:_PRINTED_CLUSTERS]))]
            width = min(max(map(len, cells)), _PRINTED_WIDTH)
            printed.append([cell[:width].rjust(width) for cell in cells])
        lines = list(map("  ".join, zip(*printed, strict=True)))
        if len(self.sizes) > _PRINTED_CLUSTERS or len(table) > _PRINTED_COLUMNS:
            lines.append(
                f"(.table has all {len(self.sizes):,} clusters and {len(table):,} columns)"
            )
        return "\n".join(lines)


def as_figure(value: Any) -> str:
    """A number to about three digits, with no exponent at everyday sizes."""
    if isinstance(value, str | None):
        return value or ""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def _cluster_sums(X: Any, labels: Array, k: int, weights: Array) -> Array:
    d, first = X.shape[1], 0
    sums = np.zeros(k * d)
    for block in map(on_host, blocks_of(X)):
        span = slice(first, first := first + block.shape[0])
        starts = labels[span].astype(np.int64) * d
        if is_sparse(block):
            entries = block.tocoo()
            places, values = starts[entries.row] + entries.col, entries.data * weights[entries.row]
        else:
            places, values = starts[:, None] + np.arange(d), block * weights[span, None]
        sums += np.bincount(places.ravel(), values.ravel(), k * d)
    return sums.reshape(k, d)


def _as_codes(batches: Iterable[list[Any]]) -> tuple[Array, list[str]] | None:
    """Each cell's place among the distinct values, and those; or None if they hardly repeat."""
    known, parts = dict[Any, int](), []
    for batch in batches:
        parts.append(np.array([known.setdefault(cell, len(known)) for cell in batch], np.int32))
        if len(known) > MOST_VALUES:
            return None
    codes = np.concatenate(parts)
    values = [BLANK if value is None else str(value) for value in known]
    return (codes, values) if 2 * len(known) <= len(codes) else None


def _shares(codes: Array, values: list[str], labels: Array, k: int) -> list[Shares]:
    """On a tie, the value that the table has first."""
    pairs, counts = np.unique(labels.astype(np.int64) * len(values) + codes, return_counts=True)
    clusters, codes = np.divmod(pairs, len(values))
    shares = counts / np.bincount(labels)[clusters]
    return [
        [(values[codes[pair]], float(shares[pair])) for pair in best]
        for best in nearest_members(clusters.astype(np.int32), k, -counts, COMMONEST)
    ]


def profile_rows(result: Model, rows: Rows) -> Profile:
    """``result`` has been paired with the rows."""
    (k, d), labels, weights = result.centers.shape, result.labels, result._counted_weights()
    weights = np.ones(len(labels)) if weights is None else weights
    sums, totals = _cluster_sums(rows.X, labels, k, weights), np.bincount(labels, weights, k)
    with np.errstate(invalid="ignore"):
        means, overall = sums / totals[:, None], sums.sum(axis=0) / totals.sum()
    commonest = {}
    for name in rows.text_columns:
        if coded := _as_codes(rows.values(name)):
            (of_all,) = _shares(*coded, np.zeros_like(labels), 1)
            commonest[name] = Commonest(_shares(*coded, labels, k), of_all)
    named = rows.columns and len(rows.columns) == d
    columns = rows.columns if rows.columns and named else [f"column {j}" for j in range(d)]
    return Profile(result.sizes, columns, means, overall, commonest)


def make_profile(result: Model, X: Any) -> Profile:
    rows = rows_of(X, result)
    return profile_rows(result_for(result, rows.X), rows)
