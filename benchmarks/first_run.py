"""Whole processes in a fresh environment, from a wheel, beside the peers."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np

from .datasets import FOLDER, load
from .timing import faiss_settings, row

CHECKOUT = Path(__file__).resolve().parents[1]
_SMALL = "import numpy; X = numpy.random.RandomState(0).rand(2000, 13)\n"
_LARGE = f"import numpy; X = numpy.load({str(FOLDER / 'sift1m.npy')!r}); k = 16_384\n"
#: Each gives centres, and a label for every row.
JOBS = {
    "2,000 x 13, k = 8": {
        "fastlloyd": _SMALL + "import fastlloyd; fastlloyd.kmeans(X, 8).predict(X)",
        "scikit-learn": _SMALL + "from sklearn.cluster import KMeans; KMeans(8).fit(X).predict(X)",
        "faiss": _SMALL + "import faiss; m = faiss.Kmeans(13, 8); m.train(X); m.assign(X)",
    },
    "sift1m": {
        "fastlloyd": _LARGE + "import fastlloyd; fastlloyd.kmeans(X, k, max_iter=0)",
        "SuperKMeans": _LARGE
        + "from superkmeans import SuperKMeans; m = SuperKMeans(k, 128)\n"
        + "m.assign_training_points(X, m.train(X))",
        "faiss, two levels": _LARGE
        + "import faiss; from faiss.contrib.clustering import two_level_clustering\n"
        + "faiss.knn(X, two_level_clustering(X, 128, k, verbose=False)[0], 1)",
    },
}
#: A virtual machine is slow to hand out memory that has lain idle, whichever program asks first.
_TOUCHED_BYTES = 1 << 31
README_COMMAND = "fit wine.csv -k 3 --id-column wine --standardize --out wine-clusters --force"


def _install(folder):
    """A Python that has fastlloyd from a wheel, and the other packages from this one."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    python = Path(folder, "bin/python")
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-deps", CHECKOUT], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "others.pth").write_text(sysconfig.get_path("purelib"))
    return python, packages / "fastlloyd"


def _first_and_second(python, *arguments, **settings):
    """With a new home, so that no library finds anything cached."""
    with tempfile.TemporaryDirectory() as home:
        env = (
            os.environ | settings | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": home}
        )
        where = {"cwd": home, "env": env, "check": True, "capture_output": True}
        subprocess.run([python, "-m", "fastlloyd", "example", "wine.csv"], **where)
        np.ones(_TOUCHED_BYTES, np.uint8)
        times = []
        for _ in range(2):
            began = time.perf_counter()
            subprocess.run([python, *arguments], **where)
            times.append(time.perf_counter() - began)
        return times


def first_run():
    load("sift1m")
    row("job", "library", "first process, s", "second process, s")
    with tempfile.TemporaryDirectory() as folder:
        python, package = _install(Path(folder))
        for job, programs in JOBS.items():
            for name, code in programs.items():
                settings = faiss_settings() if "faiss" in name else {}
                row(job, name, *_first_and_second(python, "-c", code, **settings))
        command = "-m", "fastlloyd", *README_COMMAND.split()
        row("the README's command", "fastlloyd", *_first_and_second(python, *command))
        shutil.rmtree(package / "compiled")
        for job, programs in JOBS.items():
            row(job, "without its kernels", *_first_and_second(python, "-c", programs["fastlloyd"]))
