"""One type for a column whose shards may each have their own. Arrow unifies them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from .cells import is_numeric, is_text, pa, pc

#: Every whole float64 below this is an int64.
_WHOLE_LIMIT = 2.0**63


def _plain(kind: Any) -> Any:
    """Without categories, views or required fields, at any depth."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _plain(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(_plain(kind.value_type))
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def _holds(kind: Any, test: Any) -> bool:
    return test(kind) or any(_holds(kind.field(j).type, test) for j in range(kind.num_fields))


def joint_types(kinds: Sequence[Any]) -> Iterator[Any]:
    """The types that may hold the cells of all these, best first. Only the cells can tell."""
    kinds = [kind for kind in kinds if kind != pa.null()] or [pa.null()]
    plain = list(dict.fromkeys(map(_plain, kinds)))
    if len(plain) == 1 and all(map(pa.types.is_dictionary, kinds)):
        yield pa.dictionary(pa.int32(), plain[0], kinds[0].ordered)  # room for all the categories
    elif len(set(kinds)) == 1 and not _holds(kinds[0], _is_view):
        yield kinds[0]
    if len(plain) > 1 and all(map(is_numeric, plain)) and any(map(pa.types.is_integer, plain)):
        yield from (pa.int64(), pa.uint64())  # one gap makes pandas save whole numbers as floats
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("cells", kind)]) for kind in plain]
        joint = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        exact = any(_holds(kind, pa.types.is_decimal) for kind in plain)
        if not exact or _holds(joint, pa.types.is_decimal):  # Arrow would round without a word
            yield joint
    if any(map(is_text, plain)) and not any(map(pa.types.is_nested, plain)):
        yield pa.string()


def _is_view(kind: Any) -> bool:
    """Arrow cannot pick cells out of these."""
    return kind in (pa.string_view(), pa.binary_view())


def without_views(cells: Any) -> Any:
    return cells.cast(_plain(cells.type)) if _holds(cells.type, _is_view) else cells


def convert(cells: Any, kind: Any) -> Any:
    """The cells in another type. Arrow raises if a value would change."""
    if cells.type == kind:
        return cells
    if cells.type == pa.null():
        return pa.nulls(len(cells), kind)
    if pa.types.is_floating(cells.type) and is_text(kind):  # in full, and not as 1.2e+13
        whole = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), _WHOLE_LIMIT))
        return pc.coalesce(
            pc.if_else(whole, cells, None).cast(pa.int64()).cast(kind), cells.cast(kind)
        )
    return cells.cast(kind)
