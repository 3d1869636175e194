"""The docs' matrix, the table in the code and what the calls do all agree."""

import re
from functools import partial
from pathlib import Path

import dask.array as da
import faiss
import pytest
from scipy import sparse
from support import blobs

import fastlloyd
from fastlloyd.compatibility import CONFLICTS, CUDA, DASK, GPU_ARRAY, SPARSE

X = blobs(60, 4)
COLUMNS = SPARSE, DASK, GPU_ARRAY, CUDA
OPTIONS = {
    CUDA: {"device": "cuda"},
    "init='hierarchical'": {"init": "hierarchical"},
    "init as a function": {"init": lambda rows, k, random_state: X[:k]},
    "centres as init": {"init": X[:2]},
    **{name: {name: True} for name in ("standardize", "refine", "verify", "track_inertia")},
    **{name: {name: 30} for name in ("size_min", "size_max", "batch_size", "train_size")},
    **{name: {name: 30.0} for name in ("weight_min", "weight_max")},
    "trim": {"trim": 0.1},
    "algorithm": {"algorithm": "elkan"},
    "empty": {"empty": "keep"},
    "n_local_trials": {"n_local_trials": 1},
}
CALLS = {
    **{name: partial(fastlloyd.kmeans, n_clusters=2, **OPTIONS[name]) for name in OPTIONS},
    "hierarchy": partial(fastlloyd.hierarchy, n_clusters=2),
    "hierarchy with size_max": partial(fastlloyd.hierarchy, n_clusters=2, size_max=30),
    "choose_k": partial(fastlloyd.choose_k, ks=[2]),
    "near_duplicates": lambda rows: fastlloyd.near_duplicates(rows, [0] * 60, 0.9),
    "faiss.build": lambda rows: fastlloyd.faiss.build(faiss.index_factory(4, "IVF2,Flat"), rows),
    "kmeans_batched": lambda rows: fastlloyd.kmeans_batched(rows, 2, groups=[0] * 60),
    "kmeans_1d": lambda rows: fastlloyd.kmeans_1d(rows, 2),
    "train_codebooks": lambda rows: fastlloyd.train_codebooks(rows, 2, 2),
    "ProductQuantizer": lambda rows: fastlloyd.ProductQuantizer(2, 2).fit(rows),
    "ResidualQuantizer": lambda rows: fastlloyd.ResidualQuantizer(2, 2).fit(rows),
    "MiniBatchKMeans": lambda rows: fastlloyd.MiniBatchKMeans(2).fit(rows),
    "transform": lambda rows: fastlloyd.KMeans(2).fit(X).transform(rows),
}


class OnGpu:
    shape, ndim, __cuda_array_interface__ = X.shape, 2, {}


def documented():
    """Each row of the matrix, with all that it refuses."""
    page = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
    section = page.split("## What works with what")[1].split("\n## ")[0]
    lines = re.findall(r"^\| (`.*) \|$", section.replace('"', "'"), re.MULTILINE)
    for name, *cells, others in (line.replace("`", "").split("|") for line in lines):
        refused = {kind for kind, cell in zip(COLUMNS, cells, strict=True) if cell.strip() == "no"}
        yield name.strip(), refused | {other.strip() for other in others.split(",")} - {""}


def test_the_docs_show_the_table():
    assert dict(documented()) == {name: set(others) for name, others in CONFLICTS.items()}


@pytest.mark.parametrize(
    ("name", "other"), [(name, other) for name in CONFLICTS for other in CONFLICTS[name]]
)
def test_each_conflict_is_refused_by_name(name, other):
    rows = {SPARSE: sparse.csr_array(X), DASK: da.from_array(X), GPU_ARRAY: OnGpu()}.get(other, X)
    message = f"{name.split()[-1]} does not work with {other}"
    with pytest.raises(fastlloyd.UnsupportedError, match=message):
        CALLS[name](rows, **OPTIONS.get(other, {}))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CONFLICTS if SPARSE not in CONFLICTS[name]])
def test_the_others_take_sparse_rows(name):
    assert CALLS[name](sparse.csr_array(X)) is not None


def test_older_handlers_catch_a_refusal():
    for caught in (ValueError, TypeError, NotImplementedError):
        assert issubclass(fastlloyd.UnsupportedError, caught)
    with pytest.raises(fastlloyd.UnsupportedError):
        fastlloyd.KMeans(2, weight_max=40, size_max=40).fit(X)
    with pytest.raises(fastlloyd.UnsupportedError):
        fastlloyd.faiss.Kmeans(4, 2, spherical=True, int_centroids=True)
