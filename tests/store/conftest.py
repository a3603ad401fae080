import contextlib
import json
import sqlite3
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The folder that make_format_1.py left, as if it had been made here."""
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(lab := tmp_path / "lab", filter="data")
    with contextlib.closing(sqlite3.connect(lab / "workspace" / "reviews.sqlite")) as raw, raw:
        in_json = json.dumps(str(lab))[1:-1]
        raw.execute("UPDATE slides SET model = replace(model, '/lab', ?)", [in_json])
        for table in ("slides", "case_slides"):
            paths = [path for (path,) in raw.execute(f"SELECT path FROM {table}")]
            moved = [(str(lab / Path(path).name), path) for path in paths]
            raw.executemany(f"UPDATE {table} SET path = ? WHERE path = ?", moved)
    monkeypatch.chdir(lab)
    return lab


@pytest.fixture
def expected(lab):
    return json.loads((lab / "expected.json").read_text())
