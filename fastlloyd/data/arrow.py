"""Arrow's columns as NumPy arrays. Arrow is imported only for a value that speaks its protocol."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..extras import require


def is_arrow_column(value: Any) -> bool:
    """Whether this is one of pyarrow's arrays, or a pandas column that wraps one."""
    if hasattr(getattr(value, "dtype", None), "pyarrow_dtype"):
        return hasattr(type(value), "array")  # which Dask's lack
    return type(value).__module__.startswith("pyarrow") and hasattr(type(value), "null_count")


def exports_arrow(value: Any) -> bool:
    return hasattr(type(value), "__arrow_c_stream__") or hasattr(type(value), "__arrow_c_array__")


def as_chunks(value: Any) -> Any:
    """A ChunkedArray. That of a table has a struct for each row."""
    arrow = require("pyarrow", "cli")
    streams = hasattr(value, "__arrow_c_stream__") and not hasattr(value, "dtype")
    column = arrow.chunked_array(value) if streams else arrow.array(value)
    return column if isinstance(column, arrow.ChunkedArray) else arrow.chunked_array([column])


def rereadable(value: Any) -> Any:
    """The same values, read into memory if all that they offer is an Arrow stream."""
    has_other_ways = hasattr(type(value), "columns") or hasattr(type(value), "__array__")
    return as_chunks(value) if exports_arrow(value) and not has_other_ways else value


def _decoded(chunk: Any) -> Any:
    """Without dictionaries, runs or extension types, at the top."""
    arrow = require("pyarrow", "cli")
    if isinstance(chunk, arrow.ExtensionArray):
        return _decoded(chunk.storage)
    if isinstance(chunk, arrow.DictionaryArray):
        return _decoded(chunk.dictionary).take(chunk.indices)
    if isinstance(chunk, arrow.RunEndEncodedArray):
        return _decoded(require("pyarrow.compute", "cli").run_end_decode(chunk))
    return chunk


def _values(chunks: list[Any]) -> Array:
    arrow, chunks = require("pyarrow", "cli"), list(map(_decoded, chunks))
    column = arrow.chunked_array(chunks)
    if arrow.types.is_struct(column.type):
        fields = zip(*(chunk.flatten() for chunk in chunks), strict=True)
        return np.column_stack([_values(list(field)) for field in fields])
    if hasattr(column.type, "value_type") and len(column) and not column.null_count:
        lengths = require("pyarrow.compute", "cli").list_value_length(column).to_numpy()
        if (lengths == lengths[0]).all():
            values = _values([chunk.flatten() for chunk in chunks])
            return values.reshape(len(column), lengths[0], *values.shape[1:])
    return column.to_numpy()


def column_values(column: Any) -> Array:
    """A null is NaN or None. Structs, and lists of one length, give a row each.

    Arrow's own conversion reads a null of a chunked dictionary as some other value.
    """
    column = as_chunks(column)
    return _values(column.chunks) if column.num_chunks else np.empty(0)
