"""The compile cache, and what importing brings with it."""

import ast
import shutil
import time
from pathlib import Path

import numba
import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_name
from support import finish, run_python, start_python

import fastlloyd
from fastlloyd.kernels.runtime import cache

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
        source,
        tmp_path / "site/fastlloyd",
        ignore=shutil.ignore_patterns("__pycache__", "compiled"),
    )
    return tmp_path / "site"


@pytest.mark.slow
def test_processes_share_an_empty_cache_and_an_upgrade_is_never_stale(site):
    together = [start_python(NEAREST, site, NUMBA_CACHE_DIR=None) for _ in range(3)]
    assert {finish(process).split()[1] for process in together} == {"4.0"}
    assert run_python(NEAREST, site, NUMBA_CACHE_DIR=None) == "False 4.0"
    rows = site / "fastlloyd/kernels/exact/rows.py"  # not the file that defines the kernel
    rows.write_text(rows.read_text().replace("return total(sums)", "return total(sums) + 1"))
    assert run_python(NEAREST, site, NUMBA_CACHE_DIR=None) == "True 5.0"


@pytest.mark.slow
def test_shipped_entries_serve_only_the_source_and_tools_that_made_them(site):
    shipped, nowhere = site / "fastlloyd/compiled", site / "nowhere"
    nowhere.touch()  # as in a read-only install

    def run(before="", **env):
        return run_python(before + NEAREST, site, NUMBA_CACHE_DIR=nowhere, **env)

    assert run_python(NEAREST, site, NUMBA_CACHE_DIR=shipped) == "True 4.0"
    assert run() == "False 4.0"
    assert run("import numba; numba.__version__ += '.1'") == "True 4.0"
    assert run(NUMBA_CPU_NAME="generic") == "True 4.0"
    link = "import os, sys; sys.path.insert(0, sys.argv[1]); import fastlloyd.arrays as arrays\n"
    assert run(link + "os.link(arrays.__file__, sys.argv[1] + '/other-venv')") == "False 4.0"
    entry = next(shipped.glob("*/_scan-*"))
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-1])
    assert run() == "True 4.0"
    entry.write_bytes(whole)
    rows = site / "fastlloyd/kernels/exact/rows.py"
    rows.write_text(rows.read_text().replace("return total(sums)", "return total(sums) + 1"))
    assert run() == "True 5.0"


def test_loading_kernels_imports_no_compiler():
    code = """
import fastlloyd, support, sys
fastlloyd.kmeans(support.blobs(5000, 8), 8, random_state=0, n_threads=2)
print("numba.np.arraymath" in sys.modules)
"""
    run_python(code)
    assert run_python(code) == "False"


def test_the_hosts_own_numba_code_is_left_alone(tmp_path):
    """Our kernels compile first, with their own target and the garbage collector paused."""
    code = """
import fastlloyd, gc, numba, numpy as np
fastlloyd.nearest([[3.0]], [[1.0]])
host = numba.njit(lambda n: np.arange(n).sum())
print(host(5), host.overloads[(numba.int64,)].library.codegen.magic_tuple()[1], gc.isenabled())
"""
    assert run_python(code, NUMBA_CACHE_DIR=tmp_path) == f"10 {get_host_cpu_name()} True"


@pytest.mark.slow
def test_source_that_changes_after_the_import_is_not_cached(site):
    kernel = site / "fastlloyd/kernels/late.py"
    source = "from .runtime.compiler import serial\n@serial\ndef answer(): return {}"
    code = (
        COUNT_COMPILES
        + """
import pathlib, sys
sys.path.insert(0, sys.argv[1])
import fastlloyd
edit = lambda: pathlib.Path(sys.argv[2]).write_text(sys.argv[3])
if sys.argv[4] == "early":
    edit()
from fastlloyd.kernels.late import answer
if sys.argv[4] == "late":
    edit()
print(*compiles(answer))
"""
    )

    def run(new_value=None, when="never"):
        return run_python(code, site, kernel, source.format(new_value), when, NUMBA_CACHE_DIR=None)

    kernel.write_text(source.format(1))
    assert run(22, "late") == "True 1"
    assert run() == "True 22"  # the old code was not kept under the new hash
    assert run(333, "early") == "True 333"  # nor is it loaded for the new source
    kernel.write_text(source.format(22))
    assert run() == "False 22"  # nor was the new code kept under the old hash


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: b"",
        lambda entry: entry[:-1],
        lambda entry: entry[:5000] + bytes(4096) + entry[9096:],
        lambda entry: entry[:-1] + bytes([entry[-1] ^ 1]),
    ],
)
def test_a_damaged_entry_is_missing_until_written_again(damage, tmp_path, monkeypatch):
    monkeypatch.setattr(cache.config, "CACHE_DIR", str(tmp_path))
    kernels, code = cache.KernelCache(), b"machine code" * 1000
    kernels.write("kernel", "signature", code)
    (path,) = tmp_path.glob("*/*")
    path.write_bytes(damage(path.read_bytes()))
    assert kernels.read("kernel", "signature") is None
    kernels.write("kernel", "signature", code)
    assert kernels.read("kernel", "signature") == code


def test_kernels_read_no_constant_from_outside_the_hash():
    """Numba freezes the globals that it reads, so the cache would miss a change to them."""
    decorators, outside = {"helper", "inlined", "serial", "parallel"}, []
    for path in filter(cache.shapes_compiled_code, cache.PACKAGE.rglob("*.py")):
        tree, used = ast.parse(path.read_bytes()), set()
        for node in tree.body:
            if decorators & set(map(ast.unparse, getattr(node, "decorator_list", ()))):
                parts = (part for statement in node.body for part in ast.walk(statement))
                used |= {part.id for part in parts if isinstance(part, ast.Name)}
        for node in tree.body:
            if isinstance(node, ast.ImportFrom) and node.level:
                names = used & {alias.asname or alias.name for alias in node.names}
                source = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                source = source / "__init__.py" if source.is_dir() else source.with_suffix(".py")
                if names and not cache.shapes_compiled_code(source):
                    outside.append((path.name, names))
    assert outside == []


def test_with_the_jit_disabled_it_imports_and_a_fit_says_why_not():
    code = """
import fastlloyd, fastlloyd.faiss, fastlloyd.cli, support
for n in (10, 100_000):
    try:
        fastlloyd.KMeans(2).fit(support.blobs(n, 2))
    except RuntimeError as error:
        print(error)
"""
    assert run_python(code, NUMBA_DISABLE_JIT=1).count("NUMBA_DISABLE_JIT is set") == 2


def test_nowhere_to_write(site):
    (site / "fastlloyd/__pycache__").touch()  # unlike permissions, a file in the way stops root too
    nowhere = site / "fastlloyd/__pycache__/home"
    assert (
        run_python(NEAREST, site, HOME=nowhere, XDG_CACHE_HOME=None, NUMBA_CACHE_DIR=None)
        == "True 4.0"
    )


@pytest.mark.slow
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
for name in "sklearn scipy pandas matplotlib dask distributed pyarrow faiss cupy".split():
    sys.modules[name] = None
import fastlloyd, fastlloyd.faiss, fastlloyd.cli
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


def test_stats_keep_compiling_apart_from_the_phases():
    def compile_something(step):
        began = time.perf_counter()
        if step.iteration == 1:
            numba.njit(lambda values: np.sort(values))(np.ones(3))
            compiling.append(time.perf_counter() - began)

    X, compiling = np.arange(40.0).reshape(20, 2), []
    fastlloyd.kmeans(X, 2, random_state=0)
    assert "compiling" not in fastlloyd.kmeans(X, 2, random_state=0).stats.seconds
    began = time.perf_counter()
    seconds = fastlloyd.kmeans(X, 2, random_state=0, callback=compile_something).stats.seconds
    assert sum(seconds.values()) <= time.perf_counter() - began
    assert seconds["compiling"] > compiling[0] / 2
