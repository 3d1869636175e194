"""File systems without locks, and terminals that cannot show every letter."""

import errno
import io
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from support import blobs

from fastlloyd.cli import main
from fastlloyd.cli.publish import OutputError, staged


@pytest.fixture(autouse=True)
def rows(cli):
    np.save("x.npy", blobs(60, 2))


@pytest.fixture(params=[errno.ENOLCK, errno.EOPNOTSUPP])
def no_locks(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)


def test_results_are_written_where_locks_are_refused(cli, no_locks):
    assert "cannot be locked" in cli("fit x.npy -k 2 --out o").errors
    assert len(np.load("o/labels.npy")) == 60 and not list(Path("o").glob(".*"))


def test_two_runs_without_a_lock_replace_nothing_of_each_other(cli, no_locks):
    with (
        pytest.raises(OutputError, match="--force"),
        staged(Path("o"), ("labels.npy",), [], force=False) as stage,
    ):
        cli("fit x.npy -k 2 --out o")
        (stage / "labels.npy").write_text("later")
    assert len(np.load("o/labels.npy")) == 60


def test_an_output_that_cannot_encode(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    assert main(["fit", "x.npy", "-k", "2", "--no-report", "--out", "é выход"]) == 0
    assert b"Results are in \xe9 \\u0432" in printed.getvalue()
    assert Path("é выход/labels.npy").exists()


def test_results_are_staged_with_the_permissions_of_an_ordinary_folder():
    with staged(Path("o"), (), [], force=False) as stage:
        assert stage.stat().st_mode == Path("o").stat().st_mode
