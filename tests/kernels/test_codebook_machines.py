"""Batches, lines and quantisers give the same bits anywhere, and stay inside their arrays."""

import pytest
from codebook_digest import EXPECTED, digest
from support import run_python
from test_machines import settings_for
from test_safety import needs_mmap

DIGEST = "import codebook_digest; print(codebook_digest.digest(2))"


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_this_cpu(threads):
    assert digest(threads) == EXPECTED


@pytest.mark.slow
@pytest.mark.parametrize("name", ["generic", "avx2"])
def test_other_cpus(name, tmp_path):
    assert run_python(DIGEST, NUMBA_CACHE_DIR=tmp_path, **settings_for(name)) == EXPECTED


@pytest.mark.slow
@needs_mmap
@pytest.mark.parametrize("side", ["start", "end"])
def test_between_guard_pages(side):
    assert run_python(f"import guard_pages; guard_pages.guard({side!r}); {DIGEST}") == EXPECTED
