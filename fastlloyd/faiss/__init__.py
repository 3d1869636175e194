"""faiss's interface, on fastlloyd's engine."""

from .building import build
from .kmeans import (
    ClusteringInitMethod_KMEANS_PLUS_PLUS,
    ClusteringInitMethod_RANDOM,
    ClusteringParameters,
    Index,
    InputError,
    Kmeans,
    get_num_gpus,
)

__all__ = [
    "ClusteringInitMethod_KMEANS_PLUS_PLUS",
    "ClusteringInitMethod_RANDOM",
    "ClusteringParameters",
    "Index",
    "InputError",
    "Kmeans",
    "build",
    "get_num_gpus",
]

for _class in ClusteringParameters, Index, InputError, Kmeans:
    _class.__module__ = __name__  # for pickles
