import painted
import pytest

from napari_lacpattern.app.study import run_study
from napari_lacpattern.study.sheet import read_sheet


@pytest.fixture
def sheet(tmp_path):
    (path := tmp_path / "sheet.csv").write_text("\n".join(painted.rows(4, tmp_path)))
    return path


@pytest.fixture
def study(workspace, sheet):
    def run(model=None, within=workspace):
        rows = run_study(within, read_sheet(sheet), model or painted.model())
        return {row["case"]: row for row in rows}

    return run
