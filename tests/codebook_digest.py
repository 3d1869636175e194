"""The one answer of batches, lines and quantisers, as a hash that no machine may change.

    python tests/codebook_digest.py [THREADS]

prints the digest, and fails if it is another.
"""

import hashlib
import sys

import numpy as np

import fastlloyd

#: It changes only if the contract's rules for codebooks do.
EXPECTED = "3092516c9865b52ecfe23ad6b53f6fa93f37a27a34e06a4759c63d7d6b2855f4"


def answers(threads):
    random, options = np.random.RandomState(0), {"random_state": 0, "n_threads": threads}
    X = random.random_sample((40, 60))[random.randint(40, size=3000)] * 200
    X, weights = X + random.random_sample(X.shape) * 55, random.random_sample(3000)
    for x, own in ((X.T, None), (X[:, 0], weights), (np.arange(1000.0), None)):  # the last has ties
        yield from vars(fastlloyd.kmeans_1d(x, 37, sample_weight=own, n_threads=threads)).values()
    groups = {"groups": random.randint(9, size=3000), "sample_weight": weights, "metric": "cosine"}
    for fit in (
        fastlloyd.kmeans_batched(X.reshape(200, 100, 9).astype("f4"), 7, n_init=2, **options),
        fastlloyd.kmeans_batched(X[:, :19], 10, init="random", n_init=2, **groups, **options),
    ):
        yield from (fit.centers, fit.labels, fit.inertia, fit.n_iter, fit.seeds)
    for quantizer, rows, own in (
        (fastlloyd.ProductQuantizer(12, 50, train_size=2000, **options), X.astype("u1"), None),
        (fastlloyd.ResidualQuantizer(2, 40, **options), X, weights),
    ):
        quantizer.fit(rows, own)
        yield from (quantizer.codebooks, quantizer.encode(rows), quantizer.error(rows, own))


def digest(threads):
    return hashlib.sha256(b"".join(np.array(a).tobytes() for a in answers(threads))).hexdigest()


if __name__ == "__main__":
    print(found := digest(int(sys.argv[1]) if len(sys.argv) > 1 else 2))
    if found != EXPECTED:
        sys.exit(f"expected {EXPECTED}")
