"""Compiling ahead of time."""

import importlib.util

import numpy as np

from ..algorithms import ALGORITHMS
from ..backends import local_source, make_team
from .batched import kmeans_batched
from .hierarchy import hierarchy
from .kmeans import kmeans
from .line import kmeans_1d
from .minibatch import Schedule, fit_minibatch
from .near_duplicates import near_duplicates
from .nearest import nearest
from .quantizers import ProductQuantizer, ResidualQuantizer


def precompile() -> None:
    """Compile every CPU kernel into the on-disk cache, for example while building an image.

    The cache is for the CPU that this runs on. ``NUMBA_CACHE_DIR`` says where it goes.
    """
    random = np.random.RandomState(0)
    X = np.tile(random.random_sample((5000, 3)), (4, 1))
    matrices = [X]
    if importlib.util.find_spec("scipy"):
        from scipy.sparse import csr_array

        matrices.append(csr_array(X))
    for algorithm in ALGORITHMS:
        kmeans(X, 64, algorithm=algorithm, max_iter=3, random_state=0, n_threads=2)
    near_duplicates(X[:20], kmeans(X[:20], 2, random_state=0), 0.9)
    for steering in ({"size_min": 8, "size_max": 12}, {"trim": 0.1}):
        kmeans(X[:2000], 200, random_state=0, max_iter=3, **steering)
    hierarchy(X[:400], 40, size_max=10, random_state=0)
    kmeans_1d(X[:20, 0], 2)
    kmeans_batched(X[:40].reshape(2, 20, 3), 2, n_init=2, random_state=0)
    ProductQuantizer(3, 2, random_state=0).fit(X[:20]).error(X[:20])
    for dtype in (np.float32, np.float64):
        ResidualQuantizer(2, 2, random_state=0).fit(X[:20].astype(dtype))
    wide = random.random_sample((40_000, 48)) ** np.arange(1, 49)  # large enough for sketches
    model = kmeans(wide, 2048, max_iter=0, random_state=0)
    nearest(wide, model.centers, m=2)
    for _ in range(2):  # the second time, the centres are compared with those prepared
        model.predict(wide[:1])
    for matrix in matrices:
        start = np.vstack((X[:3], X[:1]))  # with an empty cluster to fill
        kmeans(matrix, 4, init=start, max_iter=2, refine=True, verify=True, random_state=0)
        nearest(matrix, X[:4], m=2)
        source = local_source(matrix, None, "euclidean", make_team(None))
        fit_minibatch(source, 4, "k-means++", Schedule(5000, 100, 1, 1, 0.0, 1, 0.01), random)
        source.table(X[:2])
