import pytest
from pydantic import BaseModel

from napari_lacpattern.errors import UserError
from napari_lacpattern.files import read_settings, replacing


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
