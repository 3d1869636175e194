"""The one intake: from anything that a user passes as ``X`` to rows and column names."""

from typing import Any

import numpy as np

from ..arrays import Array
from .checks import LARGEST, as_matrix, as_numbers, refuse_value
from .containers import is_empty, is_on_gpu, is_remote, is_sparse
from .tables import Table, find_columns, name_as_text, open_table


class NamedRows:
    """Rows that were read from files, with the names of the table's columns in them."""

    X: Any
    columns: list[str] | None
    weights: Any


def _named_rows(rows: NamedRows, wanted: list[str] | None) -> tuple[Any, list[str] | None]:
    if rows.weights is not None and wanted is None:
        raise ValueError("this data set has weights: pass its X, and sample_weight=its weights")
    X, names = as_rows(rows.X)[0], rows.columns
    if names is None or (positions := find_columns(names, wanted, "X")) is None:
        return X, names
    if len(names) != X.shape[1]:
        raise ValueError(f"X has the columns {names}, but needs {wanted}: read it with model=")
    return X[:, positions].copy(), wanted


def _left_in_place(X: Any, wanted: list[str] | None) -> tuple[Any, list[str] | None]:
    if not hasattr(type(X), "columns"):
        return X, None
    names = list(map(name_as_text, X.columns))
    positions = find_columns(names, wanted, "X")
    return (X, names) if positions is None else (X[list(X.columns[positions])], wanted)


def _sparse_rows(table: Table) -> Any:
    entries = table.frame.to_native().sparse.to_coo()
    values = as_numbers(entries.data, "X").astype(np.float64, copy=False)
    for entry in np.flatnonzero(~(np.abs(values) <= LARGEST))[:1]:
        refuse_value(values[entry], "X", entries.row[entry], table.names[entries.col[entry]])
    return entries.tocsr()


def _matrix(X: Any, may_be_empty: bool) -> Array:
    if not may_be_empty:
        return as_matrix(X, "X")
    X = as_numbers(X, "X")
    return X if is_empty(X) and X.ndim <= 2 else as_matrix(X, "X")


def as_rows(
    X: Any, wanted: list[str] | None = None, may_be_empty: bool = False
) -> tuple[Any, list[str] | None]:
    """The rows, and the names of the columns if ``X`` is a table. ``X`` is read only once.

    The rows are a matrix, as :func:`as_matrix` gives it, unless they are sparse, on a cluster or
    on a GPU: those are for their backends to check. A table gives its ``wanted`` columns.
    Rows that ``may_be_empty`` have the shape (0,) if they are, and nothing tells their width.
    """
    if isinstance(X, np.ndarray):
        return _matrix(X, may_be_empty), None
    if isinstance(X, NamedRows):
        return _named_rows(X, wanted)
    if is_sparse(X) or is_remote(X) or is_on_gpu(X):
        return _left_in_place(X, wanted)
    if not isinstance(X := open_table(X), Table):
        return _matrix(X, may_be_empty), None
    table = X.select(wanted, "X")
    if may_be_empty and not len(table.frame):  # a column may be one of vectors
        return np.empty(0), table.names
    return _sparse_rows(table) if table.is_sparse else as_matrix(table, "X"), table.names


def check_width(X: Any, d: int, owner: str = "the centres have") -> None:
    """For an array, which may be empty."""
    if X.ndim == 2 and X.shape[1] != d:
        raise ValueError(f"X has {X.shape[1]} columns, but {owner} {d}")


def ordered_like(centers: Any, columns: list[str] | None, name: str) -> Array:
    """Centres as numbers. A table that shares names with the rows' ``columns`` goes by name."""
    centers = open_table(centers)
    if isinstance(centers, Table) and not set(centers.names).isdisjoint(columns or ()):
        centers = centers.select(columns, name)
    return as_numbers(centers, name)
