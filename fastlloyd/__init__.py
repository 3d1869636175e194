"""Fast k-means whose answer never depends on the algorithm, the threads or the machine."""

import importlib
from typing import TYPE_CHECKING, Any

from .batched.kmeans_batched import BatchedResult, kmeans_batched
from .compiling import precompile
from .curation.near_duplicates import near_duplicates
from .empty_clusters import EmptyClusterWarning
from .extras import require
from .files.dataset import Dataset
from .files.opening import read
from .fit.kmeans import kmeans
from .fit.restarts import Step
from .hierarchical.hierarchy import Hierarchy, hierarchy
from .kmeans1d.kmeans_1d import Optimum, kmeans_1d
from .loop.iterate import Iteration
from .loop.verify import VerificationError
from .model.match import match_clusters
from .model.nearest import nearest
from .model.result import KMeansResult, Stats, load
from .protocols import Distances
from .quantize.codebooks import train_codebooks
from .quantize.quantizers import ProductQuantizer, ResidualQuantizer
from .selection.choose_k import KChoice, choose_k
from .version import __version__

__all__ = [
    "BatchedResult",
    "Dataset",
    "Distances",
    "EmptyClusterWarning",
    "Hierarchy",
    "Iteration",
    "KChoice",
    "KMeansResult",
    "Optimum",
    "ProductQuantizer",
    "ResidualQuantizer",
    "Stats",
    "Step",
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

if TYPE_CHECKING:
    from . import faiss as faiss
    from . import plots as plots
    from .estimators.classes import KMeans as KMeans
    from .estimators.classes import MiniBatchKMeans as MiniBatchKMeans
    from .estimators.functions import k_means as k_means
    from .estimators.functions import kmeans_plusplus as kmeans_plusplus


def __getattr__(name: str) -> Any:
    """The interfaces load on first use, so that importing fastlloyd imports no scikit-learn."""
    if name in ("faiss", "plots"):
        return importlib.import_module(f".{name}", __name__)
    if name in ("KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"):
        require("sklearn", "sklearn")
        module = "functions" if name.islower() else "classes"
        return getattr(importlib.import_module(f".estimators.{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
