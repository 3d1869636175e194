"""What does not work with what. docs/api.md shows this table, and a test holds the two together."""

from typing import Any

import numpy as np

from .data.containers import UnsupportedError, is_on_gpu, is_remote, is_sparse

SPARSE, DASK, GPU_ARRAY = "a sparse matrix", "a Dask collection", "a GPU array"
CUDA = "device='cuda'"

_ELSEWHERE = DASK, GPU_ARRAY, CUDA  # the rows are not in this process's memory
_NOT_A_HOST_ARRAY = SPARSE, DASK, GPU_ARRAY
BY_SIZE, BY_WEIGHT = ("size_min", "size_max"), ("weight_min", "weight_max")
LIMITS = *BY_SIZE, *BY_WEIGHT
#: Options of Lloyd's iteration, which mini-batch k-means does not have.
FULL_FIT_ONLY = (
    "algorithm",
    "empty",
    "train_size",
    "refine",
    *LIMITS,
    "trim",
    "n_local_trials",
    "verify",
    "track_inertia",
)

#: For each option or call, all that it refuses.
CONFLICTS: dict[str, tuple[str, ...]] = {
    CUDA: (SPARSE, DASK),
    "init='hierarchical'": (SPARSE,),
    "init as a function": (DASK,),
    "verify": (DASK,),
    "standardize": (SPARSE, GPU_ARRAY),
    **dict.fromkeys(BY_SIZE, _ELSEWHERE),
    **dict.fromkeys(BY_WEIGHT, (*_ELSEWHERE, *BY_SIZE)),
    "trim": _ELSEWHERE,
    "batch_size": (*_ELSEWHERE, *FULL_FIT_ONLY),
    "hierarchy": (SPARSE,),
    "hierarchy with size_max": (SPARSE, *_ELSEWHERE),
    "choose_k": (DASK, GPU_ARRAY, *LIMITS, "trim", "centres as init"),
    "near_duplicates": _NOT_A_HOST_ARRAY,
    "faiss.build": _NOT_A_HOST_ARRAY,
    "kmeans_batched": _NOT_A_HOST_ARRAY,
    "kmeans_1d": _NOT_A_HOST_ARRAY,
    "train_codebooks": _NOT_A_HOST_ARRAY,
    "ProductQuantizer": _NOT_A_HOST_ARRAY,
    "ResidualQuantizer": _NOT_A_HOST_ARRAY,
    "MiniBatchKMeans": (DASK, GPU_ARRAY),
    "transform": (DASK, GPU_ARRAY),
}

_ADVICE = {
    ("init as a function", DASK): "pass its centres as an array",
    ("verify", DASK): "it compares every label on one machine",
    ("standardize", SPARSE): "it would become dense",
    ("standardize", GPU_ARRAY): f"pass an array on the host, with {CUDA}",
    ("transform", DASK): "nor does fit_transform; use fit, and then nearest",
    ("choose_k", "centres as init"): "they are those of one k, so name a method or give a callable",
}


def refuse_conflicts(*features: str, rows: Any = None, device: str = "cpu") -> None:
    """Raise unless the ``features`` all work with each other, the ``rows`` and the ``device``."""
    used = [*features, CUDA] if device == "cuda" else list(features)
    if not (rows is None or isinstance(rows, np.ndarray)):
        kinds = (SPARSE, is_sparse), (DASK, is_remote), (GPU_ARRAY, is_on_gpu)
        used += (kind for kind, is_of_kind in kinds if is_of_kind(rows))
    for feature in used:
        for other in CONFLICTS.get(feature, ()):
            if other in used:
                advice = f": {_ADVICE[feature, other]}" if (feature, other) in _ADVICE else ""
                raise UnsupportedError(f"{feature} does not work with {other}{advice}")
