"""Where the data lives. Each backend is a :class:`~fastlloyd.protocols.Source` for the one loop."""

import importlib
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ..compatibility import refuse_conflicts
from ..data.checks import as_choice, as_count, as_matrix, as_weights, is_remote, is_sparse
from ..data.intake import as_rows
from ..data.memory import exceeds_memory
from ..data.weights import scale_weights
from ..kernels.runtime.threads import Team
from ..protocols import Source
from .dense import DenseSource
from .slabs import SlabbedSource
from .sparse import SparseSource, as_csr

METRICS = ("euclidean", "cosine")
DEVICES = ("cpu", "cuda")
InMemory = DenseSource | SparseSource


def make_team(n_threads: Any) -> Team:
    return Team(None if n_threads is None else as_count(n_threads, "n_threads"))


def local_source(X: Any, sample_weight: Any, metric: str, team: Team) -> InMemory:
    spherical = as_choice(metric, "metric", METRICS) == "cosine"
    X = X if isinstance(X, np.ndarray) else as_rows(X)[0]
    X = as_csr(X) if is_sparse(X) else as_matrix(X, "X")
    weights = scale_weights(
        team, None if sample_weight is None else as_weights(sample_weight, X.shape[0])
    )
    if is_sparse(X):
        return SparseSource(team, X, weights, spherical)
    return (SlabbedSource if exceeds_memory(X) else DenseSource)(team, X, weights, spherical)


def open_source(
    X: Any, sample_weight: Any, metric: str, team: Team, device: str = "cpu"
) -> AbstractContextManager[Source]:
    """Check the data, and pick the backend for where it lives."""
    on_gpu = as_choice(device, "device", DEVICES) == "cuda"
    if not on_gpu and not is_remote(X):
        return nullcontext(local_source(X, sample_weight, metric, team))
    refuse_conflicts(rows=X, device=device)
    backend = importlib.import_module(".cuda.source" if on_gpu else ".dask.source", __name__)
    return backend.open_source(
        X, sample_weight, as_choice(metric, "metric", METRICS) == "cosine", team
    )
