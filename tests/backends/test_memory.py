"""The memory that a fit believes it has."""

import sys
from types import SimpleNamespace

import psutil
import pytest
from support import run_python

from fastlloyd.data import memory


@pytest.fixture(autouse=True)
def little_is_free(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=5000))


@pytest.mark.parametrize("platform", ["win32", "darwin", sys.platform])
def test_free_memory_is_psutils(platform, monkeypatch):
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform=platform))
    assert memory.available_memory() == 5000


@pytest.mark.skipif(sys.platform != "linux", reason="containers are Linux's")
@pytest.mark.parametrize("file", ["memory.max", "memory.limit_in_bytes"])
@pytest.mark.parametrize(("limit", "expected"), [(3000, 3000), (9000, 5000), ("max", 5000)])
def test_a_containers_limit_holds(file, limit, expected, tmp_path, monkeypatch):
    (tmp_path / file).write_text(f"{limit}\n")
    monkeypatch.setattr(memory, "control_groups", lambda controller: [(tmp_path, tmp_path)])
    assert memory.available_memory() == expected


def test_importing_leaves_psutil_alone():
    assert run_python("import sys, fastlloyd; print('psutil' in sys.modules)") == "False"
