import pytest
import samples
from samples import rectangle

from napari_lacpattern.classes import Label
from napari_lacpattern.errors import UserError
from napari_lacpattern.models.model import ModelInfo
from napari_lacpattern.report import signing
from napari_lacpattern.report.case import Case
from napari_lacpattern.review.review import Review
from napari_lacpattern.review.workspace import Workspace

ALL = rectangle(0, 0, 100, 150)


def test_each_reader_has_their_own_edits_findings_and_sign_offs(blank, workspace, tmp_path):
    other = samples.block_slide(tmp_path / "other.svs", 1)
    (case := Case(workspace, "S1")).add([blank.slide.path, other])
    case.include(case.keys[1], False)
    case.state(specimen="resection", total_size_mm=12)
    blank.paint(ALL, Label.PAPILLARY)
    for name, label in [("Ann", Label.ACINAR), ("Ben", Label.SOLID)]:
        own = workspace.as_reader(name)
        review = Review.open(own, blank.slide.path)
        assert review.history.undo() is None and not review.corrections().any()
        review.paint(ALL, label)
        assert [edit.author for edit in review.history.edits] == [name]
        (read := Case.named(own, "S1")).state(prior_therapy=name == "Ben")
        assert signing.sign(read, name).report.signature.version == 1
    read.include(read.keys[1], True)
    ann = Case.named(workspace.as_reader(" ANN "), "S1")
    (signed,) = signing.signed_reports(ann)
    assert (signed.grade, signed.findings.total_size_mm) == (2, None)
    assert not signing.differs(signed, ann.report())
    assert case.report().predominant is Label.PAPILLARY and not signing.versions(case)
    assert workspace.readers == ["Ann", "Ben"]


@pytest.mark.parametrize("changer", ["", "Ben"])
def test_a_change_of_model_or_pixel_size_moves_nobody_else(workspace, tmp_path, changer):
    path = samples.block_slide(tmp_path / "a.svs", mpp=None)
    first, second = (ModelInfo(source=name, name=name, lattices=()) for name in "12")
    ann = workspace.as_reader("Ann")
    ann.open_slide(path)
    workspace.reader = changer
    workspace.set_model(key := workspace.open_slide(path, 1).fingerprint, first)
    assert (ann.open_slide(path).mpp, ann.model_of(key)) == (1, first)
    workspace.open_slide(path, 2)
    workspace.set_model(key, second)
    assert (ann.open_slide(path).mpp, ann.model_of(key)) == (1, first)
    assert (workspace.open_slide(path).mpp, workspace.model_of(key)) == (2, second)


def test_the_reader_comes_from_the_environment(workspace, monkeypatch):
    monkeypatch.setenv("LACPATTERN_READER", "Ann")
    assert (Workspace().reader, Workspace(reader="").reader) == ("Ann", "")
    with pytest.raises(UserError, match="stands for the model"):
        Workspace(reader="Model")


def test_a_stroke_reads_no_more_after_many_edits(blank):
    def steps_of_a_stroke(number):
        steps = []
        blank.workspace.database._connection.set_progress_handler(lambda: steps.append(1), 1)
        assert blank.paint(rectangle(0, 0, 5, 5), Label(1 + number % 2))
        return len(steps)

    blank.workspace.database.query("PRAGMA synchronous = OFF")
    steps = [steps_of_a_stroke(number) for number in range(100)]
    assert steps[-1] <= steps[2]
