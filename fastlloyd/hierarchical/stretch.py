"""Moving an index's centres, so that a query first reads the lists that hold its neighbours.

In many columns, the mean of a loose cluster lies much nearer the middle of the data than its rows
do. Such a centre is a *hub*: it is near every query, though few of its rows are. So a loose
cluster's centre moves outward, and a tight one's inward. Inertia rises only by the square of that.
"""

from typing import Any

import numpy as np

from ..kernels.exact.measure import own_distances
from ..kernels.exact.rows import view_rows
from ..protocols import CellSource
from ..thresholds.answer import HUB_CLUSTERS, HUB_COLUMNS
from .emphasis import spreads
from .steps import Clusters, Job
from .swaps import survey

#: On average, a cluster's rows are farther from the middle than its centre is by its spread. The
#: centre makes up this share of that, less what a usual centre would.
SHARE = 0.5
#: It moves by at most this share of its cluster's radius.
FARTHEST = 0.5
#: A spread counts as at most this many times the centre's distance from the middle.
LOOSEST = 8


def stretch(source: CellSource, clusters: Clusters, labels: Any, job: Job) -> None:
    """Move the centres in place. On the sphere they are all as far out already."""
    centers, largest = clusters.centers, np.finfo(source.dtype).max
    if source.spherical or len(centers) < HUB_CLUSTERS or source.d < HUB_COLUMNS:
        return
    own = spreads(clusters.weights, survey(source, labels, clusters, job).errors)
    middle = np.median(centers, axis=0, keepdims=True)
    outward = own_distances(source.team, view_rows(centers), middle, None)
    outward = np.maximum(outward, own / LOOSEST)
    looseness = np.divide(own, outward, out=np.zeros(len(own)), where=outward > 0)
    factors, most = np.sqrt(1 + SHARE * looseness), FARTHEST * np.sqrt(looseness)
    shares = np.clip(factors / np.median(factors) - 1, -most, most)
    moved = centers + (centers - middle) * shares[:, None]
    centers[:] = moved.clip(-largest, largest).astype(source.dtype)
