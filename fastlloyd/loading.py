"""``load``: whatever a ``save`` has written."""

import os
from pathlib import Path
from typing import Any

from .hierarchical.hierarchy import Hierarchy
from .model.archive import MODEL_FILE, File, read_archive, reporting_damage
from .model.base import Model
from .quantize.quantizers import ProductQuantizer, ResidualQuantizer
from .results import KMeansResult

_MODELS = {cls._KIND: cls for cls in (KMeansResult, Hierarchy, Model)}
_QUANTIZERS = {cls._KIND: cls for cls in (ProductQuantizer, ResidualQuantizer)}


def _load(file: File, *kinds: str) -> Any:
    if isinstance(file, str | os.PathLike) and os.path.isdir(file):
        file = Path(file, MODEL_FILE)
    header, arrays = read_archive(file, *kinds)
    kind = header["format"].removeprefix("fastlloyd ")
    with reporting_damage(file, kind):
        if kind in _QUANTIZERS:
            return _QUANTIZERS[kind]._from_contents(header, arrays)
        return _MODELS[kind](**_MODELS[kind]._fields_in(header, arrays))


def load(path: File) -> Any:
    """Read the result, hierarchy, model or quantiser that was saved. Nothing in it is executed.

    ``path`` is a file, a binary file object, or a folder of the command line's results.
    """
    return _load(path, *_MODELS, *_QUANTIZERS)


def load_model(path: File) -> Model:
    """The same, where a quantiser is of no use."""
    return _load(path, *_MODELS)
