"""The compile cache, and what importing brings with it."""

import shutil
from pathlib import Path

import pytest
from support import finish, run_python, start_python

import fastlloyd

COUNT_COMPILES = """
from numba.core import event
def compiles(action):
    with event.install_recorder("numba:compile") as recorder:
        result = action()
    return len(recorder.buffer) > 0, result
"""
NEAREST = (
    COUNT_COMPILES
    + """
import sys
sys.path.insert(0, sys.argv[1])
import fastlloyd
print(*compiles(lambda: fastlloyd.nearest([[3.0]], [[1.0]])[1][0]))
"""
)


@pytest.fixture
def site(tmp_path):
    """A copy of the package, without its cache."""
    source = Path(fastlloyd.__file__).parent
    shutil.copytree(
        source, tmp_path / "site/fastlloyd", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path / "site"


def test_processes_share_an_empty_cache_and_an_upgrade_is_never_stale(site):
    together = [start_python(NEAREST, site, NUMBA_CACHE_DIR=None) for _ in range(3)]
    assert {finish(process).split()[1] for process in together} == {"4.0"}
    assert run_python(NEAREST, site, NUMBA_CACHE_DIR=None) == "False 4.0"
    rows = site / "fastlloyd/kernels/exact/rows.py"  # not the file that defines the kernel
    rows.write_text(rows.read_text().replace("return total(sums)", "return total(sums) + 1"))
    assert run_python(NEAREST, site, NUMBA_CACHE_DIR=None) == "True 5.0"


def test_nowhere_to_write(site):
    (site / "fastlloyd/__pycache__").touch()  # unlike permissions, a file in the way stops root too
    nowhere = site / "fastlloyd/__pycache__/home"
    assert (
        run_python(NEAREST, site, HOME=nowhere, XDG_CACHE_HOME=None, NUMBA_CACHE_DIR=None)
        == "True 4.0"
    )


def test_nothing_compiles_after_precompile(tmp_path):
    run_python("import fastlloyd; fastlloyd.precompile()", NUMBA_CACHE_DIR=tmp_path)
    code = """
import fastlloyd, numpy as np, scipy.sparse, support
def work():
    for shape, dtype in (((30, 2), "f8"), ((3000, 50), "f4"), ((20_000, 3), "i1")):
        X = support.blobs(*shape, dtype=dtype)
        X.flags.writeable = False
        for rows in (X, scipy.sparse.csr_array(X)):
            fit = fastlloyd.kmeans(rows, 9, refine=True, init="k-means||", random_state=0)
            fastlloyd.kmeans(rows, 20, sample_weight=range(len(X)), init="random", train_size=25)
            fit.predict(rows), fastlloyd.nearest(rows, fit.centers, 2)
            fastlloyd.MiniBatchKMeans(3).fit(rows).transform(rows)
        fastlloyd.kmeans(X + 0.5, 25, metric="cosine", algorithm="yinyang")
print(compiles(work)[0])
"""
    assert run_python(COUNT_COMPILES + code, NUMBA_CACHE_DIR=tmp_path) == "False"


def test_kmeans_needs_only_numpy_and_numba():
    code = """
import sys
for name in "sklearn scipy pandas matplotlib dask distributed duckdb pyarrow faiss cupy".split():
    sys.modules[name] = None
import fastlloyd, fastlloyd.faiss, fastlloyd.interfaces.cli
fit = fastlloyd.kmeans([[0], [1], [5]], 2)
for missing in (lambda: fastlloyd.KMeans, lambda: fastlloyd.plots.sizes(fit)):
    try:
        missing()
    except ImportError as error:
        print(error)
"""
    out = run_python(code)
    assert "pip install 'fastlloyd[sklearn]'" in out and "pip install 'fastlloyd[plot]'" in out


def test_types_are_shipped():
    assert (Path(fastlloyd.__file__).parent / "py.typed").exists()
