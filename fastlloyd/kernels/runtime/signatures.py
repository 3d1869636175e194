"""Numba's types for a kernel's arguments, read from its annotations.

So a kernel can be compiled without being called, even for a CPU that this one cannot stand in for.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import numba
import numpy as np
from numba import types

_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64}


def numba_type(annotation: Any, shape: Any = None) -> Any:
    """``shape`` is that of a generic record's arrays. See ``arrays.py`` for those."""
    origin, parameters = get_origin(annotation) or annotation, get_args(annotation)
    if origin in _SCALARS:
        return _SCALARS[origin]
    if origin is tuple:
        return types.BaseTuple.from_types([numba_type(part) for part in parameters])
    if hasattr(origin, "_fields"):
        fields = [numba_type(field, *parameters) for field in origin.__annotations__.values()]
        return types.BaseTuple.from_types(fields, origin)
    if origin is not Annotated:
        raise TypeError(f"a kernel's argument needs an exact type, not {annotation}")
    holder, item = parameters
    if hasattr(holder, "_fields"):  # a record whose fields all have another type
        return types.NamedUniTuple(numba_type(item), len(holder._fields), holder)
    own_shape = get_args(holder)[0]
    dimensions = len(get_args(shape if isinstance(own_shape, TypeVar) else own_shape))
    return types.Array(numba.from_dtype(np.dtype(item)), dimensions, "C")


def argument_types(function: Callable[..., Any]) -> list[tuple[Any, ...]]:
    """One tuple; or, if some arguments are unions, one for their first members, and so on."""
    annotations = [own.annotation for own in inspect.signature(function).parameters.values()]
    choices = [get_args(own) if get_origin(own) is Union else (own,) for own in annotations]
    return [
        tuple(numba_type(members[variant % len(members)]) for members in choices)
        for variant in range(max(map(len, choices), default=1))
    ]
