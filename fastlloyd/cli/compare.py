"""``fastlloyd compare`` and ``fastlloyd demo``."""

import time
from argparse import Namespace
from typing import Any

import numpy as np

from ..algorithms import ALGORITHMS
from ..algorithms.boxes import NARROW_COLUMNS
from ..data.checks import is_sparse
from ..fit.kmeans import kmeans
from .console import Answer
from .flags import options_of
from .inputs import inputs_of, open_data

#: The options that every run shares.
OPTIONS = "random_state", "max_iter", "tol", "metric", "n_threads"


def _race(X: Any, k: int, max_iter: int, **options: Any) -> Answer:
    """Every algorithm runs from the same seeds, after a short run that compiles it."""
    names: list[Any] = [
        name
        for name in ALGORITHMS
        if name != "plain" and (name != "boxes" or X.shape[1] <= 2 * NARROW_COLUMNS)
    ]
    start = kmeans(X, k, max_iter=1, **options).centers
    rows = list[dict[str, Any]]()
    lines = [f"{'algorithm':<18}{'seconds':>9}{'distances saved':>18}   identical to Lloyd"]
    first = None
    names = ["lloyd", "auto"] if is_sparse(X) else [*names, "auto"]
    for name in names:
        try:
            kmeans(X, k, init=start, algorithm=name, max_iter=2, **options)
            began = time.perf_counter()
            result = kmeans(X, k, init=start, algorithm=name, max_iter=max_iter, **options)
        except MemoryError as error:
            lines.append(f"{name:<18}skipped: {error}")
            continue
        seconds, first = time.perf_counter() - began, first or result
        same = all(
            np.array_equal(getattr(result, part), getattr(first, part))
            for part in ("centers", "labels", "inertia", "n_iter")
        )
        rows.append(
            {"algorithm": name, "seconds": seconds, "saved": result.stats.saved, "identical": same}
        )
        title = f"auto ({result.stats.algorithm})" if name == "auto" else name
        lines.append(
            f"{title:<18}{seconds:>9.3f}{result.stats.saved:>18.1%}   {'yes' if same else 'NO'}"
        )
    if first is None:
        raise MemoryError("no algorithm fits in memory")
    lines.append(
        f"{X.shape[0]:,} x {X.shape[1]:,}, k = {k:,}: {first.n_iter} iterations, inertia "
        f"{first.inertia:.6g}"
    )
    summary = {
        "algorithms": rows,
        "identical": all(row["identical"] for row in rows),
        "inertia": first.inertia,
        "n_iter": first.n_iter,
    }
    return summary, "\n".join(lines)


def run(args: Namespace) -> Answer:
    """Time each algorithm, and check that all give Lloyd's answer."""
    options = options_of(args)
    with open_data(args) as data:
        shared = {name: getattr(options, name) for name in OPTIONS}
        X = inputs_of(data, args).X
        return _race(X, options.n_clusters, sample_weight=data.weights, **shared)


def demo(args: Namespace) -> Answer:
    """Run compare on generated data."""
    random = np.random.RandomState(0)
    X = random.normal(size=(100, 32))[random.randint(100, size=50_000)] + random.normal(
        size=(50_000, 32)
    )
    return _race(X.astype(np.float32), 256, 300, random_state=0, n_threads=args.n_threads)
