"""On a GPU: the exactness suite, then a race against PyTorch and, if installed, flash-kmeans."""

import importlib.util
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import fastlloyd

from .timing import ITERATIONS, fixed, row, take_turns


def torch_lloyd(X, start, chunk=16_384):
    """float32 matmul and argmin, a chunk of rows at a time."""
    import torch

    def label(centers):
        halves = centers.square().sum(dim=1) / 2
        return torch.cat(
            [
                torch.addmm(halves, rows, centers.T, alpha=-1).argmin(dim=1)
                for rows in X.split(chunk)
            ]
        )

    centers = start
    for _ in range(ITERATIONS):
        labels = label(centers)
        sizes = torch.bincount(labels, minlength=len(start))[:, None]
        centers = torch.where(
            sizes > 0, torch.zeros_like(start).index_add_(0, labels, X) / sizes, centers
        )
    return label(centers).cpu()


def _flash(X, start):
    from flash_kmeans import batch_kmeans_Euclid

    return batch_kmeans_Euclid(
        X[None], len(start), max_iters=ITERATIONS, tol=0.0, init_centroids=start[None].clone()
    )[0].cpu()


def gpu():
    fastlloyd.kmeans([[0.0]], 1, device="cuda")
    suite = Path(__file__).parents[1] / "tests/backends/cuda_checks.py"
    subprocess.run([sys.executable, "-m", "pytest", "-q", suite], check=True)
    import torch

    torch.set_float32_matmul_precision("highest")
    print(torch.cuda.get_device_name())
    for d, k in ((128, 4096), (768, 16_384)):
        random = np.random.default_rng(0)
        X = random.standard_normal((1_000_000, d), np.float32)
        X += random.standard_normal((2000, d), np.float32)[random.integers(2000, size=len(X))]
        on_gpu = torch.from_numpy(X).cuda()
        actions = {
            "fastlloyd": partial(fastlloyd.kmeans, on_gpu, device="cuda", **fixed(X[:k])),
            "PyTorch": partial(torch_lloyd, on_gpu, on_gpu[:k]),
        }
        actions["a default fit"] = partial(
            fastlloyd.kmeans, on_gpu, k, device="cuda", random_state=0
        )
        if importlib.util.find_spec("flash_kmeans"):
            actions["flash-kmeans"] = partial(_flash, on_gpu, on_gpu[:k])
        runs, on_cpu = take_turns(actions, 2), fastlloyd.kmeans(X, **fixed(X[:k]))
        ours = runs["fastlloyd"][1]
        assert (ours.centers == on_cpu.centers).all() and (ours.labels.get() == on_cpu.labels).all()
        row(
            f"1M x {d}, k = {k}",
            *(f"{name} {seconds:.3g} s" for name, (seconds, _) in runs.items()),
            f"{ours.n_iter} iterations, identical to the CPU",
        )
