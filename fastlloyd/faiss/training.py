"""Training an inverted-file index: its transforms, then its centres, and then its codes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..data.blocks import block_rows, collect
from ..hierarchical.hierarchy import hierarchy
from ..kernels.runtime.threads import Team
from ..quantize.quantizers import ProductQuantizer
from ..seeding.uniform import draw_sample
from .filing import Filing, has_direction, squared_lengths
from .ivf import InvertedFile, cause_of

#: For a transform: as many rows as faiss's OPQ would keep.
TRANSFORM_ROWS = 1 << 16
#: For the length of the centres of an index by inner products.
LENGTH_ROWS = 1 << 10
#: The centres train on a sample only if that is at most this share of the rows, as it is a copy.
SAMPLE_SHARE = 1 / 4
#: For the codebooks, no row counts more than this many times a usual one, or that much less.
MOST_WEIGHT = 256


class Lesson(NamedTuple):
    ivf: InvertedFile
    X: Array
    team: Team
    random: np.random.RandomState
    scratch: Path | None  #: the folder for transformed rows that are too many for memory

    def positions(self, count: int) -> Array:
        n = len(self.X)
        return draw_sample(n, count, self.random) if count < n else np.arange(n)

    def sample(self, count: int, transforms: int | None = None) -> Array:
        return self.ivf.transform(self.X[self.positions(count)], transforms)

    def gathered(self, positions: Array) -> Array:
        """Any number of transformed rows."""
        step, shape = block_rows(self.X), (len(positions), self.ivf.lists.d)
        blocks = (self.X[positions[first : first + step]] for first in range(0, shape[0], step))
        return collect(map(self.ivf.transform, blocks), shape, np.float32, self.scratch)


def check_enough_rows(index: InvertedFile, n: int) -> None:
    needs = {"lists": 1 if index.has_centers else index.lists.nlist}
    if index.pq and not index.lists.is_trained:
        needs["codes in each PQ codebook"] = index.pq.ksub
    for what, count in needs.items():
        if n < count:
            raise ValueError(f"X has {n:,} rows, too few to train an index of {count:,} {what}")


def _rows_for_centers(lesson: Lesson) -> Array:
    index, X, team = lesson[:3]
    count = index.lists.nlist * max(index.lists.cp.max_points_per_centroid, 1)
    if not index.transforms and count > SAMPLE_SHARE * len(X):
        positions, rows = np.arange(len(X)), X
    else:
        rows = lesson.gathered(positions := lesson.positions(count))
    if index.by_product and not (usable := has_direction(team, rows)).all():
        check_enough_rows(index, int(usable.sum()))
        return lesson.gathered(positions[usable])
    return rows


def _usual_projection(rows: Array, units: Array) -> float:
    """A length for all the centres, which changes no row's list and leaves short residuals."""
    products = np.multiply(rows, units, dtype=np.float64).cumsum(axis=1)[:, -1]  # in a fixed order
    return length if (length := float(np.median(products))) > 0 else 1.0


def _train_centers(lesson: Lesson) -> None:
    index, rows = lesson.ivf, _rows_for_centers(lesson)
    tree = hierarchy(
        rows,
        index.lists.nlist,
        metric="cosine" if index.by_product else "euclidean",
        random_state=lesson.random,
        n_threads=lesson.team.size,
    )
    centers = tree.centers
    if index.by_product:
        some = slice(None, None, 1 + len(rows) // LENGTH_ROWS)
        centers = centers * _usual_projection(rows[some], centers[tree.labels[some]])
    index.quantizer.add(np.ascontiguousarray(centers, np.float32))


def _for_relative_error(team: Team, residuals: Array) -> Array | None:
    """Weights. Where residuals are short, neighbours lie close, and need finer codes."""
    squares = squared_lengths(team, residuals)
    if not (usual := np.median(squares)):
        return None
    return usual / squares.clip(usual / MOST_WEIGHT, usual * MOST_WEIGHT)


def _train_codes(lesson: Lesson, spill: bool) -> None:
    index, lists, team = lesson.ivf, lesson.ivf.lists, lesson.team
    if not (index.pq or hasattr(lists, "sq")):
        return
    filing, rows = Filing(index, team, spill), lesson.sample(lists.train_encoder_num_vectors())
    labels, *seconds = filing.labels(rows)
    for second in seconds:
        labels[1::2] = second[1::2]
    rows = filing.stored(rows, labels)
    if not (pq := index.pq):
        lists.sq.train(rows)
        return
    codes = ProductQuantizer(
        pq.M, pq.ksub, train_size=None, random_state=lesson.random, n_threads=team.size
    )
    codebooks = codes.fit(rows, sample_weight=_for_relative_error(team, rows)).codebooks
    index.faiss.copy_array_to_vector(codebooks.ravel(), pq.centroids)
    # This is slow, and of no use to other searches.
    if lists.do_polysemous_training and lists.polysemous_ht:
        ordering = lists.polysemous_training or index.faiss.PolysemousTraining()
        ordering.optimize_pq_for_hamming(pq, len(rows), index.faiss.swig_ptr(rows))
    if lists.by_residual:
        lists.precompute_table()


def train(lesson: Lesson, spill: bool) -> None:
    """Whatever is not trained yet."""
    index = lesson.ivf
    for earlier, transform in enumerate(index.transforms):
        try:
            if not transform.is_trained:
                transform.train(lesson.sample(TRANSFORM_ROWS, earlier))
        except RuntimeError as error:
            raise ValueError(f"faiss cannot train a transform on X: {cause_of(error)}") from None
    if not index.has_centers:
        _train_centers(lesson)
    if not index.lists.is_trained:
        _train_codes(lesson, spill)
    index.lists.is_trained = True
    index.follow_lists()
