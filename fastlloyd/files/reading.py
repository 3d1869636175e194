"""How some files are to be read: the one record behind ``fastlloyd.read`` and the commands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from ..data.checks import as_choice, as_count
from ..data.tables import is_numbered
from ..model.base import Model

#: The choices that mean nothing for an array.
FOR_TABLES = "columns", "include", "exclude", "id_column", "keep_columns", "weight_column"


@dataclass(frozen=True)
class Reading:
    """:func:`fastlloyd.read` says what each choice means."""

    columns: Sequence[str] = ()
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    id_column: str | None = None
    keep_columns: Sequence[str] = ()
    weight_column: str | None = None
    weights: Path | None = None  #: a .npy file
    drop_missing: bool = False
    keep_totals: bool = False
    decimal: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    skip_lines: int | None = None
    header: bool | None = None
    encoding: str = "utf-8"
    key: str | None = None
    # What the rows are for.
    fitting: bool = True  #: or else for labelling
    fitted: Mapping[str, Any] = field(default_factory=dict)  #: how the model's table was read
    width: int | None = None  #: that of the model's centres
    spherical: bool = False  #: whether each row needs a direction
    doubt_scales: bool = False  #: whether a column that dwarfs the others is a doubt

    def __post_init__(self) -> None:
        for name in ("columns", "include", "exclude", "keep_columns"):
            given = getattr(self, name)
            names = [given] if isinstance(given, str) else dict.fromkeys(given)
            object.__setattr__(self, name, list(names))
        if self.decimal is not None:
            as_choice(self.decimal, "decimal", (".", ","))
        if self.skip_lines is not None:
            as_count(self.skip_lines, "skip_lines", least=0)
        if self.weights and self.weight_column:
            raise ValueError("give --weights or --weight-column, not both")

    @classmethod
    def among(cls, values: Mapping[str, Any], **changes: Any) -> Self:
        """The choices among some named values, such as a call's arguments. None is no choice."""
        named = {choice.name for choice in fields(cls)} & values.keys()
        return cls(**{name: values[name] for name in named if values[name] is not None} | changes)

    def following(self, model: Model, tabular: bool) -> Self:
        """As the model's table was read, wherever no other choice is made."""
        names = model.columns if tabular and not is_numbered(model.columns or ()) else None
        columns, width = self.columns or names or (), model.centers.shape[1]
        return replace(self, columns=columns, fitted=model.reading or {}, width=width)

    def for_model(self, model: Model, tabular: bool) -> Self:
        """For rows that ``model`` will label. Its columns come before any choice."""
        own = replace(self, columns=()).following(model, tabular)
        return replace(
            own,
            columns=own.columns or self.columns,
            keep_totals=True,
            spherical=(self.spherical or model.metric == "cosine") and not model.scaling,
        )
