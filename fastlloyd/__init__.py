"""Fast k-means whose answer never depends on the algorithm, the threads or the machine."""

import importlib.util
from typing import TYPE_CHECKING, Any

from . import plots as plots
from .batched.kmeans_batched import BatchedResult, kmeans_batched
from .compiling import precompile
from .curation.near_duplicates import near_duplicates
from .data.containers import UnsupportedError
from .empty_clusters import EmptyClusterWarning
from .extras import require
from .files.dataset import Dataset
from .files.opening import read
from .fit.kmeans import kmeans
from .fit.restarts import Step
from .hierarchical.hierarchy import Hierarchy, hierarchy
from .hierarchical.tree import Level
from .kmeans1d.kmeans_1d import Optimum, kmeans_1d
from .loading import load
from .loop.iterate import Iteration
from .loop.verify import VerificationError
from .model.base import Model
from .model.match import match_clusters
from .model.nearest import nearest
from .model.scaling import Scaling
from .old_pickles import register_old_modules
from .protocols import Distances
from .quantize.codebooks import train_codebooks
from .quantize.quantizers import ProductQuantizer, ResidualQuantizer
from .report.profile import Commonest, Profile
from .results import KMeansResult, Stats
from .selection.choose_k import KChoice, choose_k
from .version import __version__

__all__ = [
    "BatchedResult",
    "Commonest",
    "Dataset",
    "Distances",
    "EmptyClusterWarning",
    "Hierarchy",
    "Iteration",
    "KChoice",
    "KMeansResult",
    "Level",
    "Model",
    "Optimum",
    "ProductQuantizer",
    "Profile",
    "ResidualQuantizer",
    "Scaling",
    "Stats",
    "Step",
    "UnsupportedError",
    "VerificationError",
    "__version__",
    "choose_k",
    "hierarchy",
    "kmeans",
    "kmeans_1d",
    "kmeans_batched",
    "load",
    "match_clusters",
    "near_duplicates",
    "nearest",
    "precompile",
    "read",
    "train_codebooks",
]

_NEED_SKLEARN = "KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"

# A pickle names a class by its module. This one is public, and stays when files move.
for _name in __all__:
    if isinstance(_value := globals()[_name], type):
        _value.__module__ = __name__
register_old_modules()

if TYPE_CHECKING:
    from . import faiss as faiss
    from .estimators.classes import KMeans as KMeans
    from .estimators.classes import MiniBatchKMeans as MiniBatchKMeans
    from .estimators.functions import k_means as k_means
    from .estimators.functions import kmeans_plusplus as kmeans_plusplus


def __getattr__(name: str) -> Any:
    """The interfaces load on first use, so that importing fastlloyd imports no scikit-learn."""
    if name == "faiss":
        return importlib.import_module(f".{name}", __name__)
    if name in _NEED_SKLEARN:
        require("sklearn", "sklearn")
        module = "functions" if name.islower() else "classes"
        return getattr(importlib.import_module(f".estimators.{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """Without names that cannot load, at which ``help(fastlloyd)`` would fail."""
    estimators = _NEED_SKLEARN if importlib.util.find_spec("sklearn") else ()
    dunders = (name for name in globals() if name.startswith("__"))
    return sorted({*__all__, *estimators, *dunders, "faiss", "plots"})
