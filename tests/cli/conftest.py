import json
import shlex
from typing import NamedTuple

import pytest

from fastlloyd.cli import main


class Ran(NamedTuple):
    code: int
    json: dict
    errors: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, expect=0):
        words = [*shlex.split(line), *more, "--json"]
        quick = ["--no-report"] * (words[0] == "fit" and "--report" not in words)
        code = main([word for word in words + quick if word != "--report"])
        out, errors = capsys.readouterr()
        assert code == expect, errors
        return Ran(code, json.loads(out), errors)

    return run
