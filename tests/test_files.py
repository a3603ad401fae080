import pickle
import subprocess
import sys

import pytest
from pydantic import BaseModel

from napari_lacpattern.errors import UserError
from napari_lacpattern.files import NotReplacedError, read_settings, replacing, write_export


class Sizes(BaseModel):
    mpp: float


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (path := tmp_path / "report.csv").write_text("good")
    with pytest.raises(RuntimeError), replacing(path) as scratch:
        scratch.write_text("half")
        raise RuntimeError
    assert path.read_text() == "good"
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_with_files_is_never_replaced(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    with pytest.raises(UserError, match="cannot write"), replacing(tmp_path / "mine") as scratch:
        scratch.mkdir()
    assert (tmp_path / "mine" / "notes.txt").read_text() == "keep"


def test_an_export_replaces_only_our_own_unchanged_file(tmp_path):
    write_export(path := tmp_path / "a.csv", b"first")
    write_export(tmp_path / "." / "a.csv", b"second")
    (copy := tmp_path / "kept.csv").write_bytes(path.read_bytes())
    path.write_bytes(b"secone")
    for theirs, cause in ((path, "has changed"), (copy, "not known")):
        before = theirs.read_bytes()
        with pytest.raises(NotReplacedError, match=f"{cause}.*--force") as refusal:
            write_export(theirs, b"third")
        assert theirs.read_bytes() == before
        assert pickle.loads(pickle.dumps(refusal.value)).path == theirs
        write_export(theirs, b"third", force=True)
        write_export(theirs, b"fourth")
        assert theirs.read_bytes() == b"fourth"
    assert sorted(tmp_path.iterdir()) == [path, copy]


def test_an_export_needs_no_cache(tmp_path, monkeypatch):
    (blocked := tmp_path / "cache").touch()
    monkeypatch.setenv("LACPATTERN_CACHE", str(blocked))
    write_export(path := tmp_path / "a.csv", b"first")
    with pytest.raises(NotReplacedError):
        write_export(path, b"second")
    assert path.read_bytes() == b"first"


def test_scratch_is_removed_once_its_writer_is_killed_and_not_before(tmp_path):
    code = """
import pathlib, sys
from napari_lacpattern.files import replacing
with replacing(pathlib.Path(sys.argv[1], "data")) as scratch:
    scratch.mkdir()
    (scratch / "tissue.png").write_text("pixels")
    print(flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as writer:
        writer.stdout.readline()
        with replacing(tmp_path / "b") as ours:
            ours.write_text("b")
            write_export(tmp_path / "a", b"a")
        assert len(list(tmp_path.rglob("tissue.png"))) == 1
        writer.kill()
    (tmp_path / ".partial-k3_x9qzt" / "old data" / "origins").mkdir(parents=True)
    (tmp_path / ".partial-download" / "theirs").mkdir(parents=True)
    write_export(tmp_path / "a", b"again")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-download", "a", "b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_read_as_editors_save_them(tmp_path, encoding):
    (path := tmp_path / "a.json").write_text('{"mpp": 0.5}\r\n', encoding=encoding)
    assert read_settings(path, Sizes).mpp == 0.5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{}", "mpp: Field required"),
        ("[" * 200_000, "recursion"),
        (" " * 10_000_001, "larger than"),
    ],
    ids=["incomplete", "nested", "huge"],
)
def test_bad_settings_name_the_file_and_the_cause(tmp_path, content, cause):
    (path := tmp_path / "a.json").write_text(content)
    with pytest.raises(UserError, match=f"a.json: .*{cause}"):
        read_settings(path, Sizes)
