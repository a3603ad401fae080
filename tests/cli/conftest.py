import json
from typing import NamedTuple

import pytest

from napari_lacpattern.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(workspace, capsys):
    """Run `lacpattern` in this process. It must succeed, unless `fails` is in its one error."""

    def run(*arguments, fails=None):
        capsys.readouterr()
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        result = Result(code, *capsys.readouterr())
        if fails is None:
            assert code == 0, result.err
        else:
            assert code != 0 and fails in result.err and result.err.count("\n") == 1, result
        return result

    return run
