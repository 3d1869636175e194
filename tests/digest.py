"""The one answer, as a hash that no machine, thread count or version of Numba may change.

    python tests/digest.py [--threads N] [--backwards]

prints the digest and the byte screen's instruction, and fails if the digest is another.
"""

import argparse
import hashlib
import sys
import warnings

import numpy as np
from numba import njit

import fastlloyd
from fastlloyd.algorithms import ALGORITHMS
from fastlloyd.kernels.exact import rows
from fastlloyd.kernels.simd import memory, target

#: It changes only if the contract's arithmetic does.
EXPECTED = "3f9f372ca95cbee64d443a05c1e77901101d9e1503bb8de7ae164537e1569a02"
#: The same for the rules of a hierarchy, refining by swaps, standardizing, spill and duplicates.
EXPECTED_TREES = "244658e9d70110859799cefd3a10070aefa7498281b4c0c33ab2eae0e9f783ec"
#: The same for limits, trimming, and a start with too few centres.
EXPECTED_STEERED = "4ddfdb0e7a7468db7ff409f4519b1a0fe18d8e4b52aa3c79d9ab32fb7967e9ae"


@njit(fastmath=True)
def careless(x):
    """A caller's fast-math flags must not reach the distance."""
    return rows.distance(memory.at(x[0], 0), memory.at(x[1], 0), x.shape[1])


def answer_of(fit):
    return fit.centers.tobytes(), fit.labels.tobytes(), fit.inertia, fit.n_iter


def answers_of(X, options, order):
    names = list(ALGORITHMS)[::order]
    return {answer_of(fastlloyd.kmeans(X, 40, algorithm=name, **options)) for name in names}


def digest(threads, backwards):
    """Going backwards compiles the kernels in another order."""
    order, found = -1 if backwards else 1, {}
    if backwards:
        careless(np.ones((2, 40)))
    for d, dtype in [(3, "f8"), (45, "f4"), (64, "u1"), (20, "f2")][::order]:
        random = np.random.RandomState(0)
        X = random.random_sample((20, d))[random.randint(20, size=3000)] * 200
        X = (X + random.random_sample((3000, d)) * 55).astype(dtype)
        options = {"random_state": 0, "n_threads": threads}
        if d == 45:
            options |= {"metric": "cosine", "sample_weight": random.random_sample(3000)}
        if X.itemsize < 4:  # such rows have the fit of their float32 values, and are hashed as f8
            single = answer_of(fastlloyd.kmeans(X.astype("f4"), 40, **options))
            assert answers_of(X, options, order) == {single}, f"{dtype} and float32 disagree"
            X = X.astype("f8")
        found[d] = answers_of(X, options, order)
    assert all(len(answers) == 1 for answers in found.values()), "the algorithms disagree"
    return hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()


def digest_of_trees(threads):
    """Large enough for regions and sketches. One-hot rows get stuck, and are reseeded."""
    random = np.random.RandomState(0)
    X = random.random_sample((300, 48))[random.randint(300, size=18_000)] * 200
    X = ((X + random.random_sample(X.shape) * 55) * 8 // np.arange(8, 56)).astype("f4")
    options = {"random_state": 0, "n_threads": threads}
    fit = fastlloyd.kmeans(X, 4200, init="hierarchical", max_iter=5, **options)
    weights = random.random_sample(3000)
    options |= {"metric": "cosine", "sample_weight": weights, "standardize": True}
    tree = fastlloyd.hierarchy(X[:3000], 100, **options)
    arrays = fit.centers, fit.labels, tree.labels, *tree.levels[0], *tree.levels[1]
    tied = np.eye(20, dtype="f4")[random.randint(20, size=(3000, 2))].reshape(-1, 40)
    stuck = fastlloyd.hierarchy(tied, 200, random_state=0, n_threads=threads)
    refined = fastlloyd.kmeans(X[:3000], 100, init="hierarchical", refine=True, **options)
    index = fastlloyd.hierarchy(X, 200, random_state=0, n_threads=threads)
    arrays += index.centers, index.spill(X, n_threads=threads)
    for probes in 2, "all":
        search = {"against": X[:3000], "return_similarity": True, "n_threads": threads}
        arrays += fastlloyd.near_duplicates(X[3000:], index, 0.9955, probes, **search)
    arrays += stuck.centers, stuck.labels, refined.centers, refined.labels
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def digest_of_steered(threads):
    """The small whole numbers are full of ties and copies."""
    random, arrays = np.random.RandomState(0), []
    for d, levels in (2, 12), (24, 256):
        X = random.randint(levels, size=(2000, d)).astype("f4")
        options = {"random_state": 0, "n_threads": threads}
        weighted = options | {"sample_weight": random.random_sample(2000) + 0.1}
        fits = (
            fastlloyd.kmeans(X, 16, size_min=125, size_max=125, **options),
            fastlloyd.kmeans(X, 16, size_max=130, init=X[:5], **weighted),
            fastlloyd.hierarchy(X, 80, size_max=27, **options),
            fastlloyd.kmeans(X, 16, weight_min=70, weight_max=[76, 80] * 8, **weighted),
            fastlloyd.kmeans(X, 16, size_min=110, trim=0.05, **options),
            trimmed := fastlloyd.kmeans(X, 16, trim=0.05, **weighted),
        )
        arrays += [trimmed.outliers, *(fit.centers for fit in fits), *(fit.labels for fit in fits)]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--backwards", action="store_true")
    warnings.simplefilter("ignore")
    found = digest(**vars(args := parser.parse_args()))
    print(found, target.BYTE_DOT or "none")
    if found != EXPECTED:
        sys.exit(f"expected {EXPECTED}")
    if (trees := digest_of_trees(args.threads)) != EXPECTED_TREES:
        sys.exit(f"the trees' digest is {trees}, not {EXPECTED_TREES}")
    if (steered := digest_of_steered(args.threads)) != EXPECTED_STEERED:
        sys.exit(f"the digest of limits and trimming is {steered}, not {EXPECTED_STEERED}")


if __name__ == "__main__":
    main()
