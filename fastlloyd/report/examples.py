"""The rows in the report: those nearest each centre, and those farthest from theirs."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.checks import is_sparse
from ..loop.empty import farthest_first
from ..model.base import Model
from ..model.members import on_host
from .page import coloured, folded, note, section, text
from .profile import Profile, as_figure
from .rows import Rows, captions

#: All the clusters' examples share these bytes, so the report stays under 5 MB at any k.
EXAMPLES_BYTES = 3_200_000
MOST_LISTED, FARTHEST_ROWS = 20_000, 20
#: A browser lays out only the groups of clusters that are unfolded.
GROUP = 100
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 2, 5
#: An example's bytes: the least that is worth another one, the most, and a title's share.
_SHORT_EXAMPLE, _LONG_EXAMPLE, _TITLE = 120, 400, 60
_MARKUP = len("<p> <i></i>")


def _lines(rows: Rows, positions: Array, show: Any, room: int) -> list[str]:
    """A paragraph of at most ``room`` bytes for each row. A caption comes before its title."""
    lines, room = [], min(room, _LONG_EXAMPLE) - _MARKUP
    for title, caption in zip(rows.titles(positions), captions(rows, positions, show), strict=True):
        if not caption:
            lines.append(f"<p>{text(title, room)}")
            continue
        title = text(title, _TITLE)
        caption = text(caption, max(room - len(title.encode()), min(room, _SHORT_EXAMPLE)))
        fits = len(caption.encode()) + len(title.encode()) <= room
        lines.append(f"<p>{caption}" + f" <i>{title}</i>" * fits)
    return lines


def _table(second: str, third: str, lines: Iterable[str]) -> str:
    head = f"<thead><tr><th>cluster<th>{second}<th>{third}<tbody>"
    return f'<table class="rows">{head}{"".join(lines)}</table>'


def examples_section(result: Model, rows: Rows, show: Any, colors: list[str]) -> str:
    sizes, k = result.sizes, len(result.centers)
    listed = np.argsort(-sizes, kind="stable")[:MOST_LISTED] if k > GROUP else np.arange(k)
    room = EXAMPLES_BYTES // len(listed)
    count = min(max(room // _SHORT_EXAMPLE, _FEWEST_EXAMPLES), _MOST_EXAMPLES)
    examples = result.examples(count)
    positions = np.concatenate([examples[cluster] for cluster in listed])
    lines = iter(_lines(rows, positions, show, room // count))
    entries = [
        f"{coloured('tr', colors[cluster])}<th>{cluster}<td>{sizes[cluster]:,}<td>"
        + "".join(islice(lines, len(examples[cluster])))
        for cluster in listed.tolist()
    ]
    if k <= GROUP:
        return section("Examples", _table("rows", "nearest the centre", entries))
    groups = []
    for first in range(0, len(listed), GROUP):
        own = sizes[listed[first : first + GROUP]]
        summary = f"{first + 1:,} to {first + len(own):,} <i>{own[0]:,} to {own[-1]:,} rows</i>"
        table = _table("rows", "nearest the centre", entries[first : first + GROUP])
        groups.append(folded(summary, table, is_open=not first))
    which = f"The {len(listed):,} largest clusters" if len(listed) < k else "Every cluster"
    legend = f"{which}, by size."
    return section("Examples", note(legend), *groups)


def _oddities(result: Model, rows: Rows, positions: Array, profile: Profile) -> list[str]:
    """For each row, the column that adds most to its distance from its cluster's mean."""
    values = on_host(rows.X[positions])
    values = values.toarray() if is_sparse(values) else values
    means = profile.means[result.labels[positions]]
    offsets = np.nan_to_num(np.abs(values - means)) / (
        result.scaling.scale if result.scaling else 1
    )
    return [
        f"<p>{text(profile.columns[j], _TITLE)} is {as_figure(float(own[j]))}, against "
        f"{as_figure(usual[j])} in its cluster"
        for own, usual, j in zip(values, means, offsets.argmax(axis=1), strict=True)
    ]


def farthest_section(
    result: Model, rows: Rows, show: Any, colors: list[str], profile: Profile | None
) -> str:
    farthest = farthest_first(result.distances.copy(), lambda places: places)
    positions = np.array(list(islice(farthest, FARTHEST_ROWS)), np.int64)
    if not len(positions):
        return section("Outliers", note("Every row lies on its centre."))
    lines = _lines(rows, positions, show, _LONG_EXAMPLE)
    if profile:
        lines = list(map(str.__add__, lines, _oddities(result, rows, positions, profile)))
    entries = (
        f"{coloured('tr', colors[cluster])}<th>{cluster}<td>{as_figure(distance)}<td>{line}"
        for cluster, distance, line in zip(
            result.labels[positions], result.distances[positions], lines, strict=True
        )
    )
    legend = (
        "The rows farthest from their centres. The median squared distance is "
        f"{as_figure(np.median(result.distances))}."
    )
    if result.outliers is not None:
        legend += f" The farthest {np.count_nonzero(result.outliers):,} count in no mean."
    return section("Outliers", note(legend), _table("distance²", "row", entries))
