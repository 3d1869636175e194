"""The parts of a faiss inverted-file index that can be built, and what faiss calls them."""

import re
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.containers import UnsupportedError
from ..extras import require
from ..quantize.codes import MOST_CODES

#: By exact class, as a subclass keeps more than these do.
_LISTS = "IndexIVFFlat", "IndexIVFPQ", "IndexIVFScalarQuantizer"
_QUANTIZERS = "IndexFlat", "IndexFlatL2", "IndexFlatIP", "IndexHNSWFlat"


def cause_of(error: RuntimeError) -> str:
    """faiss's message, without the place in its source."""
    return re.sub(r"^Error in .*?:\d+: ", "", str(error), flags=re.DOTALL)


def _refuse(what: str, advice: str) -> None:
    raise UnsupportedError(f"build does not work with {what}: {advice}")


class InvertedFile:
    """Making one checks the index, and changes nothing in it."""

    def __init__(self, index: Any) -> None:
        self.faiss = faiss = require("faiss", "faiss")
        if not isinstance(index, faiss.Index | faiss.IndexBinary):
            raise TypeError(f"index must be a faiss index, not {type(index).__name__}")
        self.transforms, self._wrappers = list[Any](), list[Any]()
        self.lists = faiss.downcast_index(index) if isinstance(index, faiss.Index) else index
        while isinstance(self.lists, faiss.IndexPreTransform):
            self._wrappers.append(self.lists)
            self.transforms += map(self.lists.chain.at, range(self.lists.chain.size()))
            self.lists = faiss.downcast_index(self.lists.index)
        if (kind := type(self.lists).__name__) not in _LISTS:
            _refuse(kind, "it takes IVF with Flat, PQ or SQ lists, which hold their own IDs")
        self.quantizer = faiss.downcast_index(self.lists.quantizer)
        self.pq = self.lists.pq if kind == "IndexIVFPQ" else None
        self.by_product = self.lists.metric_type == faiss.METRIC_INNER_PRODUCT
        self._check_parts()

    def _check_parts(self) -> None:
        faiss, lists, quantizer = self.faiss, self.lists, self.quantizer
        if (kind := type(quantizer).__name__) not in _QUANTIZERS:
            _refuse(f"{kind} as the quantiser", "it takes a flat one, or HNSW")
        if not self.by_product and lists.metric_type != faiss.METRIC_L2:
            names = (n for n in dir(faiss) if n.startswith("METRIC_"))
            name = next((n for n in names if getattr(faiss, n) == lists.metric_type), "this metric")
            _refuse(name, "it takes METRIC_L2 or METRIC_INNER_PRODUCT")
        if quantizer.metric_type != lists.metric_type:
            _refuse("a quantiser of another metric than its index", "give them the same one")
        if self.pq and self.pq.ksub > MOST_CODES:
            _refuse(f"PQ codes of {self.pq.nbits} bits", "the most is 16")
        if (lists.is_trained or quantizer.ntotal) and not self.has_centers:
            raise ValueError(f"the index has {lists.nlist} lists, but {quantizer.ntotal} centres")

    def check_adding(self, has_ids: bool, spill: bool) -> None:
        mapping, faiss = self.lists.direct_map.type, self.faiss
        if spill and self.lists.nlist < 2:
            raise ValueError("spill needs an index with two lists or more")
        if spill and mapping != faiss.DirectMap.NoMap:
            _refuse("spill and a direct map", "that has one place for each ID")
        if has_ids and mapping == faiss.DirectMap.Array:
            _refuse("ids and a direct map of the type Array", "use the type Hashtable")

    @property
    def has_centers(self) -> bool:
        return self.quantizer.ntotal == self.lists.nlist

    @property
    def centers(self) -> Array:
        return self.quantizer.reconstruct_n(0, self.lists.nlist)

    @property
    def codebooks(self) -> Array:
        assert self.pq
        return self.faiss.vector_to_array(self.pq.centroids).reshape(self.pq.M, self.pq.ksub, -1)

    def transform(self, rows: Array, count: int | None = None) -> Array:
        """As float32, and through all of the transforms or the first ``count``."""
        rows = np.ascontiguousarray(rows, np.float32)
        for step in self.transforms[:count]:
            rows = step.apply(rows)
        return rows

    def next_id(self) -> int:
        """faiss's, which is the number of entries, but counting a spilled row once."""
        lists, highest = self.lists.invlists, -1
        for number in range(lists.nlist if self.lists.ntotal else 0):
            if size := lists.list_size(number):
                ids = lists.get_ids(number)
                highest = max(highest, int(self.faiss.rev_swig_ptr(ids, size).max()))
                lists.release_ids(number, ids)
        return min(self.lists.ntotal, highest + 1)

    def add_rows(self, rows: Array, labels: Array, ids: Array | None) -> None:
        """Transformed rows, which faiss encodes."""
        address, labels = self.faiss.swig_ptr, labels.astype(np.int64)
        self.lists.add_core(
            len(rows), address(rows), None if ids is None else address(ids), address(labels)
        )
        self.follow_lists()

    def add_codes(self, packed: Array, labels: Array, ids: Array | None) -> None:
        """faiss reads a list's number, lowest byte first, before each row's codes."""
        numbers = labels.astype("<i8")[:, None].view(np.uint8)[:, : self.lists.coarse_code_size()]
        self.lists.add_sa_codes(np.hstack((numbers, packed)), ids)
        self.follow_lists()

    def follow_lists(self) -> None:
        for wrapper in self._wrappers:
            wrapper.ntotal, wrapper.is_trained = self.lists.ntotal, self.lists.is_trained
