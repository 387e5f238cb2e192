import json
from typing import NamedTuple

import pytest

from solvers.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True, scope="module")
def quick_compiling(unoptimized):
    """These tests are about what is said of tiny games, not about the machine code."""


@pytest.fixture
def jaxgames(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        return Outcome(main(list(map(str, arguments))), *capsys.readouterr())

    return call
