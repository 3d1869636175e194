"""Memory, mapped files, small fits, the command line, and how well "auto" chooses."""

import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import fastlloyd
from fastlloyd.data.memory import available_memory

from .datasets import CLUSTERS, common_start, enlarged, load
from .timing import fastest, fixed, row, take_turns


def memory():
    """Peak memory beyond X against its limit, and the time of ten times the rows."""
    row(
        "rows",
        "columns",
        "k",
        "seconds an iteration",
        "peak MB",
        "half of X + 64 bytes a row",
        "MB of centres",
    )
    for name, most, k in (("sift", 1_000_000, 16_384), ("pixels", 10_000_000, 1024)):
        for n in (most // 10, most):
            X = enlarged(name, n)
            fit = partial(fastlloyd.kmeans, X, **fixed(common_start(X, k)) | {"max_iter": 15})
            seconds, result = fastest(fit)
            tracemalloc.start()
            fit()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            row(
                f"{n:,}",
                X.shape[1],
                k,
                seconds / result.n_iter,
                peak / 1e6,
                (X.nbytes / 2 + 64 * n) / 1e6,
                result.centers.nbytes / 1e6,
            )


def mapped(rows=6_000_000, cap=1_500_000_000):
    """A 3 GB file, while this process holds all but ``cap`` bytes of memory (Linux, no swap)."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), enlarged("sift", rows))
        X = np.load(path, mmap_mode="r")
        options = fixed(common_start(X, 1024)) | {"max_iter": 10}
        names = "auto", "lloyd", "hamerly"
        for name in names:
            fastlloyd.kmeans(X[:20_000], algorithm=name, **options)  # compiles or loads the kernels
        os.sync()
        ballast = np.ones(available_memory() - cap, np.uint8)
        row("algorithm", "seconds", "the file's size, times read")
        for name in names:
            before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
            seconds, fit = fastest(partial(fastlloyd.kmeans, X, algorithm=name, **options), most=1)
            blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before
            row(f"{name} ({fit.stats.algorithm})", seconds, 512 * blocks / X.nbytes)
        del ballast


def auto():
    """The time of "auto" over that of the best named algorithm, and over that of "lloyd"."""
    random = np.random.default_rng(0)
    sets = {name: random.permutation(load(name))[:50_000] for name in CLUSTERS}
    sets |= {f"noise x {d}": random.random((50_000, d), np.float32) for d in (4, 16, 128)}
    row("data", *(f"k = {k}" for k in (10, 50, 100, 500)))
    for name, X in sets.items():
        cells = []
        names = ["auto", "lloyd", "hamerly", "yinyang", "cohort"] + ["boxes"] * (X.shape[1] <= 4)
        for k in (10, 50, 100, 500):
            fit = partial(fastlloyd.kmeans, X, **fixed(common_start(X, k)))
            times = {
                a: run[0]
                for a, run in take_turns({a: partial(fit, algorithm=a) for a in names}).items()
            }
            ours = times.pop("auto")
            cells.append(f"{ours / min(times.values()):.2f}, {ours / times['lloyd']:.2f}")
        row(name, *cells)


def small_fits():
    from sklearn.cluster import KMeans

    X = np.random.default_rng(0).normal(size=(100, 4))
    models = {
        cls.__module__.partition(".")[0]: cls(8, random_state=0).fit(X)
        for cls in (fastlloyd.KMeans, KMeans)
    }
    for method, rows in (("fit", X), ("predict", X[:1])):
        runs = take_turns(
            {name: partial(getattr(model, method), rows) for name, model in models.items()}, 20
        )
        row(
            f"warm {method}, ms",
            *(f"{name} {seconds * 1e3:.3g}" for name, (seconds, _) in runs.items()),
        )


def command_line():
    """What the command adds to the library call, and its private memory on a 4 GB file (Linux)."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        command = [
            sys.executable,
            "-m",
            "fastlloyd",
            "fit",
            path,
            "--out",
            Path(folder, "out"),
            "--force",
        ]
        for name, k in CLUSTERS.items():
            np.save(path, X := load(name))
            shell = partial(
                subprocess.run,
                [*command, "-k", str(k), "--no-report"],
                check=True,
                capture_output=True,
            )
            runs = take_turns(
                {"library": partial(fastlloyd.kmeans, X, k, random_state=0), "command": shell}, 2
            )
            row(name, *(f"{kind} {seconds:.2f} s" for kind, (seconds, _) in runs.items()))
        np.save(path, enlarged("sift", 8_000_000))
        began = time.perf_counter()
        process = subprocess.Popen([*command, "-k", "256", "--max-iter", "25"])
        private = 0
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                private = (
                    max(private, int(line.split()[1])) if line.startswith("RssAnon") else private
                )
            time.sleep(0.02)
        row(
            f"{path.stat().st_size / 1e9:.1f} GB",
            f"{time.perf_counter() - began:.0f} s",
            f"{private / 1e3:.0f} MB private",
        )
